"""Rankings in every shape against pytrec_eval and MLlib, and what is refused."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import pytrec_eval
from pyspark.ml.evaluation import RankingEvaluator
from pyspark.ml.recommendation import ALS
from pyspark.sql import functions as F
from pytest import approx

import spark_eval as se
from tests.support import frame, own_warnings

pytestmark = pytest.mark.filterwarnings("error::spark_eval.SparkEvalWarning")
OF_TREC = {
    "precision": "P",
    "recall": "recall",
    "ndcg": "ndcg_cut",
    "trec_map": "map_cut",
    "hit_rate": "success",
}
KINDS = [*OF_TREC, "map", "mrr", "ndcg_exp"]
BY_ITEM = {"task": "ranking", "query": "user", "item": "item"}


def by_trec_eval(grades, scores, k):
    """Each query that has a relevant item. `grades` and `scores` are {query: {item: number}}."""
    grades = {query: own for query, own in grades.items() if max(own.values(), default=0) > 0}
    scores = {query: own for query, own in scores.items() if own}
    powers = {query: {item: 2**grade - 1 for item, grade in own.items()} for query, own in grades.items()}
    measures = {f"{name}.{k}" for name in OF_TREC.values()} | {"recip_rank"}
    found, exponential = (
        pytrec_eval.RelevanceEvaluator(one, measures).evaluate(scores) for one in (grades, powers)
    )
    table = pd.DataFrame(found).T.reindex(grades).fillna(0)  # A query with no list scores 0.
    relevant = pd.Series({query: sum(grade > 0 for grade in own.values()) for query, own in grades.items()})
    values = {kind: table[f"{name}_{k}"] for kind, name in OF_TREC.items()}
    values["map"] = values["trec_map"] * relevant / np.minimum(relevant, k)
    values["mrr"] = table["recip_rank"].where(table["recip_rank"] >= 1 / k - 1e-12, 0)
    values["ndcg_exp"] = pd.DataFrame(exponential).T.reindex(grades).fillna(0)[f"ndcg_cut_{k}"]
    return pd.DataFrame({f"{kind}_at_{k}": own for kind, own in values.items()})


def nested(rows, value):
    own = rows.dropna(subset=value)
    return {
        user: dict(zip(part["item"], part[value].tolist(), strict=True)) for user, part in own.groupby("user")
    }


def random_tables(seed, most_grade):
    """With tied scores, unscored items, lists shorter than k, and users who are in one table alone."""
    rng = np.random.default_rng(seed)

    def rows(users, most):
        pairs = [
            (f"u{user}", f"i{item}") for user in users for item in rng.permutation(30)[: rng.integers(most)]
        ]
        return pd.DataFrame(pairs, columns=["user", "item"])

    recs, truth = rows(range(50), 30), rows(range(5, 56), 12)
    recs["a"] = rng.integers(-3, 4, len(recs)) / 2
    recs["b"] = np.where(rng.random(len(recs)) < 0.4, np.nan, rng.random(len(recs)))
    truth["grade"] = rng.integers(0, most_grade + 1, len(truth))
    number = truth["user"].str[1:].astype(int)
    return recs, truth.assign(group=number % 3, w=number % 4 + 0.5)


def assert_is_trec_evals(result, recs, truth, ks, weighted=False):
    users, grades = truth.groupby("user")[["group", "w"]].first(), nested(truth, "grade")
    found = result.frames["metrics"].set_index(["model", "slice", "metric"])
    for model in result.settings.models:
        each = pd.concat([by_trec_eval(grades, nested(recs, model), k) for k in ks], axis=1)
        own = users.loc[each.index]
        for name, rows in [("overall", own), *((f"group={g}", part) for g, part in own.groupby("group"))]:
            means = np.average(each.loc[rows.index], axis=0, weights=rows["w"] if weighted else None)
            ours = found.loc[[(model, name, metric) for metric in each.columns]]
            assert list(ours["value"]) == approx(list(means), abs=1e-12), (model, name)
            assert set(ours["rows"]) == {len(rows)}


def metrics_at(*ks):
    return [f"{kind}_at_{k}" for k in ks for kind in KINDS]


@pytest.mark.parametrize(("seed", "ks"), [(0, (1, 5)), (1, (3, 25))])
def test_a_row_per_item_with_graded_truth(spark, either_ansi_mode, seed, ks):
    recs, truth = random_tables(seed, most_grade=3)
    result = se.evaluate(
        recs,
        label="grade",
        scores=["a", "b"],
        truth=truth,
        metrics=metrics_at(*ks),
        slices=["group"],
        weight="w",
        **BY_ITEM,
    )
    assert_is_trec_evals(result, recs, truth, ks, weighted=True)
    queries = len({*recs["user"], *truth["user"]})
    assert result.dropped == {"no relevant item": queries - truth.query("grade > 0")["user"].nunique()}
    assert next(note for note in result.notes if "equal scores" in note).startswith("Model 'a'")


@pytest.mark.parametrize("ks", [(1, 7), (4, 21)], ids=["few ranks", "many"])
def test_every_row_of_a_truth_with_no_label_is_relevant_and_long_input_scores_zero_too(spark, ks):
    recs, truth = random_tables(2, most_grade=1)
    recs.loc[recs["user"] < "u2", "b"] = np.nan
    truth = truth[truth["grade"] > 0]
    long = recs.melt(["user", "item"], var_name="model", value_name="score").dropna()
    clicks = pd.concat([truth, truth[:9]]).drop(columns="grade")  # A second click changes nothing.
    result = se.evaluate(
        long,
        scores="score",
        model_column="model",
        truth=clicks,
        metrics=metrics_at(*ks),
        slices=["group"],
        **BY_ITEM,
    )
    assert_is_trec_evals(result, recs, truth, ks)


def test_labels_on_the_rows_and_lists_of_pairs_give_the_same(spark):
    recs, truth = random_tables(3, most_grade=2)
    rows = truth.merge(recs, how="left").assign(a=lambda own: own["a"].fillna(0.0))
    keywords = {"label": "grade", "scores": ["a", "b"], "metrics": metrics_at(4), "slices": ["group"]}
    assert_is_trec_evals(se.evaluate(rows, **keywords, **BY_ITEM), rows, truth, [4])

    df = frame(spark, rows.to_dict("list"))  # in which b has NaN, as ALS gives for an unknown item
    lists = df.groupBy("user", "group").agg(
        F.expr("map_from_entries(collect_list(struct(item, grade))) AS grade"),
        F.expr("collect_list(named_struct('score', a, 'doc', item)) AS a"),
        F.expr("map_from_entries(collect_list(struct(item, b))) AS b"),
    )
    assert_is_trec_evals(se.evaluate(lists, "ranking", **keywords), rows, truth, [4])


def test_arrays_equal_mllib_where_every_query_has_a_relevant_item(spark):
    rng = np.random.default_rng(4)
    label, top = (
        [rng.permutation(15)[: rng.integers(least, 12)] * 1.0 for _ in range(60)] for least in (1, 0)
    )
    df = frame(spark, label=[np.append(own, own[0]) for own in label], prediction=top)
    names = {
        "precision": "precisionAtK",
        "recall": "recallAtK",
        "ndcg": "ndcgAtK",
        "map": "meanAveragePrecisionAtK",
    }
    result = se.evaluate(df, "ranking", metrics=[f"{kind}_at_6" for kind in names])
    for kind, name in names.items():
        assert result.value(f"{kind}_at_6") == approx(RankingEvaluator(metricName=name, k=6).evaluate(df))


def test_from_als_on_a_split_by_time_to_a_chosen_model(spark):
    """Users of two tastes, each of which likes twelve of 24 items."""
    rng = np.random.default_rng(5)
    events = pd.DataFrame(
        [
            (user, item + 12 * (user % 2), at)
            for user in range(80)
            for at, item in enumerate(rng.permutation(12)[:8])
        ],
        columns=["user", "movie", "at"],
    )
    events["at"] += events["user"] % 5
    with pytest.warns(se.SparkEvalWarning, match="Other groups' later rows stay in 'train'"):
        parts = se.split_by_time(
            events.assign(rating=1.0), ["train", "test"], time="at", group="user", last=2
        )
    train, test = (parts.where(f"split = '{name}'").drop("split") for name in ("train", "test"))
    blocks = {"numUserBlocks": 1, "numItemBlocks": 1, "checkpointInterval": -1}
    fitted = ALS(rank=2, maxIter=4, itemCol="movie", implicitPrefs=True, seed=1, **blocks).fit(train)
    recs = fitted.recommendForAllUsers(12).withColumn("first_twelve", F.expr("sequence(0, 11)"))

    models = {"als": "recommendations", "first_twelve": "first_twelve"}
    result = se.evaluate(
        recs,
        "ranking",
        query="user",
        predictions=models,
        truth=test,
        metrics=["recall_at_12"],
        baseline="first_twelve",
        confidence=0.95,
    )
    assert (result.value("recall_at_12", "als"), result.value("recall_at_12", "first_twelve")) == (1, 0.5)
    choice = se.select(result, maximize="recall_at_12", confident=True)
    assert (choice.winner, choice.verdict) == ("als", "ship")


@pytest.fixture(scope="module")
def recs(spark):
    return frame(spark, user=[1, 1, 2, 2], item=[10, 11, 10, 12], s=[0.9, 0.1, 0.8, 0.2], kind=list("xyxx"))


@pytest.fixture(scope="module")
def truth(spark):
    return frame(spark, user=pa.array([1, 2, 3], "int32"), item=[11, 10, 10], part=["dev", "test", "test"])


def test_the_same_lists_are_judged_against_each_dataset_of_the_truth(recs, truth):
    keywords = {"scores": "s", "truth": truth, "dataset_column": "part", "metrics": ["mrr_at_2"], **BY_ITEM}
    result = se.evaluate(recs, **keywords)
    assert [result.value("mrr_at_2", dataset=name) for name in ("dev", "test")] == [1 / 2, (1 + 0) / 2]
    assert "Model 's' has no list for 1 of 3 queries, which score 0." in result.notes
    matched = se.evaluate(recs, unmatched="intersect", **keywords)
    assert (matched.value("mrr_at_2", dataset="test"), matched.dropped) == (
        1,
        {"unmatched: no prediction": 1},
    )


def test_ids_are_no_grades_and_may_be_decimals_and_a_nan_score_is_noted(recs, truth):
    df = recs.selectExpr("user", "item - 10 AS item", "IF(s = 0.2, double('nan'), s) AS s")
    clicks = truth.selectExpr("user", "CAST(item - 10 AS DECIMAL(10, 0)) AS item")
    result = se.evaluate(df, label="item", scores="s", truth=clicks, metrics=["mrr_at_30"], **BY_ITEM)
    assert result.value("mrr_at_30") == approx((1 / 2 + 1 + 0) / 3)
    assert "Model 's' has a NaN or null score in 1 of 3 queries. Those items are not ranked." in result.notes


def test_by_period_a_query_with_no_list_scores_zero_if_truth_has_the_time(spark):
    served = frame(spark, user=[1, 1], top=[[7], [7]], ts=["2024-01-02", "2024-01-03"])
    days = [f"2024-01-0{day}" for day in (1, 2, 2, 2, 3)]
    clicks = frame(spark, user=[1, 1, 2, 3, 1], item=[7, 7, 7, 7, 8], ts=days)
    keywords = {"predictions": "top", "metrics": ["hit_rate_at_1"], "truth": clicks, **BY_ITEM}
    found = se.evaluate_periods(served.selectExpr("*", "ts AS day"), time="ts", partition="day", **keywords)
    values = found.evaluation.frames["metrics"].set_index("dataset")["value"]
    assert dict(values) == approx({"2024-01-02": 1 / 3, "2024-01-03": 0})


def test_a_slice_that_the_truth_lacks_is_warned_of(recs, truth):
    with pytest.warns(se.SparkEvalWarning, match="1 query is in truth alone"):
        result = se.evaluate(
            recs.selectExpr("*", "'de' AS land"), scores="s", truth=truth, slices=["land"], **BY_ITEM
        )
    assert [result.value("hit_rate_at_10", where={"land": land}) for land in ("de", None)] == [1, 0]


@pytest.mark.parametrize(
    ("ours", "theirs", "keywords", "message"),
    [
        ("10 AS item", "item", {}, "item twice in 2 of 3 queries. One example: user = 1, item = 10"),
        ("item", "string(item) AS item", {}, "bigint in the predictions, such as 10, but string in truth"),
        ("item", "item, IF(user = 1, double('nan'), 1) AS label", {}, "NaN.* 1 of 3 q.*user = 1, item = 11"),
        (
            "item",
            "item, explode(array(1, 2)) AS n",
            {"weight": "n", "invalid": "drop"},
            "several values in 3",
        ),
        ("item", "item", {"label": "item", "truth": None}, "label names the items' column"),
        ("item", "item, explode(array(1, 2)) AS label", {}, "several grades for one item in 3 of 3"),
        (
            "item",
            "nullif(item, 11) AS item",
            {},
            "holds a null item in 1 of 3 queries. One example: user = 1",
        ),
        ("item, kind", "item", {"slices": [se.Slice("x", sql="kind = 'x'")]}, "'kind' .slices. has several"),
        ("item, 'dev' AS part", "item", {"dataset_column": "part"}, "for want of a prediction in 1 of 3"),
        ("array(item) AS top", "item", {"scores": None, "predictions": "top"}, "several rows in 2 of 3"),
        ("item", "item", {"scores": None, "predictions": "s"}, "For ranks, pass lower_is_better=True"),
        ("item", "item", {"query": None}, "with query="),
        ("item", "item", {"item": None}, "with item="),
        ("item", "item", {"label": "rating"}, "'rating' .label, in truth. is not in the table"),
        ("item", "item", {"metrics": ["ndcg_at_0"]}, "from 1 to 10,000"),
        ("item", "item", {"metrics": ["precision"]}, "precision is for task='binary'"),
        ("item", "item", {"threshold": 0.5}, "threshold does not apply to task='ranking'"),
    ],
)
def test_bad_input_is_refused(recs, truth, ours, theirs, keywords, message):
    df, labels = (
        table.sparkSession.sql(f"SELECT user, {columns} FROM {{table}}", table=table)
        for table, columns in ((recs, f"s, {ours}"), (truth, theirs))
    )
    with pytest.raises(se.SparkEvalError, match=message):
        se.evaluate(df, **{"scores": "s", "truth": labels, "metrics": ["mrr_at_2"], **BY_ITEM, **keywords})


def test_tables_with_no_query_in_common_are_refused(recs, truth):
    others = truth.selectExpr("user + 100 AS user", "item")
    with pytest.raises(se.SparkEvalError, match=r"no query in common. truth has 3 .*user = 101.*user = 1\."):
        se.evaluate(recs, scores="s", truth=others, metrics=["mrr_at_2"], **BY_ITEM)


@pytest.mark.parametrize("length", [2, 20, 21, 70])
def test_a_repeat_is_found_wherever_it_stands(spark, length):
    places = [
        (first, second) for second in range(length) for first in range(second) if length <= 21 or first == 0
    ]
    lists = [[first if at == second else at for at in range(length)] for first, second in places]
    df = frame(spark, label=[[0]] * (len(lists) + 2), prediction=[*lists, list(range(length)), [1]])
    with pytest.raises(se.SparkEvalError, match=f"item twice in {len(lists)} of {len(lists) + 2} queries"):
        se.evaluate(df, "ranking", metrics=["mrr_at_2"])


@pytest.mark.parametrize("k", [3, 30])
def test_scoring_only_what_the_users_chose_is_warned_of(spark, k):
    df = spark.range(100).selectExpr("array(1, 2) AS label", "array(2, 1) AS chosen", "array(2, 3, 1) AS all")
    with pytest.warns(se.SparkEvalWarning) as caught:
        result = se.evaluate(df, "ranking", predictions=["chosen", "all"], metrics=[f"recall_at_{k}"])
    assert [text.partition(" near")[0] for text in own_warnings(caught)] == [
        "Model 'chosen' has only relevant items"
    ]
    short = [note.split("'")[1] for note in result.notes if "ends before the largest k" in note]
    assert short == (["chosen"] if k == 3 else ["chosen", "all"])


def test_ids_of_two_types_are_refused_in_structs_too(spark):
    lists = spark.sql("SELECT 1 AS user, array(named_struct('item', 7, 'rating', 0.9D)) AS recommendations")
    with pytest.raises(se.SparkEvalError, match="such as 7, but string in truth, such as '7'"):
        se.evaluate(lists, "ranking", query="user", truth=frame(spark, user=[1], item=["7"]))


def test_lists_with_no_hit_at_all_are_warned_of(spark):
    df = spark.range(100).selectExpr("array(2) AS label", "array(7) AS other_ids")
    with pytest.warns(se.SparkEvalWarning, match="same kind of id"):
        se.evaluate(df, "ranking", predictions="other_ids", metrics=["mrr_at_2"])


def test_periods_add_up_and_a_query_with_no_truth_is_unlabelled(spark, tmp_path):
    recs, truth = random_tables(6, most_grade=2)
    recs["ts"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(
        recs["user"].str[-1].astype(int) % 2 * 86400 + recs.index, "s"
    )
    keywords = {
        "label": "grade",
        "scores": ["a", "b"],
        "metrics": metrics_at(5),
        "slices": ["group"],
        **BY_ITEM,
    }
    se.write_periods(tmp_path, se.evaluate_periods(recs, time="ts", truth=truth, **keywords))
    days = se.read_periods(spark, tmp_path)
    of_served_users = truth[truth["user"].isin(recs["user"])]
    assert_is_trec_evals(days.between(), recs, of_served_users, [5])
    assert any("a query with no list is in no period" in note for note in days.between().notes)
    table = days.to_pandas()
    assert (table["rows"] - table["labelled"]).sum() == len(set(recs["user"]) - set(truth["user"]))


def test_error_analysis_goes_by_queries_and_by_their_own_columns(spark):
    rows = spark.range(4_000).selectExpr(
        "id div 2 AS user", "id % 2 AS item", "id % 2 AS label", "id div 2 % 10 AS shop"
    )
    df = rows.selectExpr("*", "IF(shop = 3, -item, item) AS s", "item AS position")
    keywords = {"scores": "s", "metric": "mrr_at_2", **BY_ITEM}
    with pytest.warns(se.SparkEvalWarning, match="may only restate the loss"):
        found = se.find_slices(df, **keywords)
    assert found.settings.features == ["shop"]
    assert found.to_pandas()[["rows", "value", "rest"]].to_numpy().tolist() == [[200, 0.5, 1.0]]
    worst = se.worst_rows(df, top=2, **keywords).select("user", "loss").collect()
    assert list(map(tuple, worst)) == [(3, 0.5), (13, 0.5)]


def test_what_does_not_apply_says_so(recs):
    with pytest.raises(se.SparkEvalError, match="cross_validate does not apply to task='ranking'"):
        se.cross_validate(recs, {}, "ranking")
    with pytest.raises(se.SparkEvalError, match="Only a binary task has a threshold"):
        se.tune_threshold(recs, maximize="ndcg_at_10", task="ranking")
    with pytest.raises(se.SparkEvalError, match="query does not apply to task='binary'"):
        se.evaluate(recs, "binary", query="user")
