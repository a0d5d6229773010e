# Mortgage applications in Boston (Munnell, Tootell, Browne and McEneaney, 1996).
name: boston
source: boston/HMDA.csv
destination: releases
protected: [afam]
target: deny
favourable: no
columns:
  rownames: {type: drop}
gates: {ftu: 0.07, dp: 0.08, utility: 0.2}  # as `check` advises for a group of 339 rows
