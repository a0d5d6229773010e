# Bank Marketing: a Portuguese bank's telephone campaigns (Moro, Laureano and Cortez, 2011).
name: bank
source: bank/bank-full.csv
destination: releases
protected: [marital]
target: y
favourable: yes
rules:
  - (pdays == -1) == (previous == 0)  # -1 means that there was no earlier contact
