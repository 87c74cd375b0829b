"""A store of each period format opens whole, for ever. If this fails, mend the code, not the sample."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import f1_score, log_loss, roc_auc_score

import spark_eval as se
from spark_eval.store.periods.records import PERIOD_FORMAT
from tests.store.period_sample import BY_DAY, KEYWORDS, rows

ROWS = rows()


@pytest.fixture(scope="module", params=["periods_1", "periods_2", "periods_3"])
def sample(request):
    return Path(__file__).parent / request.param


@pytest.fixture(scope="module")
def past(spark, sample):
    return se.read_periods(spark, sample)


def assert_values(result, own, dataset=None, where=None):
    own, w = own.dropna(subset="y"), own.dropna(subset="y")["w"]
    for model in ("old", "new"):
        expected = {
            "f1": f1_score(own["y"], own[model] >= 0.5, sample_weight=w),
            "log_loss": log_loss(own["y"], own[model], sample_weight=w),
            "roc_auc": roc_auc_score(own["y"], own[model], sample_weight=w),
        }
        for metric, value in expected.items():
            lower, upper = result.interval(metric, model, dataset, where)
            assert lower < result.value(metric, model, dataset, where) == pytest.approx(value)
            assert value <= upper


def test_its_periods_and_windows_open(past):
    assert past.to_pandas()[["period", "rows", "labelled", "provisional"]].to_numpy().tolist() == [
        ["2024-10-26", 70, 70, False],
        ["2024-10-27", 70, 70, False],
        ["2024-10-28", 0, 0, False],
        ["2024-10-29", 70, 35, True],
    ]
    assert past.evaluation.settings.days["2024-10-27"] == 25 / 24
    assert_values(past.evaluation, ROWS[70:140], "2024-10-27")
    window = past.between()
    assert_values(window, ROWS)
    assert_values(window, ROWS[ROWS["geo.zone"] == "東"], where={"geo.zone": "東"})
    assert window.value("selection_rate", "new") == pytest.approx(
        ROWS["w"][ROWS["new"] >= 0.5].sum() / ROWS["w"].sum()
    )
    assert window.compare("top", "new", "old").difference > 0
    assert {"roc", "calibration"} <= set(past.evaluation.frames["curves"]["curve"])


def test_its_drift_and_its_plain_table_open(past, sample):
    drift = past.drift(("2024-10-26", "2024-10-27")).toPandas().set_index(["period", "column"])
    assert (drift["psi"]["2024-10-26", "new"], drift["null_share"]["2024-10-29", "geo.zone"]) == (0, 24 / 70)
    plain = (
        pd.read_parquet(sample / "metrics")
        .dropna(subset="metric")
        .set_index(["period", "model", "slice", "metric"])
    )
    derived = (
        past.evaluation.frames["metrics"].set_index(["dataset", "model", "slice", "metric"]).loc[plain.index]
    )
    assert len(plain) == 3 * 2 * 4 * 10
    pd.testing.assert_frame_equal(
        plain[["value", "lower", "upper"]],
        derived[["value", "lower", "upper"]],
        check_names=False,
        check_index_type=False,
    )


def test_a_period_of_today_joins_the_old_ones_with_the_same_buckets(spark, past, sample, tmp_path):
    store = shutil.copytree(sample, tmp_path / "store")
    se.write_periods(store, se.evaluate_periods(ROWS[:70], **KEYWORDS, **BY_DAY))
    windows = [
        one.between().frames["metrics"][["value", "lower", "upper"]]
        for one in (past, se.read_periods(spark, store))
    ]
    pd.testing.assert_frame_equal(*windows, rtol=1e-3)
    assert PERIOD_FORMAT in [
        json.loads(text)["format_version"] for text in pd.read_parquet(store / "terms")["terms"]
    ]
