# Defendants in Broward County, as ProPublica gathered them (Angwin, Larson, Mattu and Kirchner,
# 2016): eleven columns of compas-scores-two-years.csv, without names, dates or case numbers.
name: compas
source: compas/two-years.csv
destination: releases
protected: [race]
target: two_year_recid
favourable: 0
