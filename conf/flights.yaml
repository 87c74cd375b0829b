# Which model should warn of late flights? Run it from the repository's root:
#   spark-eval evaluate --config conf/flights.yaml
input:
  path: spark_eval/data/flights.parquet

evaluate:
  task: binary
  label: late
  scores: {schedule: p_schedule, logistic: p_logistic, boosted: p_boosted, ensemble: p_ensemble}
  key: id
  dataset_column: split
  slices: [carrier, origin]
  baseline: schedule
  time: time
tune:
  maximize: recall
  subject_to: [false_positive_rate <= 0.1]
  dataset: dev
select:
  maximize: recall
  subject_to: [false_positive_rate <= 0.1, latency_ms < 10]
  dataset: dev
  confirm_on: test
  facts:  # measured by scripts/make_flights.py
    schedule: {latency_ms: 2.7}
    logistic: {latency_ms: 3.0}
    boosted: {latency_ms: 4.9}
    ensemble: {latency_ms: 17.0}

diagnose:
  metric: roc_auc

find_slices:
  features: [carrier, origin, hour, distance, humidity, airport_delay]

output:
  path: out/flights
title: Which model should warn of late flights?
