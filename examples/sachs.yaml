# Protein measurements (Sachs et al., 2005). They are not about people, so the roles are made up.
name: sachs
source: sachs/measurements.tsv
destination: releases
protected: [pka]
target: akt
favourable: ">= 37"
columns:
  pka: {cuts: [450]}
