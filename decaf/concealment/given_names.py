"""Given names that are common somewhere in the world, and seldom the name of a place or a thing."""

_NAMES = """
aaron abdul abigail adam adriana agnieszka ahmad ahmed aisha akira alan albert alberto alejandro
alessandro alex alexander alexandra ali alice alicia allison amanda amelia amina amir amit amy ana
ananya andrea andreas andrew andrzej angela anil anita anja ann anna anne anthony antonio arjun
arthur ashley ava aylin ayse barbara beatriz ben benjamin betty beverly birgit bob brad brandon
brenda brendan brett brian bruce bruno camila camille carl carla carlos carmen carol caroline
carolyn carrie catherine charles chiara chloe chris christina christine christopher claire clara
claudia cynthia daniel daniela darnell dave david deborah debra deepak denise dennis diana diane
diego dieter dmitri donald donna doris dorothy douglas dylan eduardo edward elena elif elijah
elizabeth ella ellen emily emma eric erik ethan eva eve evelyn fatima fatma felix fernando frances
francesca francesco francisco frank gabriel gabriela gary geoffrey george gerald giovanni giulia
giuseppe gloria grace greg gregory hamza hana hannah hans harold harry haruto hassan heather heidi
helen helga henry hiroshi hugo ian ibrahim igor ines ingrid irene irina isabel isabella ivan jack
jacob jacqueline jamal james jan jane janet janice jason javier jean jeffrey jennifer jeremy
jermaine jerry jessica jill jing joan joanna joao joe johan johannes john jonas jonathan jorge jose
joseph joshua joyce juan judith judy julia julie juergen justin kareem karen karin karl kate
katarzyna katherine kathleen kathryn katie keisha keith kelly kenji kenneth kevin kimberly klaus
kofi kristen krzysztof kwame kyle lakisha larry lars latoya laura lauren laurie layla lea lena leo
leon leroy liam lily linda lisa louis luca lucas lucia lucy luis lukas luke madeline manuel marco
margaret maria mariam marie marilyn mario mark marta martha martin mary mateo matteo matthew max
megan mehmet mei melissa meredith mia michael michelle miguel mike ming mohamed mohammad mohammed
monica monika muhammad mustafa nadia nancy natalia natalie natasha nathan neha neil nicholas nicolas
nicole nina noah nora olga oliver olivia omar oscar pablo pamela paolo patricia patrick paul paula
pedro peter petra philip philippe pierre piotr pooja priya rachel rafael rahul raj rajesh ralph
ravi raymond rebecca ricardo richard robert roberto roger ronald rosa roy ruth ryan sabine sakura
sam samantha samuel sandra sanjay sara sarah scott sean sebastian sergei sergio sharon shirley
silvia simon sofia sophia sophie stefan stephanie stephen steve steven sunita susan susanne sven
svetlana takashi tamika tanisha tatiana teresa terry theresa thomas tim timothy tina todd tom tomasz
tyler tyrone ursula uwe valentina vanessa victor vikram vincent vladimir walter wayne wei wendy
william wolfgang yasmin yuki yusuf zachary zainab zeynep zoe
"""

GIVEN_NAMES = frozenset(_NAMES.split())
