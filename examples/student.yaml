# Student Performance in a Portuguese course at two schools (Cortez and Silva, 2008).
name: student
source: student/student-por.csv
destination: releases
protected: [sex]
target: G3
favourable: ">= 10"
gates: {ftu: 0.09, dp: 0.12, utility: 0.4}  # as `check` advises for 649 rows
