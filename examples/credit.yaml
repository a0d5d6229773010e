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
gates: {ftu: 0.12, dp: 0.15, utility: 0.3}  # as `check` advises for 690 rows
