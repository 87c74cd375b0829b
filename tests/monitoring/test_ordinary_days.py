"""A daily job gets through days on which a column is empty or has another type, and a model's launch."""

import numpy as np
import pandas as pd
import pytest

import spark_eval as se
from tests.monitoring.rows import START

pytestmark = pytest.mark.filterwarnings("error::spark_eval.SparkEvalWarning")


def day(number, **columns):
    times = START + pd.Timedelta(days=number) + pd.to_timedelta(range(24), "h")
    table = pd.DataFrame({"ts": times, "label": [0, 1] * 12, "old": [0.2, 0.7, 0.6, 0.8] * 6})
    return table.assign(**columns)


def stored(spark, path, days, task="binary", **keywords):
    for rows in days:
        se.write_periods(path, se.evaluate_periods(rows, task, time="ts", **keywords))
    return se.read_periods(spark, path)


@pytest.mark.parametrize(
    ("task", "label", "empty", "keywords"),
    [
        ("binary", ["ham", "spam"] * 12, np.nan, {"scores": "old", "positive": "spam"}),
        ("multiclass", ["ham", "spam"] * 12, np.nan, {"predictions": "guess"}),
        ("multilabel", [["ham"], []] * 12, np.nan, {"predictions": "guess"}),
        ("regression", [0.5, 1] * 12, None, {"predictions": "old"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_day_whose_labels_are_all_to_come(spark, tmp_path, task, label, empty, keywords):
    days = [day(number, label=own, guess=label) for number, own in enumerate([empty, label, empty])]
    periods = stored(spark, tmp_path, days, task, **keywords)
    assert periods.to_pandas()[["rows", "labelled"]].to_numpy().tolist() == [[24, 0], [24, 24], [24, 0]]
    assert periods.between().frames["metrics"]["rows"].max() == 24


def test_an_empty_truth_weight_or_binned_column(spark):
    rows = day(0, id=range(24), amount=None).drop(columns="label")
    keywords = {"scores": "old", "positive": "spam", "key": "id", "label_delay": "100 years"}
    keywords |= {"weight": "w", "slices": [se.Slice("amount", bins=[5])]}
    truth = pd.DataFrame(columns=["id", "label", "w"])
    assert (
        se.evaluate_periods(rows, "binary", time="ts", truth=truth, **keywords).to_pandas()["rows"][0] == 24
    )


WHOLE, FLOATS = [1, 1, 30_000_000] * 8, [1.0, None, 3e7] * 8


@pytest.mark.parametrize(
    ("columns", "names"),
    [
        ([WHOLE, FLOATS, None], ["1", "30000000"]),
        ([None, FLOATS, WHOLE], ["1.0", "3.0E7"]),
        ([["1", "1", "3"] * 8, ["1.0", None, "3.0"] * 8, np.nan], ["1", "3"]),
    ],
    ids=["whole first", "float first", "as in a CSV file"],
)
def test_a_slice_column_that_turned_to_float_or_is_empty(spark, tmp_path, columns, names):
    days = [day(number, shop=own) for number, own in enumerate(columns)]
    table = (
        stored(spark, tmp_path, days, scores="old", slices=["shop"], metrics=["f1"])
        .between()
        .frames["metrics"]
    )
    assert dict(zip(table["slice"], table["rows"], strict=True)) == {
        "overall": 72,
        f"shop={names[0]}": 16 + 8,
        f"shop={names[1]}": 8 + 8,
        "shop=null": 8 + 24,
    }


def test_a_period_is_written_again_after_its_slice_column_turned_to_float(spark, tmp_path):
    days = [day(0, shop=[1] * 24), day(0, shop=[1.0] * 23 + [None])]
    periods = stored(spark, tmp_path, days, scores="old", slices=["shop"])
    assert periods.between().row("f1", where={"shop": 1})["rows"] == 23
    with pytest.raises(se.SparkEvalError, match="'double' here.*Cast its column"):
        stored(spark, tmp_path, [day(1, shop=1.5)], scores="old", slices=["shop"])


def test_a_model_is_left_out_before_its_launch_but_not_after(spark, tmp_path):
    new = [0.1, 0.9] * 12
    days = [day(0, new=np.nan), day(1, new=[np.nan] * 6 + new[6:]), day(2, new=new)]
    keywords = {"scores": ["old", "new"], "threshold": {"new": 0.6}, "baseline": "old", "drift": ["new"]}
    with pytest.warns(se.SparkEvalWarning, match="'new' is left out of 2024-06-01 to 2024-06-02"):
        periods = stored(spark, tmp_path, [pd.concat(days)], **keywords)
    assert [state.models for state in periods.states] == [["old"], ["old"], ["old", "new"]]
    with pytest.warns(se.SparkEvalWarning, match="rest on fewer periods"):
        merged = periods.between()
    assert [merged.row("accuracy", model)["rows"] for model in ("old", "new")] == [72, 24]

    with pytest.warns(se.SparkEvalWarning, match="left out of 2024-06-04"):
        outage = se.evaluate_periods(day(3, new=None), "binary", time="ts", **keywords)
    with pytest.raises(
        se.SparkEvalError, match="null in rows of 2024-06-04, though it had output in 2024-06-03"
    ):
        se.write_periods(tmp_path, outage)
    for broken in ([day(0, new=new), day(1, new=np.nan)], [day(0, new=[np.nan, *new[1:]])]):
        with pytest.raises(se.SparkEvalError, match="'new' .* is null"):
            se.evaluate_periods(pd.concat(broken), "binary", time="ts", **keywords)


def test_colons_in_a_stores_path_and_beside_its_folders(spark, tmp_path):
    path = tmp_path / "as of 12:30"
    path.mkdir()
    (path / "notes 10:15.txt").write_text("kept")
    with pytest.raises(se.SparkEvalError, match="There is no period"):
        se.read_periods(spark, path)
    stored(spark, path, [day(0), day(0), day(40)], scores="old")
    assert len(se.read_periods(spark, path, "2024-06-01", "2024-08-01").states) == 2


@pytest.mark.parametrize(
    ("columns", "new", "keywords"),
    [
        ({}, 0.9, {"task": "binary", "scores": ["old", "new"], "invalid": "drop"}),
        (
            {"label": [[1]] * 24, "old": [[2]] * 24},
            [[1]] * 24,
            {"task": "ranking", "predictions": ["old", "new"]},
        ),
    ],
    ids=["dropping", "ranking"],
)
def test_a_launch_is_found_where_null_output_is_no_error(spark, columns, new, keywords):
    rows = pd.concat([day(0, new=None, **columns), day(1, new=new, **columns)])
    with pytest.warns(se.SparkEvalWarning, match="'new' is left out of 2024-06-01,"):
        periods = se.evaluate_periods(rows, time="ts", **keywords)
    assert [(state.models, state.rows()[0]) for state in periods.states] == [
        (["old"], 24),
        (["old", "new"], 24),
    ]


def test_a_small_bad_day_is_stored(spark):
    rows = day(0, label=["a", "b"] * 12, prediction=["c", "d"] * 12)
    with pytest.warns(se.SparkEvalWarning, match="no class in common"):
        assert se.evaluate_periods(rows, "multiclass", time="ts").evaluation.value("accuracy") == 0


def test_saying_that_all_of_truth_is_relevant_goes_on_with_a_store(spark, tmp_path):
    keywords = {"task": "ranking", "query": "user", "item": "item", "scores": "old"}
    days, truth = (
        [day(number, user=1, item=range(24)) for number in (0, 1)],
        pd.DataFrame({"user": [1], "item": 3}),
    )
    stored(spark, tmp_path, days[:1], truth=truth, **keywords)
    assert (
        len(stored(spark, tmp_path, days[1:], truth=truth.assign(clicked=0), label="item", **keywords).states)
        == 2
    )
