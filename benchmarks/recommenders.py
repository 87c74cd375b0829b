"""Top-k metrics against a bare scan and against MLlib, from arrays and from a row per item."""

from __future__ import annotations

import sys

from pyspark.ml.evaluation import RankingEvaluator
from pyspark.mllib.evaluation import RankingMetrics
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

import spark_eval as se
from benchmarks.harness import generated, ratio, session, timed, timed_in_turns
from benchmarks.workload import Answers, answers_of, require_agreement

QUERIES, ROWS, ITEMS, CATALOGUE = 2_000_000, 10_000_000, 20, 5_000
OF_EVALUATOR = {
    "precision_at_10": "precisionAtK",
    "recall_at_10": "recallAtK",
    "ndcg_at_10": "ndcgAtK",
    "map_at_10": "meanAveragePrecisionAtK",
}
METRICS = list(OF_EVALUATOR)


def made_lists(spark: SparkSession, queries: int) -> DataFrame:
    """Each user has 1 to 9 relevant items, of which about a third are in the list."""
    item = f"int(pmod(xxhash64(id, i), {CATALOGUE // ITEMS}) * {ITEMS} + i)"
    listed, other = (
        f"top[int(pmod(xxhash64(user, i, 1), {ITEMS}))]",
        f"int(pmod(xxhash64(user, i, 2), {CATALOGUE}))",
    )
    relevant = f"IF(pmod(xxhash64(user, i, 3), 3) = 0, {listed}, {other})"
    df = spark.range(queries, numPartitions=8)
    df = df.selectExpr("id AS user", f"transform(sequence(0, {ITEMS - 1}), i -> {item}) AS top")
    count = "int(pmod(xxhash64(user), 9))"
    return df.selectExpr("*", f"array_distinct(transform(sequence(0, {count}), i -> {relevant})) AS bought")


def by_evaluator(df: DataFrame) -> Answers:
    doubles = df.selectExpr(
        "CAST(top AS ARRAY<DOUBLE>) AS prediction", "CAST(bought AS ARRAY<DOUBLE>) AS label"
    )
    return {
        ("top", "overall", ours): RankingEvaluator(metricName=theirs, k=10).evaluate(doubles)
        for ours, theirs in OF_EVALUATOR.items()
    }


def by_ranking_metrics(df: DataFrame, model: str = "top") -> Answers:
    found = RankingMetrics(df.select("top", "bought").rdd.map(tuple).cache())
    values = (found.precisionAt(10), found.recallAt(10), found.ndcgAt(10), found.meanAveragePrecisionAt(10))
    return {(model, "overall", name): value for name, value in zip(METRICS, values, strict=True)}


def by_window(rows: DataFrame, truth: DataFrame) -> Answers:
    rank = "row_number() OVER (PARTITION BY user ORDER BY score DESC, item DESC) AS rank"
    best = rows.selectExpr("*", rank).where("rank <= 10").groupBy("user")
    lists = best.agg(F.expr("sort_array(collect_list(struct(rank, item))).item AS top"))
    bought = truth.groupBy("user").agg(F.expr("collect_list(item) AS bought"))
    return by_ranking_metrics(lists.join(bought, "user"), "score")


def arrays(spark: SparkSession, with_peers: bool) -> None:
    print(f"recommenders: {QUERIES:,} queries of {ITEMS} items as arrays, four metrics at 10")
    df = generated(spark, "recommenders_lists", lambda: made_lists(spark, QUERIES))
    works = {
        "a bare scan, which reads every item": lambda: df.selectExpr("max(xxhash64(top, bought))").collect(),
        "ours": lambda: se.evaluate(df, "ranking", "bought", predictions="top", metrics=METRICS),
    }
    bare, ours = timed_in_turns(works, 5, 2)
    ratio("ours / a bare scan", ours.seconds / bare.seconds, at_most=1.6)
    if with_peers:
        evaluator = timed("RankingEvaluator, four calls", lambda: by_evaluator(df), 2, 1)
        old = timed("RankingMetrics", lambda: by_ranking_metrics(df), 1, 0)
        for name, peer, target in (("RankingEvaluator", evaluator, 3), ("RankingMetrics", old, 30)):
            require_agreement(answers_of(ours.answer), peer.answer, name)
            ratio(f"{name} / ours", peer.seconds / ours.seconds, at_least=target)


def doubles(spark: SparkSession) -> None:
    print("recommenders: the same lists, stored as the arrays of doubles that RankingEvaluator takes")
    casts = [f"CAST({name} AS ARRAY<DOUBLE>) AS {name}" for name in ("top", "bought")]
    df = generated(spark, "recommenders_doubles", lambda: made_lists(spark, QUERIES).selectExpr(*casts))
    works = {
        "RankingEvaluator, four calls": lambda: by_evaluator(df),
        "ours": lambda: se.evaluate(df, "ranking", "bought", predictions="top", metrics=METRICS),
    }
    peer, ours = timed_in_turns(works, 3, 2)
    require_agreement(answers_of(ours.answer), peer.answer, "RankingEvaluator")
    ratio("ours / RankingEvaluator", ours.seconds / peer.seconds, at_most=0.33)


def row_per_item(spark: SparkSession, with_peers: bool) -> None:
    print(f"recommenders: {ROWS:,} rows, a row per item, and a table of truth")
    lists = made_lists(spark, ROWS // ITEMS)
    scored = "user", "explode(top) AS item", "rand(1) AS score"
    rows = generated(
        spark, "recommenders_rows", lambda: lists.selectExpr(*scored[:2]).selectExpr("*", scored[2])
    )
    truth = generated(
        spark, "recommenders_truth", lambda: lists.selectExpr("user", "explode(bought) AS item")
    )
    keywords = {"query": "user", "item": "item", "scores": "score", "metrics": METRICS, "truth": truth}
    ours = timed("ours", lambda: se.evaluate(rows, "ranking", **keywords))
    if with_peers:
        peer = timed("a window, then RankingMetrics", lambda: by_window(rows, truth), 1, 0)
        require_agreement(answers_of(ours.answer), peer.answer, "RankingMetrics")
        ratio("a window and RankingMetrics / ours", peer.seconds / ours.seconds, at_least=5)


def one_long_query(spark: SparkSession) -> None:
    rows = spark.range(1_100_000).selectExpr(
        "IF(id < 1000000, -1, id div 20) AS user",
        "string(id) AS item",
        "rand(1) AS score",
        "int(id % 10 = 0) AS label",
    )
    keywords = {"query": "user", "item": "item", "scores": "score"}
    timed(
        "a query of a million candidates among 5,000 of 20",
        lambda: se.evaluate(rows, "ranking", **keywords),
        1,
        0,
    )


def main() -> None:
    spark, with_peers = session("2g"), "--alone" not in sys.argv
    arrays(spark, with_peers)
    if with_peers:
        doubles(spark)
    row_per_item(spark, with_peers)
    one_long_query(spark)


if __name__ == "__main__":
    main()
