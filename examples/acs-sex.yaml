# An excerpt of the US Census Bureau's American Community Survey, as NIST prepared it.
name: acs-sex
source:
  uri: acs/national2019.csv
  missing: N  # does not apply
destination: releases
protected: [SEX]
target: PINCP
favourable: "> 50000"
columns:
  PINCP_DECILE: {type: drop}  # these two are computed from the income
  POVPIP: {type: drop}
  SEX: {type: categorical}
  RAC1P: {type: categorical}
  MSP: {type: categorical}
  HISP: {type: categorical}
  INDP: {type: categorical}
  INDP_CAT: {type: categorical}
