import numpy as np
import pytest
from pyspark.sql import functions as F

import spark_eval as se
from tests.error_analysis.rows import in_spark, is_planted, is_wrong, trips

TRIPS = trips(400)
LOG_LOSS = {m: -np.log(np.where(TRIPS["label"], TRIPS[m], 1 - TRIPS[m])) for m in ("old", "new")}
CONDITION = "carrier = 'B' AND hour >= 18"


@pytest.fixture(scope="module")
def df(spark):
    return in_spark(spark, TRIPS).selectExpr(
        "*", "map('a', hour) AS `a.map`", "ln(new / (1 - new)) + 0.5 AS raw"
    )


@pytest.mark.parametrize(
    ("keywords", "loss"),
    [
        ({"scores": "new"}, LOG_LOSS["new"]),
        ({"scores": "raw", "threshold": 0.5}, is_wrong(TRIPS, "new") * 1.0),
        ({"scores": "new", "metric": "brier"}, (TRIPS["label"] - TRIPS["new"]) ** 2),
        ({"scores": ["old", "new"], "against": "old"}, LOG_LOSS["new"] - LOG_LOSS["old"]),
        ({"task": "regression", "predictions": "new"}, (TRIPS["label"] - TRIPS["new"]).abs()),
        ({"scores": "new", "where": CONDITION}, np.where(is_planted(TRIPS), LOG_LOSS["new"], -1)),
        (
            {"scores": "new", "where": se.Slice("x", sql="id < 9")},
            np.where(TRIPS.index < 9, LOG_LOSS["new"], -1),
        ),
    ],
    ids=["probabilities", "other scores", "metric", "against", "regression", "where", "slice"],
)
@pytest.mark.filterwarnings("ignore::spark_eval.SparkEvalWarning")
def test_the_rows_come_whole_with_their_loss_and_the_worst_first(df, keywords, loss):
    rows = se.worst_rows(df, **{"task": "binary"} | keywords, key="id", top=5)
    expected = TRIPS.assign(loss=loss).sort_values(["loss", "id"], ascending=[False, True]).head(5)
    found = rows.collect()
    assert rows.dtypes == [*df.dtypes, ("loss", "double")]
    assert [row["id"] for row in found] == list(expected["id"])
    assert [row["loss"] for row in found] == pytest.approx(list(expected["loss"]))


def test_it_sorts_no_more_than_it_keeps_and_ties_do_not_go_by_the_partitioning(df, capsys):
    hard = df.withColumn("prediction", F.expr("int(new >= 0.5)"))
    first, second = (se.worst_rows(own, "binary", top=3) for own in (hard, hard.repartition(3, "hour")))
    assert first.collect() == second.collect()
    first.explain()
    plan = capsys.readouterr().out
    assert "TakeOrderedAndProject" in plan
    assert "Exchange" not in plan


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"where": "huor > 1"}, "where is no condition on a row"),
        ({"where": "hour"}, "where is no condition on a row"),
        ({"where": 5}, "where must be SQL"),
        ({"output_column": "hour"}, "already has a column 'hour'"),
        ({"top": 100_001}, "top must be at most 100,000"),
        ({"metric": "recall"}, "recall is no mean over rows"),
        ({"scores": "raw", "metric": "log_loss"}, "log_loss needs probabilities"),
    ],
)
def test_bad_input_is_refused_with_its_cause(df, keywords, message):
    with pytest.raises(se.SparkEvalError, match=message):
        se.worst_rows(df, "binary", **{"scores": "new"} | keywords)
