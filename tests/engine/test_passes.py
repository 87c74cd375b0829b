"""How often the rows are read, what happens at scale, and what happens past the limits."""

from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from pyspark.sql import functions as F

import spark_eval as se
from spark_eval.engine import scan
from spark_eval.ranks import score_ranges
from spark_eval.statistics import groups
from spark_eval.statistics.ranks import ROC_AUC
from spark_eval.workers import packing, rank_sums, score_blocks
from tests.support import spark_jobs


def generated(spark, rows, models=1):
    scores = [f"(hash(id, {i}) & 1023) / 1024 AS s{i}" for i in range(models)]
    slices = [f"id % {i + 2} AS c{i}" for i in range(5)]
    return spark.range(rows, numPartitions=2).selectExpr("id", "int(id % 7 < 3) AS label", *scores, *slices)


@pytest.mark.parametrize(
    ("few", "many", "to_find_slices"),
    [(["f1"], ["default", "mcc", "brier"], 0), (["ks"], ["ks", "roc_auc"], 2)],
)
def test_jobs_do_not_grow_with_models_slices_or_metrics(spark, few, many, to_find_slices):
    df = generated(spark, 500, models=6)
    with spark_jobs(spark) as small:
        se.evaluate(df, task="binary", scores="s0", metrics=few, slices=["c0"])
    with spark_jobs(spark) as sliced:
        se.evaluate(df, task="binary", scores="s0", metrics=few, slices=["c0", "c1", "c2", "c3"])
    with spark_jobs(spark) as large:
        slices = ["c0", "c1", "c2", "c3", ["c3", "c4"], ["c0", "c1"], ["c1", "c2"]]
        se.evaluate(df, task="binary", scores=[f"s{i}" for i in range(6)], metrics=many, slices=slices)
    assert 0 < len(large) == len(sliced) == len(small) + to_find_slices


def test_fifty_thousand_slices(spark):
    # Of each slice's four rows, as many are wrong as the slice's number leaves when divided by five.
    wrong = "id DIV 50000 < id % 50000 % 5"
    df = spark.range(200_000).selectExpr(
        "1 AS label", f"int(NOT {wrong}) AS prediction", "id % 50000 AS many", "id % 5 AS few"
    )
    result = se.evaluate(df, task="binary", metrics=["error"], slices=["many"])
    table = result.to_pandas()[1:]
    assert table["slice"].tolist() == [f"many={i}" for i in range(50_000)]
    assert (table["error"] == np.arange(50_000) % 5 / 4).all()
    counts = []
    for column in ("few", "many"):
        with spark_jobs(spark) as jobs:
            se.evaluate(df, task="binary", metrics=["error"], slices=[column])
        counts.append(len(jobs))
    assert counts[1] <= counts[0]


def test_slicings_too_fine_to_cross_are_kept_apart(spark, monkeypatch):
    monkeypatch.setattr(scan, "MAX_CELLS", 30)
    df = generated(spark, 420).withColumn("prediction", F.lit(1))
    result = se.evaluate(df, task="binary", metrics=["true_positives"], slices=["c1", "c2", "c3"])
    expected = sum(i % 7 < 3 for i in range(420) if i % 4 == 1)
    assert result.value("true_positives", where={"c2": 1}) == expected


def test_columns_that_go_together_are_crossed_if_apart_they_are_too_many(spark, monkeypatch):
    # Apart there are 4 x 10 x 2 labels; crossed, half as many.
    monkeypatch.setattr(scan, "MAX_CELLS", 50)
    df = spark.range(140).selectExpr(
        "int(id % 7 < 3) AS label", "1 AS prediction", *(f"id % 10 AS {c}" for c in "abcd")
    )
    result = se.evaluate(df, task="binary", metrics=["true_positives"], slices=list("abcd"))
    assert result.value("true_positives", where={"d": 1}) == 6


def test_past_a_limit_the_cause_is_named(spark, monkeypatch):
    df = generated(spark, 6000)
    monkeypatch.setattr(groups, "MAX_SLICES", 100)
    with pytest.raises(se.SparkEvalError, match=r"\['id'\] gives 6,000 slices.*se.confusion_matrix"):
        se.evaluate(df, task="binary", scores="s0", slices=["c0", "id"])
    with pytest.raises(se.SparkEvalError, match=r"6,000 classes.*task='regression'"):
        se.evaluate(df, task="multiclass", label="id", predictions="c0")
    with pytest.raises(se.SparkEvalError, match="limit for models"):
        se.evaluate(df, task="binary", scores="s0", model_column="id")
    monkeypatch.setattr(scan, "MAX_CELLS", 100)
    with pytest.raises(se.SparkEvalError, match=r"Slicing by \['id'\] gives about"):
        se.evaluate(df, task="binary", scores="s0", slices=["c0", "id"])
    with pytest.raises(se.SparkEvalError, match=r"The label gives about"):
        se.evaluate(df, task="multiclass", label="id", predictions="c0", slices=["c1"])


@pytest.mark.parametrize("counts_first", [False, True])
def test_as_many_cells_as_the_limit_are_kept_and_one_more_is_refused(spark, monkeypatch, counts_first):
    # Each row is a slice of its own, and so one cell.
    def accuracy(rows):
        df = spark.range(rows, numPartitions=2).selectExpr("id", "1 AS label", "id % 2 AS prediction")
        return se.evaluate(df, task="binary", slices=["id"], confidence=0.95).value("accuracy")

    monkeypatch.setattr(scan, "MAX_CELLS", 40)
    monkeypatch.setattr(scan, "MAX_SUMS_UNCOUNTED", 0 if counts_first else 100)
    assert accuracy(40) == 0.5
    if counts_first:
        monkeypatch.setattr(scan, "_collected", lambda *_: pytest.fail("The sums were computed"))
    with pytest.raises(se.SparkEvalError, match="more than 40 cells"):
        accuracy(41)


@pytest.mark.parametrize(
    "work",
    [
        lambda df: se.evaluate(df, task="binary", scores="s", metrics=["roc_auc"]),
        lambda df: se.evaluate(df, task="regression", predictions="s", curves=True),
        lambda df: se.tune_threshold(df, scores="s", maximize="f1"),
    ],
)
def test_an_input_that_changes_between_passes_is_refused(spark, work):
    df = spark.range(100).selectExpr("id % 2 AS label", "double(reflect('java.lang.Math', 'random')) AS s")
    with pytest.raises(se.SparkEvalError, match="different rows when it was read again"):
        work(df)


def test_no_block_holds_a_common_score_row_by_row():
    rng = np.random.default_rng(0)
    scores = np.where(rng.random(100_000) < 0.5, 0.25, rng.random(100_000))
    quantiles = np.quantile(scores, np.arange(1, 40) / 40)
    score_list = score_ranges.cut_at(packing.ScoreList("score"), quantiles)
    overall = packing.GroupLookup(None, packing.to_bytes({"groups": np.zeros(1, np.uint16)}))
    how = packing.SortPlan([score_list], groups=1, lookups=[overall], weights=[None], target="label")
    (pieces,) = packing.pieces_of(how, {"score": scores, "label": rng.integers(0, 2, 100_000)})
    found = [score_blocks.ScoreBlock(how, 0, part, [piece]) for part, piece in pieces.items()]
    assert max(len(block.rows["score"]) for block in found) < 11_000
    assert sum(block.weights(0).sum() for block in found) == 100_000


@pytest.mark.parametrize(("most_held", "read_before_writing"), [(1 << 20, 5), (1, 2)])
def test_a_worker_writes_only_once_it_has_read_its_rows_or_is_full(
    monkeypatch, most_held, read_before_writing
):
    monkeypatch.setattr(packing, "CHUNK_BYTES", 1)
    monkeypatch.setattr(packing, "MAX_HELD_BYTES", most_held)
    overall = packing.GroupLookup(None, packing.to_bytes({"groups": np.zeros(1, np.uint16)}))
    how = packing.SortPlan([packing.ScoreList("score")], groups=1, lookups=[overall], weights=[None])
    wire = SimpleNamespace(read=lambda chunk: {"score": chunk[0][0].to_numpy(), "checksum": np.zeros(1, int)})
    unread = [pa.record_batch([[float(at)]], ["score"]) for at in range(5)]
    written = packing.pack([how], wire, (unread.pop(0) for _ in range(5)))
    first = next(written)
    assert 5 - len(unread) == read_before_writing
    *pieces, last = (packing.from_bytes(batch["blob"][0].as_py()) for batch in [first, *written])
    assert [piece["score"][0] for piece in pieces] == [0, 1, 2, 3, 4]
    assert last["seen"][0] == 5


def test_a_task_ends_though_its_socket_is_full_in_both_directions(spark, monkeypatch):
    """The worker writes 8 MB at a time while Spark has more to send, and a socket holds at most 6 MB."""
    monkeypatch.setattr(packing, "CHUNK_BYTES", 8 << 20)
    monkeypatch.setattr(packing, "MAX_HELD_BYTES", 1)
    pairs = 1_500_000
    df = spark.range(2 * pairs, numPartitions=1).selectExpr("id % 2 AS label", "double(id) AS score")
    result = se.evaluate(df, "binary", scores="score", metrics=["roc_auc"])
    # Positive number i scores higher than i negatives.
    assert result.value("roc_auc") == pytest.approx((pairs + 1) / (2 * pairs), abs=1e-12)


@pytest.mark.parametrize(
    ("rows", "lists", "groups", "ranges"),
    [(10**8, 4, 1_319, 250), (10**9, 1, 1, 2_000), (10**10, 4, 1_319, 4_000), (2 * 10**10, 1, 1, 8_000)],
)
def test_a_very_large_table_gets_more_ranges_and_not_larger_ones(rows, lists, groups, ranges):
    source = SimpleNamespace(score_lists=[None] * lists, groups=groups, weights=[None])
    assert score_ranges._ranges(source, rows) == ranges
    with pytest.raises(se.SparkEvalError, match="past the limit"):
        score_ranges._ranges(source, 2 * 10**10 + 1)


@pytest.mark.parametrize(("ranges", "groups_in_a_part"), [(1, 64), (256, 8), (2000, 1)])
def test_the_more_ranges_the_fewer_slices_one_task_merges(ranges, groups_in_a_part):
    shops = packing.GroupLookup("shop", packing.to_bytes(dict.fromkeys(("codes", "groups"), np.arange(128))))
    scores = packing.ScoreList("score", cuts=tuple(range(1, ranges)))
    how = packing.SortPlan([scores], 128, [shops], [None], target="label", with_buckets=True)
    at = np.arange(256)
    (pieces,) = packing.pieces_of(
        how, {"score": at / 256, "label": at // 128, "shop": at % 128, "bucket": at % 2}
    )
    request = rank_sums.RankRequest(frozenset([ROC_AUC]), rows=256, buckets=2)
    parts = rank_sums.summarize_block(request, score_blocks.ScoreBlock(how, 0, 0, [pieces[0]]))
    found = [part["placements"][:, 0].tolist() for part in parts.values()]
    assert found == np.arange(128).reshape(-1, groups_in_a_part).tolist()
