# The US National Health and Nutrition Examination Survey, 2009 to 2012, as Randall Pruim's R
# package resamples it.
name: nhanes
source:
  uri: nhanes/NHANES.csv*  # gzipped or not
  missing: NA
destination: releases
protected: [Gender, Race1]
target: Diabetes
favourable: No
entity_key: ID
columns:
  DiabetesAge: {type: drop}  # filled in only for diabetics
