"""The stand-in for serverless is as strict as it claims. Run with --connect."""

import pytest
from pyspark.errors import AnalysisException, PySparkAttributeError, PySparkNotImplementedError


def as_library(code, spark):
    """The limits hold for every caller but a test."""
    return eval(code, {"__name__": "spark_eval.anything", "spark": spark, "df": spark.range(1)})


@pytest.mark.parametrize(
    "code",
    [
        "df.cache()",
        "df.persist()",
        "df.checkpoint()",
        "df.localCheckpoint()",
        "df.createOrReplaceGlobalTempView('v')",
        "spark.conf.set('spark.sql.shuffle.partitions', '3')",
        "spark.conf.unset('spark.sql.shuffle.partitions')",
        "spark.sql('set spark.sql.shuffle.partitions = 3')",
        "spark.sql('CACHE TABLE t AS SELECT 1')",
    ],
)
def test_what_serverless_lacks_fails_here(spark, code):
    with pytest.raises(pytest.fail.Exception, match="Serverless does not allow"):
        as_library(code, spark)


def test_only_a_few_settings_can_be_read(spark):
    assert as_library("spark.conf.get('spark.sql.session.timeZone')", spark) == "UTC"
    with pytest.raises(AnalysisException, match="CONFIG_NOT_AVAILABLE"):
        as_library("spark.conf.get('spark.master', None)", spark)


@pytest.mark.parametrize("code", ["spark.sparkContext", "spark._jvm", "df.rdd"])
def test_there_is_no_jvm_to_reach(spark, code):
    with pytest.raises((PySparkAttributeError, PySparkNotImplementedError)):
        as_library(code, spark)


def test_workers_cannot_import_the_package(spark):
    def importable(batches):
        from importlib.util import find_spec

        import pandas as pd

        for _ in batches:
            yield pd.DataFrame(
                {"name": [name for name in ("numpy", "spark_eval", "tests") if find_spec(name)]}
            )

    assert [row.name for row in spark.range(1).mapInPandas(importable, "name string").collect()] == ["numpy"]
