# The config of `fairrelease demo`, which writes lending.csv beside a copy of this file.
name: lending
source: lending.csv
destination: releases
protected: [sex]
target: approved
favourable: yes
definitions: [ftu, dp, cf]
explanatory: [education, sector]  # under cf, a gap that these explain may remain
