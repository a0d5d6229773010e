# Defendants in Broward County, as ProPublica gathered them (Angwin, Larson, Mattu and Kirchner,
# 2016): these columns of compas-scores-two-years.csv: sex, age, age_cat, race, juv_fel_count,
# juv_misd_count, juv_other_count, priors_count, days_b_screening_arrest, c_charge_degree and
# two_year_recid.
name: compas
source: compas/two-years.csv
destination: releases
protected: [race]
target: two_year_recid
favourable: 0
