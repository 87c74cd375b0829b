"""A task that this file alone defines gets slices, intervals, selection, the store and the report.

It judges the predicted total of a basket, from a table with a row per item. Errors on items may cancel.
"""

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F
from pytest import approx
from scipy import stats

import spark_eval as se
from spark_eval.evaluation.evaluate import summarize
from spark_eval.evaluation.tabulate import tabulate
from spark_eval.metrics import registry, regression
from spark_eval.metrics.registry import HIGHER, LOWER
from spark_eval.spec.spec import Spec
from spark_eval.statistics.measures import Term
from spark_eval.statistics.ranks import MEDIAN, Ranks
from spark_eval.statistics.sums import Sums
from spark_eval.tasks import task as tasks
from spark_eval.tasks.task import Units
from tests.support import frame, merged_as_periods
from tests.views.examples import parsed, section, text

MISS = Term("basket_miss", "abs({gap})")
CLOSE = Term("basket_is_close", "abs({gap}) <= 2", "count")


class Baskets(tasks.Task):
    name = "baskets"
    title = "Basket totals"
    metric_sets = ("baskets",)
    usual_metrics = ("close_share", "basket_miss")
    headline_metrics = ("basket_miss",)
    error_metric = "basket_miss"

    def to_units(self, df, spec):
        totals = [F.sum(name).alias(name) for name in (spec.label, *spec.predictions)]
        shared = [*spec.keys, *(name for slicing in spec.slicings for name in slicing)]
        return Units(df.groupBy(*shared).agg(*totals), spec)

    def fields(self, inputs):
        inputs.source.derive(inputs.label.double_sql(), "label")
        inputs.source.check_present(inputs.label, "label")
        fields = []
        for model in inputs.models:
            inputs.source.check_present(model.prediction, "prediction")
            predicted = model.prediction.double_sql()
            fields.append(
                {"predicted": predicted, "gap": f"(label - {predicted})", "sorted": f"label - {predicted}"}
            )
        return fields


def register():
    tasks.register_task(Baskets)

    @registry.metric(LOWER, "baskets", needs=Sums, terms=(MISS,), interval="log")
    def basket_miss(sums):
        return sums.mean(MISS)

    @registry.metric(HIGHER, "baskets", needs=Sums, terms=(CLOSE,), interval="share")
    def close_share(sums):
        return sums.mean(CLOSE)

    @registry.metric("zero", "baskets", needs=Ranks, terms=(MEDIAN,), interval=None)
    def median_gap(ranks):
        return ranks[MEDIAN]


@pytest.fixture(scope="module", autouse=True)
def _registered():
    with pytest.MonkeyPatch.context() as patch:  # so that other tests see only the package's own
        patch.setattr(tasks, "_TASKS", dict(tasks._TASKS))
        patch.setattr(registry, "_DEFINITIONS", list(registry._DEFINITIONS))
        register()
        yield


def items():
    rng = np.random.default_rng(0)
    basket, price = np.arange(3000) // 3, rng.uniform(1, 20, 3000)
    shop = np.where(basket % 4 == 0, "web", "store")
    # The new model is better overall, but not on the web. Both guess too high.
    new = price + rng.normal(0.2, np.where(shop == "web", 2, 0.4))
    return pd.DataFrame(
        {
            "basket": basket,
            "shop": shop,
            "price": price,
            "old": price + rng.normal(0.5, 1.2, 3000),
            "new": new,
        }
    )


BASKETS = items().groupby(["basket", "shop"], as_index=False).sum()
GAPS = {model: BASKETS["price"] - BASKETS[model] for model in ("old", "new")}
KEYWORDS = {"task": "baskets", "label": "price", "predictions": ["old", "new"], "key": "basket"}
KEYWORDS |= {"slices": ["shop"], "baseline": "old", "confidence": 0.95}


@pytest.fixture(scope="module")
def df(spark):
    return frame(spark, items().to_dict("list"))


@pytest.fixture(scope="module")
def result(df):
    return se.evaluate(df, metrics=["default", "median_gap"], **KEYWORDS)


def test_its_metrics_go_by_its_own_units_and_by_slice(result):
    on_web = GAPS["new"][BASKETS["shop"] == "web"]
    assert result.row("basket_miss", "new")["rows"] == 1000
    assert result.value("basket_miss", "new") == approx(GAPS["new"].abs().mean())
    assert result.value("close_share", "new", where={"shop": "web"}) == approx((on_web.abs() <= 2).mean())
    assert GAPS["old"].median() < 0
    assert result.value("median_gap", "old") == approx(GAPS["old"].median())


def test_it_has_intervals_and_paired_tests(result):
    wilson = stats.binomtest(int((GAPS["old"].abs() <= 2).sum()), 1000).proportion_ci(method="wilson")
    assert result.interval("close_share", "old") == approx(tuple(wilson), abs=0.008)
    paired = stats.ttest_rel(GAPS["new"].abs(), GAPS["old"].abs()).confidence_interval()
    found = result.compare("basket_miss", "new", "old")
    assert (found.lower, found.upper) == approx(tuple(paired), abs=(paired.high - paired.low) / 8)


def test_a_model_is_chosen_by_its_metrics(result):
    assert se.select(result, minimize="basket_miss", confident=True).winner == "new"
    limit = "close_share >= baseline - 0.02 for each shop"
    assert se.select(result, minimize="basket_miss", subject_to=limit).winner == "old"


def test_it_is_stored_and_reported(spark, result, tmp_path, capsys):
    se.write_results(tmp_path, result, selection=se.select(result, minimize="basket_miss"))
    run = se.read_results(spark, tmp_path)
    pd.testing.assert_frame_equal(run.evaluation.frames["metrics"], result.frames["metrics"])
    page = parsed(se.report(run))
    assert "Basket totals" in text(page)
    assert "Ship new" in text(page)
    assert "shop=web" in text(section(page, "worst-slices"))
    run.evaluation.show()
    assert "basket_miss by slice" in capsys.readouterr().out


def test_its_statistics_merge(df, result):
    parts = [summarize(df.where(f"basket % 2 = {rest}"), Spec(**KEYWORDS)) for rest in (0, 1)]
    merged = tabulate(merged_as_periods(*parts))
    assert merged.interval("basket_miss", "new") == approx(result.interval("basket_miss", "new"))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"threshold": 0.5}, "threshold does not apply to task='baskets'"),
        ({"metrics": ["mae"]}, "mae is for task='regression'.*'basket_miss'"),
    ],
)
def test_what_it_lacks_is_refused(df, keywords, message):
    with pytest.raises(se.SparkEvalError, match=message):
        se.evaluate(df, **KEYWORDS | keywords)


DOUBLED = Term("doubled_gap", "2 * {gap}")


def with_fields(monkeypatch, of_model):
    def fields(self, inputs):
        inputs.source.derive(inputs.label.double_sql(), "label")
        return [of_model(inputs.source, model) for model in inputs.models]

    monkeypatch.setattr(Baskets, "fields", fields)


def test_a_field_is_taken_whole_and_a_null_term_is_no_zero(spark, monkeypatch):
    @registry.metric(LOWER, "baskets", needs=Sums, terms=(DOUBLED,), interval=None)
    def doubled_gap(sums):
        return sums.mean(DOUBLED)

    with_fields(monkeypatch, lambda source, model: {"predicted": "0", "gap": "nullif(label, 3) - 1"})
    df = frame(spark, basket=[1, 2], shop=["a", "b"], price=[5, 3], old=[0, 0], new=[0, 0])
    result = se.evaluate(df, metrics=["doubled_gap"], **KEYWORDS)
    assert [result.value("doubled_gap", "new", where=where) for where in ({"shop": "a"}, None)] == [8, None]


@pytest.mark.parametrize(
    ("of_model", "message"),
    [
        (lambda source, model: {"predicted": "0"}, "Baskets.fields gives no field 'gap'"),
        (lambda source, model: {"gap": "0"}, "no field 'predicted'"),
        (lambda source, model: {"predicted": source.derive(model.prediction.sql, "p")}, "derived twice"),
    ],
)
def test_a_slip_in_its_fields_is_named(df, monkeypatch, of_model, message):
    with_fields(monkeypatch, of_model)
    with pytest.raises((TypeError, ValueError), match=message):
        se.evaluate(df, **KEYWORDS)


def some_metric(sums):
    return sums.total


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda: tasks.register_task(Baskets), "already named 'baskets'"),
        (
            lambda: tasks.register_task(type("Other", (Baskets,), {"usual_metrics": "mae"})),
            "usual_metrics, as a tuple",
        ),
        (
            lambda: registry.metric("max", "baskets", needs=Sums, interval=None)(some_metric),
            "direction of some_metric",
        ),
        (
            lambda: registry.metric(LOWER, "baskets", needs=Sums, interval="logg")(some_metric),
            "Did you mean 'log'",
        ),
        (
            lambda: registry.metric(LOWER, "baskets", needs=Sums, interval=None)(regression.mae),
            "already named 'mae'",
        ),
        (lambda: Term("x", "{gap}", "mean"), "rule of the term x"),
        (lambda: Sums(np.ones(1), {})[MISS], "does not list in terms="),
        (
            lambda: Sums(np.ones(1), {regression.LABEL_SPREAD: (0, 1)}).mean(regression.LABEL_SPREAD),
            "only a variance",
        ),
    ],
)
def test_a_slip_in_a_declaration_is_named(slip, message):
    with pytest.raises((TypeError, ValueError, KeyError), match=message):
        slip()
