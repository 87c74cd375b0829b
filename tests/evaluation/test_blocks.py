"""A result is the same in however many blocks its slices are tabulated."""

import numpy as np
import pandas as pd
import pytest

import spark_eval as se
from spark_eval.statistics import statistics as blocks
from tests.support import assert_same_evaluation

pytestmark = pytest.mark.arithmetic

COUNT = 600


def table(seed):
    rng = np.random.default_rng(seed)
    label, grade = rng.integers(0, 2, COUNT), rng.integers(0, 3, COUNT)
    margin = (label + 2 * rng.random(COUNT)) / 3
    shop = rng.choice(["a", "b", "c", None], COUNT)
    return pd.DataFrame(
        {
            "id": range(COUNT),
            "label": label,
            "grade": grade,
            "part": rng.choice(["dev", "test"], COUNT),
            "shop": shop,
            "size": rng.integers(0, 2, COUNT),
            "weight": rng.random(COUNT),
            "old": rng.random(COUNT),
            "new": (label + 2 * rng.random(COUNT)) / 3,
            # Only one shop shows that these are no probabilities.
            "margin": np.where(shop == "c", 3 * margin, margin),
            "guess": np.where(rng.random(COUNT) < 0.6, grade, 0),
        }
    )


CALLS = {
    "binary": {
        "scores": ["old", "new", "margin"],
        "metrics": ["default", "roc_auc"],
        "curves": "slices",
    },
    "multiclass": {"label": "grade", "predictions": {"old": "size", "new": "guess"}, "weight": "weight"},
    "regression": {"label": "margin", "predictions": ["old", "new"]},
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("seed", "task"), enumerate(CALLS))
def test_blocks_of_one_slice_give_what_one_block_gives(spark, monkeypatch, seed, task):
    keywords = {
        "slices": ["shop", ["shop", "size"]],
        "dataset_column": "part",
        "baseline": "old",
        "key": "id",
    }
    keywords |= {"confidence": 0.9, "correction": "holm", **CALLS[task]}
    whole = se.evaluate(table(seed), task, **keywords)
    monkeypatch.setattr(blocks, "_BLOCK_ENTRIES", 1)
    monkeypatch.setattr(blocks, "_MIN_BLOCK_ENTRIES_PER_MODEL", 1)
    assert whole.frames["comparison"]["p_value"].between(0, 0.99).any()
    notes = whole.frames["metrics"].query("model == 'margin' and metric == 'log_loss'")["note"]
    assert set(notes) == ({"the scores are not probabilities between 0 and 1"} if task == "binary" else set())
    assert_same_evaluation(se.evaluate(table(seed), task, **keywords), whole)
