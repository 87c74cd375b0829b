# An exact three-way split, with the same share of late flights in every part:
#   spark-eval split --config conf/flights_split.yaml
input:
  path: spark_eval/data/flights.parquet

split:
  parts: {train: 0.6, dev: 0.2, test: 0.2}
  key: id
  stratify: late
  seed: 7
  output_column: part  # the table has a column named split already

output:
  path: out/flights_split
