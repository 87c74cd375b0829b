# The DAG's evaluate task. The DAG sets input.path, output.path, select.subject_to and run_id.
evaluate:
  task: binary
  label: late
  scores: {schedule: p_schedule, logistic: p_logistic, boosted: p_boosted, ensemble: p_ensemble}
  key: id
  dataset_column: part
  slices: [carrier]
  baseline: schedule

select:
  maximize: f1
  dataset: dev
  confirm_on: test
  facts:
    schedule: {latency_ms: 3}
    logistic: {latency_ms: 3}
    boosted: {latency_ms: 5}
    ensemble: {latency_ms: 17}
