# The DAG's two tasks. The DAG sets input.path, truth.path, output.path, periods.since and periods.until.
periods:
  task: binary
  label: late
  scores: {boosted: p_boosted}
  key: id
  slices: [origin]
  confidence: 0.95
  time: time
  time_zone: UTC  # that of the DAG's timetable
  label_delay: 2 days
  drift: [p_boosted]

monitor:
  subject_to:
    - roc_auc >= 0.6
    - rows >= 50
  confident: true
