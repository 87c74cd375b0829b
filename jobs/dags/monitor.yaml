# The DAG's two tasks. The DAG sets input.path, truth.path, output.path, and the periods' since,
# until and time_zone.
periods:
  task: binary
  label: late
  scores: {boosted: p_boosted}
  key: id
  slices: [origin]
  time: time
  label_delay: 2 days
  drift: [p_boosted]

monitor:
  subject_to:
    - roc_auc >= 0.6
    - rows >= 50
