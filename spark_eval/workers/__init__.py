"""Code that runs in Spark's Python workers.

It is pickled into each task, so that a cluster need not install spark-eval. It may therefore use only the
standard library, NumPy, pandas, pyarrow and the layers below this one. See `spark.sessions.ship_worker_code`.
"""
