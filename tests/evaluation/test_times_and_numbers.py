"""Clock changes, spans of dates, NumPy's scalars, and numbers of extreme size."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk
from sklearn.dummy import DummyClassifier

import spark_eval as se
from spark_eval.evaluation.evaluate import summarize
from spark_eval.evaluation.tabulate import tabulate
from spark_eval.spec.spec import Spec
from tests.support import frame, merged_as_periods, with_settings

TIME_ZONE = "spark.sql.session.timeZone"


def test_the_hour_that_comes_twice_is_two_slices_and_only_it_has_an_offset(spark):
    hours = [dt.datetime(2024, 11, 3, hour, tzinfo=dt.timezone.utc) for hour in (4, 5, 6, 7)]
    df = frame(spark, hour=hours, label=[1] * 4, s=[0.9, 0.8, 0.1, 0.7])
    names = [f"2024-11-03 {time}" for time in ("00:00:00", "01:00:00-04:00", "01:00:00-05:00", "02:00:00")]
    with with_settings(spark, {TIME_ZONE: "America/New_York"}):
        result = se.evaluate(df, "binary", scores="s", slices=["hour"])
        tuning = se.tune_threshold(df, scores="s", maximize="recall", dataset_column="hour", dataset=names[1])
    assert [result.value("accuracy", where={"hour": name}) for name in names] == [1, 1, 0, 1]
    assert se.select(result, maximize="f1", subject_to="accuracy >= 0.5 for each hour").winner is None
    assert (tuning.evaluation.settings.datasets, tuning.thresholds) == (names, {"s": 0.8})


@pytest.mark.parametrize("dates", [1, 2, 7])
def test_dates_span_from_the_start_of_the_first_to_the_end_of_the_last(spark, dates):
    days = [dt.date(2024, 11, 2) + dt.timedelta(day) for day in range(dates) for _ in range(10)]
    df = frame(spark, day=days, text=list(map(str, days)), label=[0] * len(days), prediction=[1] * len(days))
    with with_settings(spark, {TIME_ZONE: "America/New_York"}):  # where the third has 25 hours
        for time in ("day", "text"):
            assert se.evaluate(df, "binary", time=time).value("false_positives_per_day") == 10


def test_datasets_that_share_a_date_overlap(spark):
    days = [dt.date(2024, 1, day) for day in (1, 2, 2, 3, 4)]
    df = frame(spark, day=days, split=list("aabbc"), label=[0] * 5, prediction=[1] * 5)
    result = se.evaluate(df, "binary", time="day", dataset_column="split")
    assert result.settings.days == {"a": None, "b": None, "c": 1}


def test_numpy_scalars_do_what_pythons_do(spark, tmp_path):
    rng = np.random.default_rng(0)
    df = frame(
        spark, id=range(40), label=[0, 1] * 20, s=rng.random(40) / 2 + [0, 0.3] * 20, g=[1, 1, 2, 2] * 10
    )

    def run(whole, fraction, flag, text):
        keywords = {"seed": whole(3), "confidence": fraction(0.75), "days": whole(30), "key": text("id")}
        result = se.evaluate(
            df,
            text("binary"),
            scores=text("s"),
            positive=whole(1),
            threshold=fraction(0.25),
            costs={whole(1): {whole(0): whole(5)}},
            slices=[text("g")],
            curves=flag(True),
            logits=flag(False),
            **keywords,
        )
        choice = se.select(result, maximize="f1", min_support=whole(2), confident=flag(False))
        se.write_results(str(tmp_path / whole.__name__), result, selection=choice)
        parts = se.split(
            df, {"a": fraction(0.75), "b": fraction(0.25)}, key="id", seed=whole(3), exact=flag(True)
        )
        model = DummyClassifier(strategy="constant", constant=1)
        folds = se.cross_validate(df, model, task="binary", features=["s"], folds=whole(2), **keywords)
        return [
            result.settings,
            result.value("expected_cost", where={"g": whole(2)}),
            result.worst_slices("f1", top=whole(1)).count(),
            sorted(map(tuple, parts.collect())),
            folds.evaluation.settings.days,
        ]

    found = run(np.int64, np.float32, np.bool_, np.str_)
    assert found == run(int, float, bool, str)
    assert list(found[-1].values()) == [15, 15]


@pytest.mark.parametrize("scale", [1e160, 1e-170])
def test_the_scale_of_the_weights_changes_no_value_or_interval(spark, scale):
    rng = np.random.default_rng(0)
    y, w = rng.integers(2, size=300), rng.uniform(0.5, 2, 300)
    s = (rng.random(300) + y / 2) / 1.5
    df = frame(spark, id=range(300), label=y, s=s, w=w, scaled=w * scale)
    metrics = ["roc_auc", "average_precision", "ks", "mcc", "kappa", "f1", "accuracy", "log_loss"]
    for task, keywords in (
        ("binary", {"scores": "s", "metrics": metrics, "curves": True}),
        ("regression", {"predictions": "s", "metrics": ["r2", "mae"]}),
    ):
        plain, scaled = (
            se.evaluate(df, task, weight=weight, confidence=0.9, cluster="id", **keywords)
            for weight in ("w", "scaled")
        )
        pd.testing.assert_frame_equal(scaled.frames["metrics"], plain.frames["metrics"], rtol=1e-9)
        pd.testing.assert_frame_equal(scaled.frames["curves"], plain.frames["curves"], rtol=1e-9)
    found = se.evaluate(df, "binary", scores="s", metrics="roc_auc", weight="scaled").value("roc_auc")
    assert found == pytest.approx(sk.roc_auc_score(y, s, sample_weight=w), rel=1e-12)


@pytest.mark.parametrize("offset", [1e12, -(2.0**40) - 2**19])
def test_r2_keeps_its_digits_far_from_zero(spark, offset):
    rng = np.random.default_rng(0)
    y, w, g = offset + rng.normal(size=500), rng.uniform(0.1, 3, 500), rng.integers(2, size=500)
    p = y + rng.normal(0, 0.5, 500)
    df = frame(spark, label=y, prediction=p, w=w, g=g)
    # Taking the offset off is exact, and spares scikit-learn's own mean its rounding.
    expected = sk.r2_score(y - offset, p - offset, sample_weight=w)
    result = se.evaluate(df, "regression", weight="w", slices=["g"], confidence=0.9)
    assert result.value("r2") == pytest.approx(expected, rel=1e-11)
    assert se.residuals(df, weight="w").first().r2 == pytest.approx(expected, rel=1e-9)
    parts = [summarize(df.where(f"g = {part}"), Spec("regression", weight="w")) for part in (0, 1)]
    assert tabulate(merged_as_periods(*parts)).value("r2") == pytest.approx(expected, rel=1e-11)


def test_times_of_day_in_text_are_no_dates(spark):
    df = frame(spark, label=[0, 1], prediction=[1, 1], t=["10:00:00", "22:00:00"])
    assert se.evaluate(df, "binary", time="t").value("false_positives_per_day") == 2
