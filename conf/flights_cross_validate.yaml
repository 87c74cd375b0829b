# A Spark ML model against two from scikit-learn, on the months that are set aside for training:
#   spark-eval cross-validate --config conf/flights_cross_validate.yaml
input:
  path: spark_eval/data/flights.parquet
  filter: split = 'train'

cross_validate:
  task: binary
  label: late
  features: [hour, distance, wind_speed, visibility, humidity, airport_delay, carrier_delay, backlog]
  estimators:
    logistic:
      class: pyspark.ml.classification.LogisticRegression
      params: {regParam: 1e-3, maxIter: 20}
    bayes:  # a list is a pipeline
      - sklearn.preprocessing.PowerTransformer
      - sklearn.naive_bayes.GaussianNB
    boosted:
      class: sklearn.ensemble.HistGradientBoostingClassifier
      params: {max_iter: 50}
  folds: 3
  key: id
  stratify: late
  metrics: [f1, log_loss]

select:
  maximize: roc_auc

output:
  path: out/flights_cross_validate
