"""Java only interprets a method of over 8,000 bytes, so the scan must not compile to one."""

import re

import pytest
from pyspark.ml.functions import array_to_vector

import spark_eval as se
from spark_eval.engine import scan
from spark_eval.spark.derived_columns import with_derived
from tests.support import with_settings

MODELS = list("abcd")


class PlannedError(Exception):
    pass


@pytest.mark.parametrize(
    ("task", "classes", "shape"),
    [("binary", 2, "vector"), ("multiclass", 10, "map"), ("multiclass", 10, "logits")],
)
def test_no_method_is_too_large_for_java_to_compile(
    spark, request, tmp_path, monkeypatch, capsys, task, classes, shape
):
    if request.config.getoption("--connect"):
        pytest.skip("Serverless Spark refuses the setting that shows compiled code")
    entries = ", ".join(f"rand({seed})" for seed in range(classes))
    sql = f"array({entries})"
    if shape == "map":
        sql = f"map_from_arrays(sequence(0, {classes - 1}), {sql})"
    df = spark.range(5).selectExpr("id", "id % 2 AS label", *(f"{sql} AS {name}" for name in MODELS))
    if shape == "vector":
        df = df.withColumns({name: array_to_vector(df[name]) for name in MODELS})
    df.write.parquet(str(tmp_path / "rows"))

    def explain(grouped):
        grouped.explain("codegen")
        raise PlannedError

    monkeypatch.setattr(scan, "collect_arrow", explain)
    with with_settings(spark, {"spark.sql.adaptive.enabled": "false"}), pytest.raises(PlannedError):
        se.evaluate(
            spark.read.parquet(str(tmp_path / "rows")),
            task,
            scores=MODELS,
            logits=shape == "logits",
            metrics=["default", "brier"],
            weight="id",
            confidence=0.9,
        )
    assert 1000 < max(map(int, re.findall(r"maxMethodCodeSize:(\d+)", capsys.readouterr().out))) <= 8000


@pytest.mark.parametrize(("width", "is_spread"), [(100, True), (101, False)])
def test_rows_too_wide_to_chain_are_not_spread_over_methods(spark, width, is_spread):
    """Each further step would copy the whole row."""
    columns = {f"plus_{i}": f"id + id + {i}" for i in range(width)}
    columns["total"] = f"aggregate(array({', '.join(columns)}), 0L, (a, b) -> a + b)"
    df = with_derived(spark.range(3, 4), 1, columns)
    assert any(name.startswith("method_") for name in df.columns) == is_spread
    assert df.select("total").first()[0] == 6 * width + sum(range(width))
