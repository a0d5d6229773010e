# Stays of diabetic patients at 130 US hospitals, 1999 to 2008 (Strack et al., 2014).
name: diabetes
source:
  uri: diabetes/diabetic_data.csv*  # gzipped or not
  missing: "?"
destination: releases
protected: [race]
target: readmitted
favourable: [NO, ">30"]
entity_key: patient_nbr
columns:
  admission_type_id: {type: categorical}
  discharge_disposition_id: {type: categorical}
  admission_source_id: {type: categorical}
