"""Summarizes the columns that are monitored for drift: numbers are sorted, and categories are counted."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from pyspark.sql import functions as F

from spark_eval.base.errors import SparkEvalError
from spark_eval.base.limits import MAX_DRIFT_SUMMARIES
from spark_eval.engine.main_pass import MainPass
from spark_eval.engine.period_columns import NULL_NUMBER, DriftColumn
from spark_eval.ranks.score_ranges import SortedInput, SortedWork
from spark_eval.ranks.sorted_pass import run_sorted_pass
from spark_eval.spark.arrow import collect_arrow
from spark_eval.spark.fingerprints import changed_table
from spark_eval.spark.progress import begin_pass
from spark_eval.statistics.groups import DATASET
from spark_eval.statistics.sketches import MAX_CATEGORIES, Distribution, Distributions, with_rare_ones_hashed
from spark_eval.statistics.statistics import count_rows
from spark_eval.workers.knots import QuantileKnots, quantile_knots
from spark_eval.workers.packing import ScoreList, columns_of, rows_where
from spark_eval.workers.rank_sums import concatenate_tables
from spark_eval.workers.score_blocks import changes

_Summaries = Iterator[tuple[str, str | None, str, Distribution]]
"""Each distribution, after its dataset, model and column."""


def distributions_of(main: MainPass) -> dict[str, Distributions]:
    """Each dataset's distributions, over the labelled and the unlabelled rows."""
    if main.with_unlabelled is None:
        return {}
    statistics, columns = main.statistics, main.plan.drift
    models: list[str | None] = [*statistics.models] if statistics.manifest.is_long else [None]
    count = len(statistics.datasets) * len(models) * len(columns)
    if count > MAX_DRIFT_SUMMARIES:
        raise SparkEvalError(
            f"drift would keep {count:,} distributions, one for each period and column; the limit is "
            f"{MAX_DRIFT_SUMMARIES:,} in one call. Evaluate fewer periods at a time with since= and until=."
        )
    by_dataset: dict[str, Distributions] = {}
    for summarize, is_number in ((_of_numbers, True), (_of_categories, False)):
        of_kind = [column for column in columns if column.is_number == is_number]
        for dataset, model, name, values in (
            summarize(main.with_unlabelled, of_kind, models) if of_kind else ()
        ):
            by_dataset.setdefault(dataset, {})[model, name] = values
    order = [column.name for column in columns]
    return {
        dataset: dict(sorted(distributions.items(), key=lambda item: order.index(item[0][1])))
        for dataset, distributions in by_dataset.items()
    }


def _of_numbers(main: MainPass, columns: Sequence[DriftColumn], models: Sequence[str | None]) -> _Summaries:
    lists = [(index, model, column) for index, model in enumerate(models) for column in columns]
    source = SortedInput(
        main,
        [
            ScoreList(column.sql, target=None, model=None if model is None else model_index)
            for model_index, model, column in lists
        ],
        owners=[],
        weights=[None],
        slicings=[0],
    )
    datasets = main.statistics.groups[DATASET].to_pylist()
    (kept,) = run_sorted_pass("Sorting numbers for drift", SortedWork(source, quantile_knots))
    for (_, model, column), parts in zip(lists, kept, strict=True):
        knots = columns_of(QuantileKnots, concatenate_tables(list(parts)), "knots")
        order = np.lexsort((knots.value, knots.group))
        for rows in np.split(order, np.flatnonzero(changes(knots.group[order]))[1:]):
            group = int(knots.group[rows[0]])
            yield datasets[group], model, column.name, _from_knots(rows_where(knots, rows))


def _from_knots(knots: QuantileKnots) -> Distribution:
    _, values, rows, at_or_above = knots
    in_gap = at_or_above - rows - np.append(at_or_above[1:], 0)
    kept = values != NULL_NUMBER
    total, nulls = int(at_or_above[0]), int(rows[~kept].sum())
    return Distribution(True, total, nulls, values[kept], rows[kept], in_gap[kept])


def _of_categories(
    main: MainPass, columns: Sequence[DriftColumn], models: Sequence[str | None]
) -> _Summaries:
    begin_pass("Counting categories for drift")
    rows, place = main.rows, ["dataset", "model", "pos"]
    values = rows.df.selectExpr(
        "CAST(dataset AS STRING) AS dataset",
        "model" if rows.manifest.is_long else "0 AS model",
        f"posexplode(array({', '.join(column.sql for column in columns)}))",
    )
    counts = values.groupBy(*place, "col").agg(F.expr("count(1) AS units"))
    # Null comes first, so that it is always kept.
    rank = f"row_number() OVER (PARTITION BY {', '.join(place)} ORDER BY isnull(col) DESC, units DESC, col)"
    kept = counts.selectExpr("*", f"{rank} AS place").where(f"place <= {MAX_CATEGORIES + 1}")
    totals = _rows_by_dataset(main, models)
    for (dataset, model, position), categories in (
        collect_arrow(kept).to_pandas().sort_values("place").groupby(place)
    ):
        is_null, units = categories["col"].isna().to_numpy(), categories["units"].to_numpy(float)
        total = totals[models[model]].get(dataset, 0)
        if units.sum() > total or (units.sum() < total and len(categories) <= MAX_CATEGORIES):
            raise changed_table()
        texts, listed = categories["col"].to_numpy(object)[~is_null], units[~is_null]
        texts = with_rare_ones_hashed(texts, listed, total)
        distribution = Distribution(False, total, int(units[is_null].sum()), texts, listed, 0 * listed)
        yield dataset, models[model], columns[position].name, distribution


def _rows_by_dataset(main: MainPass, models: Sequence[str | None]) -> dict[str | None, dict[str, int]]:
    statistics = main.statistics
    return {
        model: dict(
            zip(
                statistics.datasets,
                count_rows(statistics, name).all[statistics.overall].tolist(),
                strict=True,
            )
        )
        for model, name in zip(models, statistics.models, strict=False)
    }
