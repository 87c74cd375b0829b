"""Helpers that tests of every layer share."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from spark_eval.base.errors import SparkEvalWarning
from spark_eval.monitoring.alignment import Alignment
from spark_eval.monitoring.shared_settings import first_difference, shared_settings_of_rows
from spark_eval.spark.frames import from_arrow
from spark_eval.spark.sessions import is_connect
from spark_eval.statistics.groups import ONLY_DATASET
from spark_eval.statistics.statistics import merge_statistics
from spark_eval.store.run import as_run, run_to_record
from spark_eval.views.terminal import render_text
from tests.spark_counts import counted_by_spark


def own_warnings(caught):
    """Our own among the warnings that `pytest.warns` caught."""
    return [str(one.message) for one in caught if one.category is SparkEvalWarning]


def frame(spark, columns=None, **named):
    """A Spark DataFrame from lists, NumPy or Arrow arrays. None is null, and NaN stays NaN."""
    table = pa.table({**(columns or {}), **named})
    return from_arrow(spark, table, from_arrow_schema(table.schema))


def nominal(source, name, **attribute):
    """With the metadata that Spark ML gives an indexed label (`vals`) or a prediction (`num_vals`)."""
    values = F.col(source) if isinstance(source, str) else source
    return values.alias(name, metadata={"ml_attr": {"type": "nominal", **attribute}})


def padded(source, name, width):
    """A column as Spark reads a char(n) from a table."""
    return F.rpad(source, width, " ").alias(name, metadata={"__CHAR_VARCHAR_TYPE_STRING": f"char({width})"})


@contextmanager
def with_settings(spark, settings):
    before = {key: spark.conf.get(key) for key in settings}
    try:
        for key, value in settings.items():
            spark.conf.set(key, value)
        yield
    finally:
        for key, value in before.items():
            spark.conf.set(key, value)


def spark_counts(spark):
    """For a `with`, after which it holds what Spark counted."""
    if is_connect(spark):
        pytest.skip("Spark Connect does not tell which jobs ran")
    return counted_by_spark(spark)


@contextmanager
def spark_jobs(spark):
    """Gives a list that holds, after the block, the id of each Spark job that the block ran."""
    with spark_counts(spark) as counts:
        yield counts.jobs


def assert_same_evaluation(found, expected):
    """Every table, setting and note, but for the rounding of sums that were added in another order."""
    assert (found.settings, found.dropped, found.notes) == (
        expected.settings,
        expected.dropped,
        expected.notes,
    )
    for name, table in expected.frames.items():
        lists = [column for column in ("replicates", "tallies") if column in table]
        pd.testing.assert_frame_equal(
            found.frames[name].drop(columns=lists), table.drop(columns=lists), rtol=1e-8, atol=1e-11
        )
        for column in lists:
            numbers = [np.concatenate([[], *own[column]]) for own in (found.frames[name], table)]
            # A tally may be a sum of distances from the mean of labels near 1e6, each rounded to 1e-10.
            np.testing.assert_allclose(*numbers, rtol=1e-8, atol=1e-8)


def text_of(result):
    return render_text(result.blocks())


def run_text(result, selection=None, tuning=None, diagnosis=None, shown=(), findings=None):
    """What a job prints."""
    run = as_run(result, selection=selection, tuning=tuning, diagnosis=diagnosis, findings=findings)
    return render_text(run.blocks(shown))


def record_of(run_id, result, finished_at=None, **attached):
    run = as_run(result, run_id, **attached)
    return run_to_record(replace(run, finished_at=finished_at or run.finished_at))


def merged_as_periods(*parts):
    """By the code that joins the periods of a window."""
    alignment = Alignment.of(parts)
    return merge_statistics([alignment.aligned(part, ONLY_DATASET) for part in parts])[0]


def difference_between(stored, new):
    """Why a store with one period's statistics would refuse the other's, or None."""
    settings = [shared_settings_of_rows(part, {}, []) for part in (stored, new)]
    return first_difference(settings[1], settings[:1], "the store")
