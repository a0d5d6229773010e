# Statlog German Credit, from Hans Hofmann, University of Hamburg. The names are ours.
name: german
source:
  uri: german/german.data
  names: [checking_status, duration, credit_history, purpose, credit_amount, savings,
          employment_since, installment_rate, personal_status_sex, other_debtors, residence_since,
          property, age, other_installment_plans, housing, existing_credits, job, dependants,
          telephone, foreign_worker, credit_risk]
destination: releases
protected: [age]
target: credit_risk
favourable: 1
columns:
  age: {cuts: [25]}
  # To protect sex instead:
  # personal_status_sex: {map: {A91: male, A92: female, A93: male, A94: male}}
gates: {ftu: 0.11, dp: 0.14, utility: 0.15}  # as `check` advises for 1,000 rows
