"""The distributions of the columns that are watched for drift: numbers are sorted, and categories counted."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from pyspark.sql import functions as F

from spark_eval.base.errors import SparkEvalError
from spark_eval.base.limits import MOST_DRIFT_SUMMARIES
from spark_eval.engine.drift_columns import NULL_NUMBER, DriftColumn
from spark_eval.engine.main_pass import MainPass
from spark_eval.engine.sorting.blocks import changes
from spark_eval.engine.sorting.knots import quantile_knots
from spark_eval.engine.sorting.packing import ScoreList
from spark_eval.engine.sorting.rank_sums import joined
from spark_eval.engine.sorting.sorted_input import SortedInput, SortedWork
from spark_eval.engine.sorting.sorted_pass import visit_blocks
from spark_eval.spark.arrow import collect_arrow
from spark_eval.spark.fingerprints import changed_table
from spark_eval.spark.progress import begin_pass
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.groups import DATASET
from spark_eval.statistics.sketches import MOST_CATEGORIES, Distribution, Distributions, with_rare_ones_hashed
from spark_eval.statistics.statistics import count_rows

_Found = Iterator[tuple[str, str | None, str, Distribution]]
"""With its dataset, model and column."""


def distributions_of(main: MainPass) -> dict[str, Distributions]:
    """By dataset, of the labelled and the unlabelled rows."""
    if main.with_unlabelled is None:
        return {}
    statistics, columns = main.statistics, main.plan.drift
    models: list[str | None] = [*statistics.models] if statistics.manifest.is_long else [None]
    count = len(statistics.datasets) * len(models) * len(columns)
    if count > MOST_DRIFT_SUMMARIES:
        raise SparkEvalError(
            f"drift would keep {count:,} distributions, one for each period and column; the limit is "
            f"{MOST_DRIFT_SUMMARIES:,} in one call. Evaluate fewer periods at a time with since= and until=."
        )
    found: dict[str, Distributions] = {}
    for summarize, is_number in ((_of_numbers, True), (_of_categories, False)):
        own = [column for column in columns if column.is_number == is_number]
        for dataset, model, name, values in summarize(main.with_unlabelled, own, models) if own else ():
            found.setdefault(dataset, {})[model, name] = values
    order = [column.name for column in columns]
    return {
        dataset: dict(sorted(own.items(), key=lambda item: order.index(item[0][1])))
        for dataset, own in found.items()
    }


def _of_numbers(main: MainPass, columns: Sequence[DriftColumn], models: Sequence[str | None]) -> _Found:
    lists = [(at, model, column) for at, model in enumerate(models) for column in columns]
    source = SortedInput(
        main,
        [
            ScoreList(column.sql, target=None, model=None if model is None else at)
            for at, model, column in lists
        ],
        owners=[],
        weights=[None],
        slicings=[0],
    )
    datasets = main.statistics.groups[DATASET].to_pylist()
    (kept,) = visit_blocks("Sorting numbers for drift", SortedWork(source, quantile_knots))
    for (_, model, column), parts in zip(lists, kept, strict=True):
        knots = joined(list(parts))["knots"]
        knots = knots[np.lexsort((knots[:, 1], knots[:, 0]))]
        for own in np.split(knots, np.flatnonzero(changes(knots[:, 0]))[1:]):
            yield datasets[int(own[0, 0])], model, column.name, _from_knots(*own.T[1:])


def _from_knots(values: Array, rows: Array, at_or_above: Array) -> Distribution:
    in_gap = at_or_above - rows - np.append(at_or_above[1:], 0)
    kept = values != NULL_NUMBER
    total, nulls = int(at_or_above[0]), int(rows[~kept].sum())
    return Distribution(True, total, nulls, values[kept], rows[kept], in_gap[kept])


def _of_categories(main: MainPass, columns: Sequence[DriftColumn], models: Sequence[str | None]) -> _Found:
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
    kept = counts.selectExpr("*", f"{rank} AS place").where(f"place <= {MOST_CATEGORIES + 1}")
    totals = _rows_by_dataset(main, models)
    for (dataset, model, position), own in (
        collect_arrow(kept).to_pandas().sort_values("place").groupby(place)
    ):
        is_null, units = own["col"].isna().to_numpy(), own["units"].to_numpy(float)
        total = totals[models[model]].get(dataset, 0)
        if units.sum() > total or (units.sum() < total and len(own) <= MOST_CATEGORIES):
            raise changed_table()
        texts, listed = own["col"].to_numpy(object)[~is_null], units[~is_null]
        texts = with_rare_ones_hashed(texts, listed, total)
        found = Distribution(False, total, int(units[is_null].sum()), texts, listed, 0 * listed)
        yield dataset, models[model], columns[position].name, found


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
