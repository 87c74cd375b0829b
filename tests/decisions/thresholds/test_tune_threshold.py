import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score

import spark_eval as se
from spark_eval.engine.score_sample import ScoreSample
from spark_eval.ranks import score_ranges
from tests.support import frame

rng = np.random.default_rng(0)
Y = (rng.random(400) < 0.35).astype(int)
ROWS = pd.DataFrame(
    {
        "label": Y,
        "smooth": rng.normal(1.5 * Y, 1).astype(np.float32),
        "tied": np.where(rng.random(400) < 0.4, 0.5, np.round(rng.beta(1 + 2 * Y, 2), 1)),
        "country": rng.choice(["DE", "FR", "LI"], 400, p=[0.6, 0.37, 0.03]),
        "w": rng.lognormal(size=400),
        "one": 1.0,
        "split": rng.choice(["dev", "live"], 400, p=[0.75, 0.25]),
    }
)
DEV = ROWS[ROWS["split"] == "dev"]


class At:
    """Metrics at one threshold, straight from their definitions."""

    def __init__(self, rows, model, threshold, weight="one"):
        self.rows, self.at = rows, (model, threshold, weight)
        flagged, y = rows[model].to_numpy(float) >= threshold, rows["label"].to_numpy() == 1
        tp, fp, fn, tn = (
            rows[weight].to_numpy()[f & a].sum()
            for f, a in [(flagged, y), (flagged, ~y), (~flagged, y), (~flagged, ~y)]
        )
        self.precision = tp / (tp + fp) if tp + fp else math.nan
        self.recall = tp / (tp + fn) if tp + fn else math.nan
        self.f1 = 2 * tp / (2 * tp + fp + fn)
        self.accuracy = (tp + tn) / (tp + fp + fn + tn)
        self.cost = (fp + 4 * fn) / (tp + fp + fn + tn)
        self.false_positives = (flagged & ~y).sum()

    def only(self, country):
        return At(self.rows[self.rows["country"] == country], *self.at)


SEARCHES = {
    "a floor": (
        {"maximize": "recall", "subject_to": ["precision >= 0.7"]},
        lambda m: m.recall,
        lambda m: m.precision >= 0.7,
    ),
    "unweighted limit on a weighted objective": (
        {"maximize": "accuracy", "subject_to": "false_positives_per_day <= 1", "days": 9, "weight": "w"},
        lambda m: m.accuracy,
        lambda m: m.false_positives <= 9,
    ),
    "costs": (
        {"minimize": "expected_cost", "costs": {1: {0: 4}}, "weight": "w"},
        lambda m: -m.cost,
        lambda m: True,
    ),
    "each slice": (
        {
            "maximize": "precision",
            "subject_to": ["recall >= 0.6 for each country"],
            "weight": "w",
            "min_support": 20,
        },
        lambda m: m.precision,
        lambda m: min(m.only("DE").recall, m.only("FR").recall) >= 0.6,
    ),
    "one slice": (
        {"maximize": "f1", "subject_to": ["recall > 90% where country = FR", "accuracy >= 0.3"]},
        lambda m: m.f1,
        lambda m: m.only("FR").recall > 0.9 and m.accuracy >= 0.3,
    ),
}


def brute_force(model, gain, holds, weight="one"):
    candidates = [math.inf, *sorted(set(DEV[model].astype(float)), reverse=True)]
    found = {threshold: At(DEV, model, threshold, weight) for threshold in candidates}
    return max(
        (t for t, m in found.items() if holds(m) and not math.isnan(gain(m))), key=lambda t: gain(found[t])
    )


def tune(spark, **keywords):
    df = frame(spark, ROWS.to_dict("series")).repartition(2)
    return se.tune_threshold(
        df, scores=["smooth", "tied"], dataset_column="split", dataset="dev", confident=False, **keywords
    )


@pytest.mark.parametrize("case", SEARCHES)
def test_equals_a_brute_force_search(spark, monkeypatch, case):
    monkeypatch.setattr(score_ranges, "ROWS_PER_RANGE", 70)
    keywords, gain, holds = SEARCHES[case]
    expected = {
        model: brute_force(model, gain, holds, keywords.get("weight", "one")) for model in ("smooth", "tied")
    }
    assert tune(spark, **keywords).thresholds == expected


def test_the_thresholds_give_the_reported_metrics_back(spark):
    tuning = tune(spark, maximize="f1")
    again = se.evaluate(
        ROWS, "binary", scores=["smooth", "tied"], dataset_column="split", threshold=tuning.thresholds
    )
    for row in tuning.table.collect():
        assert row.value == approx(again.value(row.metric, row.model, "dev"))
    live = At(ROWS[ROWS["split"] == "live"], "smooth", tuning.thresholds["smooth"])
    assert tuning.evaluation.value("f1", "smooth", "live") == approx(live.f1)


def test_a_baseline_that_is_named_in_a_constraint_keeps_its_threshold(spark):
    tuning = tune(
        spark, maximize="recall", subject_to="precision >= baseline", baseline="tied", threshold={"tied": 0.6}
    )
    floor = At(DEV, "tied", 0.6).precision
    assert tuning.thresholds == {
        "smooth": brute_force("smooth", lambda m: m.recall, lambda m: m.precision >= floor),
        "tied": 0.6,
    }


def test_no_cut_inside_a_tie_and_flagging_nothing(spark):
    df = frame(spark, label=[1, 1, 0, 0], s=[0.9, 0.7, 0.7, 0.2], backwards=[0.1, 0.2, 0.8, 0.9])
    tuning = se.tune_threshold(df, scores="s", maximize="f1")
    assert (tuning.thresholds, tuning.evaluation.value("f1")) == ({"s": 0.7}, approx(0.8))
    nothing = se.tune_threshold(df, scores="backwards", minimize="expected_cost", costs={0: {1: 9}})
    assert (nothing.thresholds, nothing.evaluation.value("recall")) == ({"backwards": math.inf}, 0)


def test_an_infeasible_model_is_told_how_close_it_came(spark):
    df = frame(spark, label=[0, 1, 1, 0], weak=[0.9, 0.8, 0.7, 0.1], good=[0.1, 0.8, 0.7, 0.2], g=["a"] * 4)
    tuning = se.tune_threshold(
        df,
        scores=["weak", "good"],
        maximize="recall",
        subject_to="precision >= 0.9 for each g",
        confident=False,
    )
    assert tuning.thresholds == {"weak": None, "good": 0.7}
    row = tuning.to_pandas().iloc[0]
    assert not row["feasible"]
    assert "closest is 0.7, where precision is 0.666667 for g=a and it must be >= 0.9" in row["reason"]
    exempt = se.tune_threshold(
        df, scores="good", maximize="f1", subject_to="recall > 0 for each g", min_support=3
    )
    assert "insufficient evidence" in exempt.to_pandas()["reason"][0]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"maximize": None}, "one of maximize= and minimize="),
        ({"maximize": "error"}, "minimize='error'"),
        ({"maximize": "roc_auc"}, "cannot be tuned"),
        ({"subject_to": "latency_ms < 9"}, "belongs in select"),
        ({"subject_to": "recall > baseline"}, "baseline="),
        ({"subject_to": "recall > 0 where country = US"}, "no slice 'country=US'"),
        ({"task": "multiclass"}, "binary task"),
        ({"dataset_column": "split"}, "which dataset"),
        ({"scores": None, "predictions": "label"}, "Give its scores"),
    ],
)
def test_bad_input(spark, keywords, message):
    with pytest.raises(se.SparkEvalError, match=message):
        se.tune_threshold(ROWS, **{"scores": "tied", "maximize": "f1"} | keywords)


@pytest.mark.parametrize("is_sampled", [True, False])
def test_a_search_of_one_dataset_shares_its_scan_with_the_ranks_of_all(spark, monkeypatch, is_sampled):
    """Each has ranges for its own rows, and a model may have none in the dataset."""
    monkeypatch.setattr(score_ranges, "ROWS_PER_RANGE", 40)
    if not is_sampled:
        monkeypatch.setattr(ScoreSample, "of", lambda *_: None)
    rng = np.random.default_rng(3)
    rows = pd.DataFrame({"label": rng.integers(0, 2, 600), "part": np.repeat(["dev", "test"], [200, 400])})
    rows = rows.assign(s=(rows["label"] + 3 * rng.random(600)) / 4, m=np.repeat(["a", "b"], [400, 200]))
    shared = {"scores": "s", "model_column": "m", "dataset_column": "part", "metrics": ["roc_auc"]}
    tuning = se.tune_threshold(
        rows,
        maximize="accuracy",
        dataset="dev",
        slices=[se.Slice("s", bins=[0.2, 0.4, 0.5, 0.6, 0.8])],
        **shared,
    )
    dev, late = rows[:200], rows[400:]
    best = max(dev["s"], key=lambda cut: (((dev["s"] >= cut) == dev["label"]).sum(), cut))
    assert tuning.thresholds == {"a": best, "b": None}
    assert "no rows in this dataset" in tuning.frames["tuning"].query("model == 'b'")["reason"].iloc[0]
    expected = roc_auc_score(late["label"], late["s"])
    assert tuning.evaluation.value("roc_auc", "b", "test") == pytest.approx(expected)
