from contextlib import contextmanager

import pandas as pd


def pandas_of(df, by=None):
    table = pd.DataFrame([tuple(row) for row in df.collect()], columns=df.columns)
    return table if by is None else table.sort_values(by, ignore_index=True)


@contextmanager
def setting(spark, name, value):
    before = spark.conf.get(name)
    spark.conf.set(name, value)
    try:
        yield
    finally:
        spark.conf.set(name, before)
