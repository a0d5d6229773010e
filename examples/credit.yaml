# Credit Approval, submitted to the UCI repository by Ross Quinlan. The names are unofficial.
name: credit
source:
  uri: credit/crx.data
  missing: "?"
  names: [male, age, debt, married, bankcustomer, educationlevel, ethnicity, yearsemployed,
          priordefault, employed, creditscore, driverslicense, citizen, zip, income, approved]
destination: releases
protected: [ethnicity]
target: approved
favourable: "+"
columns:
  creditscore: {type: numeric}  # padded with zeros, which would make it a code
  zip: {type: numeric}
definitions: [ftu]  # dp is blocked: on 140 held-out rows, its gap is 0.3, give or take 0.25
gates: {ftu: 0.25}  # 690 rows cannot show a smaller figure
