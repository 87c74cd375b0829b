"""Ranking: a model orders items for each query, and the first few should be relevant."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Real

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError, counted
from spark_eval.columns.lists import MAX_MODELS_UNROLLED
from spark_eval.columns.source import Fields
from spark_eval.metrics.ranking import kind_and_k
from spark_eval.metrics.registry import RANKING, MetricDefinition
from spark_eval.spark.columns import has_column, is_number, is_text, name_list
from spark_eval.spec.models import unknown_direction
from spark_eval.spec.spec import DEFAULT_METRICS, Spec
from spark_eval.statistics.measures import ROWS, Measure, Term, Weight
from spark_eval.statistics.rollup import Rollup
from spark_eval.statistics.statistics import Statistics
from spark_eval.tasks.ranking.entries import entries_of
from spark_eval.tasks.ranking.hits import depth_of, hit_fields
from spark_eval.tasks.ranking.lists import ListReader
from spark_eval.tasks.ranking.queries import (
    BY_QUERY,
    IS_LISTED,
    IS_UNSLICED,
    MATCHING,
    PERIODS_OF_QUERY,
    USUAL_COLUMNS,
    by_query,
)
from spark_eval.tasks.ranking.relevance import assume_all_relevant
from spark_eval.tasks.task import ColumnRoles, InputWarning, Task, TaskInputs, Units, register_task

_UNANSWERED = Term("unanswered", "size({predicted}) = 0", "count")
_UNLISTED = Term("unlisted", "NOT {is_listed}", "count")
_UNSLICED = Term("unsliced", "{is_unsliced}", "count")
_TIED = Term("tied", "{has_ties}", "count")
_RANKED = Term("scored_by_rank", "{has_ranks}", "count")
_UNSCORED = Term("unscored", "{has_unscored}", "count")
_WITH_HIT = Term("with_hit", "{has_hit}", "count")
_WITH_MISS = Term("with_miss", "{has_miss}", "count")
_SHORT = Term("short", "{is_short}", "count")
_RECURRING = Term("recurring", "{periods} > 1", "count")
_CURVE_KS = (1, 3, 5, 10, 20, 50, 100)  # of k, for curves
_MAX_CURVES = 3
_USUAL_LENGTH = 20
_MIN_TO_SUSPECT = 100


@register_task
class TopK(Task):
    name = "ranking"
    title = "Ranking"
    keywords = ("scores", "query", "item", "lower_is_better", "padding")
    metric_sets = (RANKING,)
    usual_metrics = tuple(
        f"{kind}_at_10" for kind in ("ndcg", "precision", "recall", "map", "mrr", "hit_rate")
    )
    headline_metrics = ("ndcg_at_10",)
    error_metric = "ndcg_at_10"
    row_losses = ("ndcg_at_10",)
    unit = ("query", "queries")
    has_lists = True
    can_be_fitted = False
    has_truth_by_period = True

    def column_roles(self, spec: Spec) -> ColumnRoles:
        usual = list(USUAL_COLUMNS) if spec.predictions is None and spec.scores is None else []
        lists = [spec.label, spec.predictions, spec.scores, usual]
        return ColumnRoles(
            lists=lists,
            classes=[spec.item],
            ids=[name_list(spec.query, "query") or spec.key],
            optional=[usual, spec.item, spec.label if spec.label == Spec.label else None],
            usual=usual,
            items=[spec.item, lists],
            reads_both=True,
            may_read_all_of_truth=spec.label == Spec.label,
        )

    def from_pandas(self, frame: pd.DataFrame, spec: Spec) -> pd.DataFrame:
        """Dicts become lists of pairs. As structs, they would have a field for every item of every row."""
        frame = frame.copy(deep=False)
        for position in np.flatnonzero([kind == np.dtype(object) for kind in frame.dtypes]).tolist():
            cells = frame.iloc[:, position]
            first = next(iter(cells.dropna()), None)
            if isinstance(first, Mapping) and all(isinstance(value, Real) for value in first.values()):
                frame.isetitem(position, cells.map(_as_pairs))
        return frame

    def to_units(self, df: DataFrame, spec: Spec) -> Units:
        return by_query(df, self._with_curve_metrics(spec) if spec.curves else spec)

    def _with_curve_metrics(self, spec: Spec) -> Spec:
        """Add the metrics at further k that the curves show. As metrics, they have intervals and can be
        merged.
        """
        named = [entry for entry in spec.metric_entries if isinstance(entry, str)]
        names = [
            expanded
            for name in named
            for expanded in (self.usual_metrics if name == DEFAULT_METRICS else [name])
        ]
        asked = [parsed for name in names if (parsed := kind_and_k(name))]
        kinds, depth = list(dict.fromkeys(kind for kind, _ in asked)), max((k for _, k in asked), default=0)
        curve_metrics = [f"{kind}_at_{k}" for kind in kinds[:_MAX_CURVES] for k in _CURVE_KS if k <= depth]
        taken = {*names, *(metric.name for metric in spec.custom_metrics)}
        metrics = [*spec.metric_entries, *(name for name in curve_metrics if name not in taken)]
        return replace(spec, metrics=metrics, curves=False)

    def fields(self, inputs: TaskInputs) -> list[Fields]:
        """`label` holds the relevant items, and `predicted` the model's, best first. See `hits.py`."""
        source, read = inputs.source, inputs.fields_read
        unrolled = _USUAL_LENGTH if len(inputs.models) <= MAX_MODELS_UNROLLED else 0
        reader = ListReader(source, inputs.spec, depth_of(read), unrolled, _common_type(inputs))
        relevant, fields = reader.relevant(inputs.label), []
        assume_all_relevant(source, inputs.label.name)
        hidden = {"is_listed": IS_LISTED, "is_unsliced": IS_UNSLICED, "periods": PERIODS_OF_QUERY}
        shared = {
            field: source.take(name, "query").sql
            for field, name in hidden.items()
            if has_column(source.schema, name)
        }
        for model in inputs.models:
            ranked = reader.ranked(model)
            fields.append(shared | ranked | hit_fields(source, ranked["predicted"], relevant, read))
        return fields

    def measures(self, weights: Sequence[Weight | None]) -> list[Measure]:
        of_lists = (_UNANSWERED, _TIED, _RANKED, _UNSCORED, _WITH_HIT, _WITH_MISS, _SHORT)
        return list(map(Measure, (*of_lists, _UNLISTED, _UNSLICED, _RECURRING)))

    def checked(
        self, statistics: Statistics, inputs: TaskInputs, fields: list[Fields], rows: DataFrame
    ) -> Statistics:
        rollup = Rollup.of(statistics, next(iter(statistics.models))).of_groups(statistics.overall)
        queries = rollup.count(ROWS)
        if queries and rollup.count(_UNLISTED) == queries:
            text = ListReader(inputs.source, inputs.spec).query_text
            ends = (f"min(IF({side}{fields[0]['is_listed']}, {text}, NULL))" for side in ("NOT ", ""))
            theirs, ours = inputs.source.select().selectExpr(*ends).collect()[0]
            raise SparkEvalError(
                f"The two tables have no query in common. truth has {queries:,} with a relevant item, such "
                f"as {theirs}, and the predictions have "
                + (f"others, such as {ours}." if ours else "no rows.")
                + " Check that both hold the same kind of id, and not an indexer's numbers."
            )
        for model in inputs.models:
            rollup = Rollup.of(statistics, model.name).of_groups(statistics.overall).with_unlabelled()
            if 2 * rollup.count(_RANKED) > rollup.count(ROWS) - rollup.count(_UNANSWERED):
                raise unknown_direction(model.score, "counts the items of each query, as a rank does")
        return statistics

    def may_lack_output(self, statistics: Statistics) -> bool:
        firsts = (Rollup.of(statistics, name).of_groups(statistics.overall[:1]) for name in statistics.models)
        return any(
            rollup.count(_UNANSWERED) == rollup.count(ROWS) for rollup in map(Rollup.with_unlabelled, firsts)
        )

    def input_warnings(
        self, statistics: Statistics, rollups: Mapping[str, Rollup], metrics: Sequence[MetricDefinition]
    ) -> list[InputWarning]:
        texts = []
        if recurring := max(rollup.count(_RECURRING) for rollup in rollups.values()):
            texts.append(
                f"{counted(recurring, 'query is', 'queries are')} in another period too, with the same "
                "rows of truth. If each period has its own truth, give truth the time column too."
            )
        if unsliced := max(rollup.count(_UNSLICED) for rollup in rollups.values()):
            texts.append(
                f"{counted(unsliced, 'query is', 'queries are')} in truth alone, which lacks a column of the "
                "slices. Such a query scores 0 in the null slice, so the other slices look too good. Put "
                "that column in truth."
            )
        of_models = [
            InputWarning(text, name)
            for name, rollup in rollups.items()
            for text in _model_warnings(name, rollup)
        ]
        return [*of_models, *map(InputWarning, texts)]

    def remarks(self, statistics: Statistics, rollups: Mapping[str, Rollup]) -> list[str]:
        notes = []
        if statistics.manifest.task_settings.get(MATCHING) == BY_QUERY:
            notes.append(
                "truth lacks the time column, so a query with no list is in no period, and does not score 0. "
                "Give truth that column, or put a floor on rows."
            )
        for name, rollup in rollups.items():
            queries, unanswered, tied = (rollup.count(term) for term in (ROWS, _UNANSWERED, _TIED))
            if 0 < unanswered < queries:
                notes.append(
                    f"Model {name!r} has no list for {unanswered:,} of {queries:,} queries, which score 0."
                )
            if unanswered < queries == rollup.count(_SHORT):
                notes.append(
                    f"Every list of model {name!r} ends before the largest k, so its order cannot change "
                    "precision, recall or hit rate there."
                )
            if unscored := rollup.count(_UNSCORED):
                notes.append(
                    f"Model {name!r} has a NaN or null score in {unscored:,} of {queries:,} queries. Those "
                    "items are not ranked."
                )
            if tied:
                notes.append(
                    f"Model {name!r} has equal scores near the top in {tied:,} of {queries:,} queries. "
                    "Those items go by their ids, the highest first."
                )
        return notes


def _as_pairs(cell: object) -> object:
    if not isinstance(cell, Mapping):
        return cell
    return [(item, float(value) if isinstance(value, Real) else value) for item, value in cell.items()]


def _common_type(inputs: TaskInputs) -> T.DataType | None:
    """The type to cast all item ids to, where Spark would not match them: integers beside decimals, or beside
    the names of a struct's fields.
    """
    columns = filter(None, [inputs.label, *(model.prediction or model.score for model in inputs.models)])
    kinds = [
        entries_of(column.field, column.sql, column.role, inputs.spec.item).item.dataType
        for column in columns
    ]
    if any(map(is_text, kinds)) and any(map(is_number, kinds)):
        return T.StringType()
    scales = [kind.scale for kind in kinds if isinstance(kind, T.DecimalType)]
    return T.DecimalType(38, max(scales)) if scales else None


def _model_warnings(name: str, rollup: Rollup) -> Iterator[str]:
    queries, unanswered = rollup.count(ROWS), rollup.count(_UNANSWERED)
    if queries and unanswered == queries:
        yield f"Model {name!r} has a list for no query, so it scores 0. Check its column, and any join."
    elif queries - unanswered >= _MIN_TO_SUSPECT and not rollup.count(_WITH_HIT):
        yield (
            f"Model {name!r} has no relevant item near the top of any list. Check that the lists and the "
            "truth hold the same kind of id, and not an indexer's numbers."
        )
    elif queries - unanswered >= _MIN_TO_SUSPECT and not rollup.count(_WITH_MISS):
        yield (
            f"Model {name!r} has only relevant items near the top of every list. If it scored just the "
            "items of the test set, the metrics flatter it: let it rank all that it could recommend."
        )
