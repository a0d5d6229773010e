# Callbacks to invented job applicants (Bertrand and Mullainathan, 2004).
name: resume
source: resume/resume.csv
destination: releases
protected: [race]
target: received_callback
favourable: 1
columns:
  rownames: {type: drop}
  firstname: {type: drop}  # chosen to give the race away
  job_ad_id: {type: drop}
