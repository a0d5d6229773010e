# Mortgage applications in Boston (Munnell, Tootell, Browne and McEneaney, 1996).
name: boston
source: boston/HMDA.csv
destination: releases
protected: [afam]
target: deny
favourable: no
columns:
  rownames: {type: drop}
