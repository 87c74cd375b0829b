"""What a ranking's columns mean: ranks and distances, padding, relevance, and every accepted form."""

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F
from pytest import approx

import spark_eval as se
from tests.support import frame
from tests.tasks.test_ranking import BY_ITEM, by_trec_eval, metrics_at

pytestmark = pytest.mark.filterwarnings("error::spark_eval.SparkEvalWarning")
METRICS = ["ndcg_at_5", "recall_at_5", "mrr_at_5"]


def random_ranking(seed):
    """Each user's items from best to worst, and the relevant ones. Ids begin at 2."""
    rng = np.random.default_rng(seed)
    lists, relevant = (
        [(2 + rng.permutation(12)[: rng.integers(least, most)]).tolist() for _ in range(20)]
        for least, most in ((3, 8), (1, 5))
    )
    each = by_trec_eval(
        {str(user): dict.fromkeys(map(str, own), 1) for user, own in enumerate(relevant)},
        {str(user): {str(item): -at for at, item in enumerate(own)} for user, own in enumerate(lists)},
        5,
    )
    return lists, relevant, approx(each[METRICS].mean().tolist())


def values(result):
    """The metrics, which must be the same for every model."""
    (only,) = {tuple(row) for row in result.to_pandas()[METRICS].round(12).to_numpy()}
    return list(only)


def filled(lists, filler):
    return [[*own, *[filler] * (9 - len(own))] for own in lists]


def as_rows(lists):
    rows = [(user, item, at) for user, own in enumerate(lists) for at, item in enumerate(own, start=1)]
    return pd.DataFrame(rows, columns=["user", "item", "place"])


@pytest.mark.parametrize("seed", [0, 1])
def test_every_form_of_one_ranking_gives_the_same(spark, seed):
    lists, relevant, expected = random_ranking(seed)
    table = pd.DataFrame({"label": relevant, "plain": lists, "padded": filled(lists, -1)})
    table["by_score"] = [{item: 1 / (at + 1) for at, item in reversed(list(enumerate(own)))} for own in lists]
    table["by_distance"] = [[(item, at / 7) for at, item in enumerate(own)] for own in filled(lists, -1)]
    table["padded_label"] = filled(relevant, -1)
    table["grades"] = [dict.fromkeys(range(2, 14), -2) | dict.fromkeys(own, 1) for own in relevant]
    keywords = {
        "predictions": {"plain": "plain", "padded": "padded", "nearest": "by_distance"},
        "scores": ["by_score", "by_distance"],
        "lower_is_better": {"by_distance": True, "nearest": True},
        "padding": -1,
    }
    for label in ("label", "padded_label", "grades"):
        assert values(se.evaluate(table, "ranking", label, metrics=METRICS, **keywords)) == expected

    rows, clicks = as_rows(lists), as_rows(relevant).drop(columns="place")
    keywords = {"scores": ["place", "score"], "lower_is_better": {"place": True}, "truth": clicks, **BY_ITEM}
    assert values(se.evaluate(rows.assign(score=-rows["place"]), metrics=METRICS, **keywords)) == expected


def test_a_planted_defect_is_refused_and_its_advice_gives_the_right_tables(spark):
    lists, relevant, expected = random_ranking(2)
    table = pd.DataFrame({"label": relevant, "prediction": lists})
    rows, clicks = as_rows(lists), as_rows(relevant).drop(columns="place")
    shown = rows.merge(clicks.assign(y=1), how="outer").fillna({"y": 0}).drop(columns="place")
    by_item = {"scores": "s", "truth": clicks, **BY_ITEM}
    scored, reversed_pairs = (
        rows.assign(s=-rows["place"]),
        [[(x, at / 2) for at, x in enumerate(own[::-1])] for own in lists],
    )
    lower = {"lower_is_better": True}
    defects = [
        (rows.assign(s=rows["place"]), by_item, "counts the items of each query", lower),
        (rows.assign(s=rows["place"] - 1), by_item, "counts the items of each query", lower),
        (
            rows.assign(distances=rows["place"] / 3),
            by_item | {"scores": "distances"},
            "named like a rank",
            lower,
        ),
        (scored.assign(rank=scored["s"]), by_item | {"scores": "rank"}, "=False", {"lower_is_better": False}),
        (table.assign(label=filled(relevant, -1)), {}, "looks padded", {"padding": -1}),
        (table.assign(label=filled(relevant, 0)), {}, "some end in a repeat of 0", {"padding": 0}),
        (table.assign(label=[own[::-1] for own in filled(relevant, 0)]), {}, "looks padded", {"padding": 0}),
        (
            table.assign(prediction=[{x: 10 * at for at, x in enumerate(own[::-1])} for own in lists]),
            {},
            "as scores=",
            {"scores": "prediction"},
        ),
        (table.assign(prediction=filled(lists, -1)), {}, "name it in padding=", {"padding": [-1]}),
        (table.assign(prediction=reversed_pairs), {}, "give the column as scores=", {"scores": "prediction"}),
        (scored, by_item | {"truth": shown}, "its column 'y' is 0 in some rows.*label='y'", {"label": "y"}),
        (
            scored,
            by_item | {"truth": clicks.assign(weekday=clicks["item"] % 7)},
            "label='item'",
            {"label": "item"},
        ),
    ]
    for df, keywords, message, advice in defects:
        keywords = {"task": "ranking", "metrics": METRICS, **keywords}
        with pytest.raises(se.SparkEvalError, match=message):
            se.evaluate(df, **keywords)
        assert values(se.evaluate(df, **keywords | advice)) == expected, message


def test_ids_that_only_look_like_padding_or_grades(spark):
    df = frame(spark, label=[[5, 0, 0], [7]], prediction=[[0], [1]])
    assert se.evaluate(df, "ranking", metrics=["recall_at_1"]).value("recall_at_1") == 1 / 4
    for label, message in (([7, -1], "looks padded"), ([0, 1, 1], "only zeros and ones")):
        df = frame(spark, label=[label], prediction=[[label[1]]])
        with pytest.raises(se.SparkEvalError, match=rf"{message}.*padding=\[\]"):
            se.evaluate(df, "ranking", metrics=["recall_at_1"])
        assert se.evaluate(df, "ranking", metrics=["recall_at_1"], padding=[]).value("recall_at_1") == 1 / 2


def test_an_empty_text_is_no_item(spark):
    df = frame(spark, bought=["a b", "", "c"], shown=["b", "a", ""])
    df = df.selectExpr("split(bought, ' ') AS label", "split(shown, ' ') AS prediction")
    result = se.evaluate(df, "ranking", metrics=["recall_at_1"])
    assert (result.value("recall_at_1"), result.dropped) == (1 / 4, {"no relevant item": 1})


def test_json_objects_count_as_maps(spark, tmp_path):
    lists, relevant, expected = random_ranking(3)
    table = pd.DataFrame({"label": [list(map(str, own)) for own in relevant], "numbers": relevant})
    table["s"] = [{item: -at for at, item in enumerate(own)} for own in lists]
    table.to_json(tmp_path / "rows.json", orient="records", lines=True)
    for label in ("label", "numbers"):
        df = spark.read.json(str(tmp_path / "rows.json"))
        assert values(se.evaluate(df, "ranking", label, scores="s", metrics=METRICS)) == expected


@pytest.mark.parametrize("most_grade", [1, 3])
def test_long_lists_are_matched_by_sorting_to_the_same_values(spark, either_ansi_mode, most_grade):
    rng = np.random.default_rng(most_grade)
    lists = [[f"i{item}" for item in rng.permutation(400)[:size]] for size in (300, 150, 1, 0)]
    grades = [
        {f"i{item}": int(rng.integers(1, most_grade + 1)) for item in rng.permutation(400)[:200]}
        for _ in lists
    ]
    table = pd.DataFrame(
        {"label": grades if most_grade > 1 else list(map(list, grades)), "prediction": lists}
    )
    result = se.evaluate(table, "ranking", metrics=metrics_at(7, 250))
    scores = {str(at): {item: -rank for rank, item in enumerate(own)} for at, own in enumerate(lists)}
    for k in (7, 250):
        expected = by_trec_eval({str(at): own for at, own in enumerate(grades)}, scores, k).mean()
        assert [result.value(name) for name in expected.index] == approx(expected.tolist())


@pytest.mark.skipif(not hasattr(F, "parse_json"), reason="VARIANT came with Spark 4")
def test_a_variant_column_matters_only_where_it_is_used(spark):
    df = spark.range(2).selectExpr("id AS user", "id AS item", "1D AS s", "parse_json('{}') AS extra")
    keywords = {"scores": "s", "truth": df.drop("s"), "metrics": ["mrr_at_2"], **BY_ITEM}
    assert se.evaluate(df, **keywords).value("mrr_at_2") == 1
    assert se.worst_rows(df, "regression", "user", predictions="s", top=1).select("user").first().user == 0
    with pytest.raises(se.SparkEvalError, match="'extra' .slices. has type variant"):
        se.evaluate(df, "regression", "user", predictions="s", slices=["extra"])


def test_a_list_of_distances_needs_its_items(spark):
    df = frame(spark, label=[[3]], ids=[[5, 3, -1]], far=[[0.1, 0.4, 9.0]])
    with pytest.raises(se.SparkEvalError, match=r"goes in predictions=.*F.arrays_zip"):
        se.evaluate(df, "ranking", scores="far")
    df = df.withColumn("distance_l2", F.arrays_zip("ids", "far"))
    with pytest.raises(se.SparkEvalError, match="named like a rank or a distance"):
        se.evaluate(df, "ranking", scores="distance_l2")
    keywords = {"predictions": ["ids"], "scores": ["distance_l2"], "lower_is_better": True, "padding": -1}
    assert list(se.evaluate(df, "ranking", **keywords).to_pandas()["mrr_at_10"]) == [0.5, 0.5]
