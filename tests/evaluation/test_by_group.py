import numpy as np
import pandas as pd
import pytest
from chispa import assert_df_equality

import spark_eval as se
from tests.evaluation import oracle
from tests.support import frame, spark_jobs


def test_confusion_matrix_crosses_its_groups_and_matches_by_value(spark, either_ansi_mode):
    columns = {
        "geo.zone": ["a", "a", "a", None],
        "day": [1, 1, 2, 1],
        "y": [1, 1, 0, 2],
        "p": [1.0, 1.0, 1.0, 2.0],
    }
    found = se.confusion_matrix(
        frame(spark, columns, w=[1, 2, 3, 4]), "y", "p", by=["geo.zone", "day"], weight="w"
    )
    expected = spark.createDataFrame(
        [("a", 1, 1, 1, 2, 3.0), ("a", 2, 0, 1, 1, 3.0), (None, 1, 2, 2, 1, 4.0)],
        "zone string, day long, actual long, predicted long, count long, weight double",
    )
    assert found.columns[0] == "geo.zone"
    assert_df_equality(
        found.withColumnRenamed("geo.zone", "zone"), expected, ignore_row_order=True, ignore_nullable=True
    )


@pytest.mark.parametrize("weight", [None, "w"])
def test_residuals_match_sklearn(spark, either_ansi_mode, weight):
    rng = np.random.default_rng(0)
    y = np.concatenate([1e6 + rng.normal(size=60), [0.1] * 3])
    rows = pd.DataFrame({"g": [1, 2] * 30 + [3] * 3, "y": y, "p": y + rng.normal(size=63)})
    rows["w"] = rng.integers(0, 4, 63) + (rows["g"] == 3) if weight else 1
    found = se.residuals(rows, "y", "p", by="g", weight=weight).collect()
    assert sorted(row.g for row in found) == [1, 2, 3]
    for row in found:
        own = rows[rows["g"] == row.g]
        expected = oracle.regression(*(own[name].to_numpy(float) for name in "ypw")) | {
            "g": row.g,
            "rows": len(own),
        }
        wanted = np.array([expected[name] for name in row.asDict()], dtype=float)
        np.testing.assert_allclose(np.array(row, dtype=float), wanted, rtol=1e-9)


def test_an_invalid_row_fails_the_job_unless_dropped(spark, either_ansi_mode):
    df = frame(spark, label=[1.0, 2.0, 3.0], prediction=[1.0, None, 5.0])
    for transformation in (se.confusion_matrix, se.residuals):
        with pytest.raises(Exception, match=r"'prediction' \(prediction\) is null"):
            transformation(df).collect()
    assert se.residuals(df, invalid="drop").select("rows", "mse").collect() == [(2, 2)]


def test_they_are_lazy_and_keep_names_apart(spark):
    df = frame(spark, label=[1], prediction=[1], count=[1])
    with spark_jobs(spark) as jobs:
        se.confusion_matrix(df)
        se.residuals(df, by="label")
    assert jobs == []
    with pytest.raises(se.SparkEvalError, match="Rename it"):
        se.confusion_matrix(df, by="count")
