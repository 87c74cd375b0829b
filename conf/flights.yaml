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
  confidence: 0.95

tune:  # or, say, maximize: recall with subject_to: [precision >= 0.7]
  maximize: f1
  dataset: dev

select:
  maximize: f1
  subject_to: [latency_ms < 10]
  dataset: dev
  confident: true
  facts:  # measured by scripts/make_flights.py
    schedule: {latency_ms: 2.7}
    logistic: {latency_ms: 3.0}
    boosted: {latency_ms: 4.9}
    ensemble: {latency_ms: 17.0}

diagnose:
  metric: roc_auc

output:
  path: out/flights
