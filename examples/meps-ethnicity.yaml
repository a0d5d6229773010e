# Health insurance in the Medical Expenditure Panel Survey (Perry and Rosen, 2004).
name: meps-ethnicity
source: meps/HealthInsurance.csv
destination: releases
protected: [ethnicity]
target: insurance
favourable: yes
columns:
  rownames: {type: drop}
