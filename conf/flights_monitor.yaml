# Does the model that warns of late flights still work? Run it from the repository's root:
#   spark-eval monitor --config conf/flights_monitor.yaml
input:
  path: spark_eval/data/flights.parquet

periods:
  task: binary
  label: late
  scores: {boosted: p_boosted}
  key: id
  slices: [origin]
  time: time
  every: week
  time_zone: America/New_York
  since: 2013-09-02
  until: 2013-12-30
  label_delay: 2 days
  as_of: 2013-12-30  # leave this out for live data: it is then now
  drift: [p_boosted, airport_delay, visibility, carrier]

monitor:
  reference: [2013-09-02, 2013-10-28]
  subject_to:
    - roc_auc >= reference - 0.05
    - precision >= 0.5 for each origin
    - psi[p_boosted] < 0.25
    - rows >= 1000
  last: 3
  at_least: 2

output:
  path: out/flights_periods
title: Does the late-flight warning still work?
