# Health insurance in the Medical Expenditure Panel Survey (Perry and Rosen, 2004).
name: meps-gender
source: meps/HealthInsurance.csv
destination: releases
protected: [gender]
target: insurance
favourable: yes
columns:
  rownames: {type: drop}
