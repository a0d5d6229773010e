# Student Performance in a Portuguese course at two schools (Cortez and Silva, 2008).
name: student
source: student/student-por.csv
destination: releases
protected: [sex]
target: G3
favourable: ">= 10"
gates: {ftu: 0.15, dp: 0.15}  # 649 rows cannot show a smaller gap
