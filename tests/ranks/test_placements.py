"""AUC from placements, range by range, against scikit-learn with each bucket left out. No Spark."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from spark_eval.ranks.ranker import finish, request_for
from spark_eval.statistics.ranks import ROC_AUC
from spark_eval.workers import packing, rank_sums
from spark_eval.workers.row_encoding import from_bytes, to_bytes
from spark_eval.workers.score_blocks import ScoreBlock

BUCKETS, GROUPS = 64, 3


def ranks_of(columns, cuts):
    lookup = packing.GroupLookup("group", to_bytes(dict.fromkeys(("codes", "groups"), np.arange(GROUPS))))
    weight = "weight" if "weight" in columns else None
    plan = packing.SortPlan(
        [packing.ScoreList("score", cuts=cuts)], GROUPS, [lookup], [weight], "label", True, None, 0
    )
    request = replace(request_for({0: [ROC_AUC]}, 1, len(columns["score"])), buckets=BUCKETS)
    (pieces,) = packing.pieces_of(plan, dict(columns))
    parts = [
        rank_sums.summarize_block(request, ScoreBlock(plan, 0, part, [piece]))[0]
        for part, piece in pieces.items()
    ]
    return finish({0: rank_sums.with_jackknife(request, parts)}, request, 0, [ROC_AUC], (GROUPS, BUCKETS, 1))


@pytest.mark.parametrize(("digits", "scale"), [(12, None), (1, None), (12, 1.0), (1, 1e200)])
def test_values_are_exact_and_replicates_close_to_the_jackknife(digits, scale):
    rng, rows = np.random.default_rng(digits), 6_000
    label, group, bucket = (rng.integers(0, count, rows) for count in (2, GROUPS, BUCKETS))
    score, weight = (
        (rng.normal(size=rows) + label).round(digits),
        rng.lognormal(size=rows) if scale else np.ones(rows),
    )
    columns = {"score": score, "label": label, "group": group, "bucket": bucket}
    # The groups' weights may be of very different sizes.
    ranks = ranks_of(
        columns | ({"weight": weight * scale ** (group - 1.0)} if scale else {}), (-1.0, 0.3, 2.0)
    )

    def auc(kept):
        return roc_auc_score(label[kept], score[kept], sample_weight=weight[kept])

    for index in range(GROUPS):
        assert ranks[ROC_AUC][index, 0] == pytest.approx(auc(group == index), abs=1e-14)
        exact = np.array([auc((group == index) & (bucket != left_out)) for left_out in range(BUCKETS)])
        assert ranks.replicates[ROC_AUC][index, :, 0] == pytest.approx(exact, abs=0.1 * exact.std())


def test_ranges_with_mostly_empty_cells_give_what_one_full_range_does():
    rng, rows = np.random.default_rng(3), 1_000
    label, group, bucket = (rng.integers(0, count, rows) for count in (2, GROUPS, BUCKETS))
    columns = {"score": (rng.normal(size=rows) + label).round(1), "label": label, "group": group}
    columns |= {"bucket": bucket, "weight": rng.lognormal(size=rows)}
    # The middle range has more rows than groups times buckets, and the others fewer.
    mixed, whole = ranks_of(columns, (-1.0, 2.0, 2.5)), ranks_of(columns, ())
    assert mixed[ROC_AUC] == pytest.approx(whole[ROC_AUC], abs=1e-14)
    assert mixed.replicates[ROC_AUC] == pytest.approx(whole.replicates[ROC_AUC], abs=1e-14)


def test_a_perfect_ranking_is_exactly_one_in_every_replicate():
    rng = np.random.default_rng(0)
    label = rng.integers(0, 2, 3_000)
    columns = {"score": label + rng.random(3_000), "label": label, "group": np.arange(3_000) % GROUPS}
    ranks = ranks_of(columns | {"bucket": np.arange(3_000) % BUCKETS}, (0.3, 0.77, 1.1))
    assert (ranks[ROC_AUC] == 1).all()
    assert (ranks.replicates[ROC_AUC] == 1).all()


def test_arrays_of_any_shape_and_type_survive_serializing():
    rng = np.random.default_rng(0)
    arrays = {
        "table": rng.normal(size=(5, 3)).T,
        "flags": rng.random(7) < 0.5,
        "longs": np.array([-(2**63), 2**63 - 1]),
        "every other": np.arange(9, dtype=np.uint16)[::2],
        "none": np.zeros((0, 4)),
    }
    for name, found in from_bytes(to_bytes(arrays)).items():
        np.testing.assert_array_equal(found, arrays[name], strict=True)
