# The DAG's split task. The DAG sets input.path and output.path.
input:
  filter: split != 'train'  # the rows that no model was fitted on

split:
  parts: {dev: 0.5, test: 0.5}
  key: id
  stratify: late
  output_column: part
