"""What `Evaluation.show` prints: the metrics by model, against the baseline, by class and by slice."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from spark_eval.base.errors import counted
from spark_eval.base.stages import dataset_to_show, stage_order
from spark_eval.base.wording import dropped_rows, join_and, join_words, text_if
from spark_eval.evaluation.slices import is_overall
from spark_eval.evaluation.tables import EvaluationTables
from spark_eval.evaluation.views.page import notes_on_values
from spark_eval.evaluation.views.slices import in_natural_order
from spark_eval.evaluation.views.view import MAX_DATASETS_SHOWN, MAX_MODELS_SHOWN
from spark_eval.metrics.registry import NEITHER, goodness
from spark_eval.tasks.task import task_named
from spark_eval.views.blocks import (
    Block,
    Notes,
    Paragraph,
    Table,
    estimate_column,
    name_column,
    not_shown,
    number_column,
)
from spark_eval.views.numbers import format_counts, format_numbers, with_intervals

_MAX_CLASS_ROWS = 30
_MAX_SLICES = 12
_MAX_MODEL_COLUMNS = 8


def overview_blocks(result: EvaluationTables) -> list[Block]:
    settings = result.settings
    datasets = sorted(settings.datasets, key=stage_order)[:MAX_DATASETS_SHOWN]
    rows = overall_in_order(result.frames["metrics"], datasets, settings.models[:MAX_MODELS_SHOWN])
    shown = dataset_to_show(datasets)
    more = join_words(
        not_shown(len(settings.models) - MAX_MODELS_SHOWN, "model"),
        not_shown(len(settings.datasets) - MAX_DATASETS_SHOWN, "dataset"),
    )
    heading = overview_heading(result, rows)
    tables = [
        _by_model(rows[rows["class"].isna()], heading, more) or Paragraph(heading),
        _against_baseline(result, datasets),
        _by_class(rows[rows["class"].notna() & (rows["dataset"] == shown)], result, shown),
        _by_slice(result, shown),
    ]
    return [*filter(None, tables), overview_notes(result, rows)]


def overall_in_order(rows: pd.DataFrame, datasets: Sequence[str], models: Sequence[str]) -> pd.DataFrame:
    """The rows of the overall slice, in the order of these datasets and models."""
    rows = rows[is_overall(rows) & rows["dataset"].isin(datasets) & rows["model"].isin(models)]
    order = {"dataset": list(datasets), "model": list(models)}
    return rows.sort_values(
        ["dataset", "model"], key=lambda column: column.map(order[column.name].index), kind="stable"
    )


def overview_heading(result: EvaluationTables, rows: pd.DataFrame) -> str:
    settings, basis = result.settings, result.settings.basis(result.settings.directions)
    sizes = rows.groupby("dataset", sort=False)["rows"].max()
    named, unit = settings.dataset_column is not None, task_named(settings.task).unit
    parts = [
        f"{name} ({counted(size, *unit)})" if named else counted(size, *unit) for name, size in sizes.items()
    ]
    return (
        f"{counted(len(settings.models), 'model')} on {join_and(parts)}{with_intervals(settings.confidence)}"
        f"{text_if(basis, f', {basis}')}"
    )


def overview_notes(result: EvaluationTables, rows: pd.DataFrame) -> Notes:
    """Dropped rows, why a shown value is null or its interval unsound, and the result's own notes."""
    is_unsound = result._flag("heavy_tails", rows) | result._flag("few_clusters", rows)
    lacks_interval = rows["lower"].isna() & bool(result.settings.cluster)
    noted = rows[rows["value"].isna() | is_unsound | lacks_interval]
    dropped = dropped_rows(result.dropped, task_named(result.settings.task).unit[1])
    return Notes([*dropped, *notes_on_values(noted), *result.notes])


def _by_model(
    rows: pd.DataFrame, title: str, caption: str = "", value: str = "value", within: str = "dataset"
) -> Table | None:
    """A row per model, and per dataset or class if there are several, and a column per metric."""
    if rows.empty:
        return None
    labels = [within, "model"] if rows[within].nunique() > 1 or within == "class" else ["model"]
    keys = rows[labels].drop_duplicates()
    columns = [name_column(name, keys[name]) for name in labels]
    for metric, values in rows.groupby("metric", sort=False):
        aligned = keys.merge(values, how="left", on=labels)
        columns.append(estimate_column(metric, aligned, value, signed=value == "difference"))
    return Table(columns, title, caption, labels=len(labels))


def _against_baseline(result: EvaluationTables, datasets: list[str]) -> Table | None:
    baseline = result.settings.baseline
    others = [model for model in result.settings.models[:MAX_MODELS_SHOWN] if model != baseline]
    if baseline is None or not others:
        return None
    rows = overall_in_order(result.frames["comparison"], datasets, others)
    return _by_model(
        rows[rows["class"].isna()], f"Difference from the baseline, {baseline}", value="difference"
    )


def _by_class(rows: pd.DataFrame, result: EvaluationTables, dataset: str) -> Table | None:
    if rows.empty:
        return None
    classes = list(rows["class"].unique())
    shown = classes[: max(1, _MAX_CLASS_ROWS // rows["model"].nunique())]
    rows = rows[rows["class"].isin(shown)].sort_values(
        "class", key=lambda c: c.map(shown.index), kind="stable"
    )
    rows = rows.assign(**{"class": rows["class"].map(result.settings.shown)})
    more = not_shown(len(classes) - len(shown), "class", "classes")
    return _by_model(rows, f"By class{_on(result, dataset)}", more, within="class")


def _by_slice(result: EvaluationTables, dataset: str) -> Table | None:
    directions, task = result.settings.directions, task_named(result.settings.task)
    metric = next((name for name in task.headline_metrics if name in directions), next(iter(directions)))
    rows = result.rows(metric, dataset=dataset)
    rows = rows[~is_overall(rows) & rows["class"].isna()]
    if rows.empty:
        return None
    # Two slices may share a readable name, so they are told apart by their columns and values.
    rows = rows.assign(place=rows.groupby(["slice_columns", "slice_values"], sort=False).ngroup())
    slices = rows.groupby("place").agg(
        name=("slice", "first"),
        slice_columns=("slice_columns", "first"),
        rows=("rows", "max"),
        mean=("value", "mean"),
    )
    title = f"{metric} by slice{_on(result, dataset)}"
    if len(slices) > _MAX_SLICES:
        which = "lowest" if directions[metric] == NEITHER else "weakest"
        title += f": the {which} {_MAX_SLICES} of {len(slices):,}"
        slices = slices.iloc[
            goodness(slices["mean"].to_numpy(), directions[metric]).argsort(kind="stable")[:_MAX_SLICES]
        ]
        slices = in_natural_order(slices, result.settings)
    models = result.settings.models
    values = rows.pivot(index="place", columns="model", values="value").reindex(
        index=slices.index, columns=models
    )
    columns = [number_column(model, format_numbers(values[model])) for model in models[:_MAX_MODEL_COLUMNS]]
    sizes = number_column(task.unit[1], format_counts(slices["rows"]))
    more = not_shown(len(models) - _MAX_MODEL_COLUMNS, "model")
    return Table([name_column("slice", slices["name"]), sizes, *columns], title, more)


def _on(result: EvaluationTables, dataset: str) -> str:
    return f" on {dataset}" if len(result.settings.datasets) > 1 else ""
