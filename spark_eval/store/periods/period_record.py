"""A period on its way into a record, and back. docs/tables.md describes the format."""

from __future__ import annotations

from datetime import datetime, timezone

import numpy as np
import pandas as pd
import pyarrow as pa

from spark_eval.core.errors import SparkEvalError
from spark_eval.core.packed_tables import bounded, pack_in_pieces, unpack
from spark_eval.core.table_layout import TableLayout
from spark_eval.evaluation.tables import METRICS
from spark_eval.monitoring.state import OwnMetric, PeriodState
from spark_eval.statistics.data import ModelSettings, ModelStatistics, Statistics
from spark_eval.statistics.distributions import Distribution, Distributions
from spark_eval.statistics.row_sketches import RowSketch
from spark_eval.statistics.summaries import RankSummary
from spark_eval.store.periods.manifests import (
    Plain,
    as_plain,
    manifest_as_plain,
    manifest_from,
    measure_from,
    rebuilt,
)
from spark_eval.store.record import Record

# Raise it only for a change that older readers would misread. They ignore new tables, columns and fields.
PERIOD_FORMAT = 2
# The table `metrics` of a record, which is also published.
BY_PERIOD = TableLayout(
    {"period": "text", "start": "time", "end": "time", "provisional": "flag"}
    | {"period_rows": "count", "labelled_share": "number"}
    | {name: kind for name, kind in METRICS.kinds.items() if name != "dataset"}
)
PUBLISHED = "metrics"
_OF_MODEL = ("cells", "unlabelled", "ranks", "curves", "gains")


def require_known_format(plain: Plain, subject: str) -> None:
    if plain["format_version"] > PERIOD_FORMAT:
        raise SparkEvalError(
            f"{subject} has period format {plain['format_version']}, and this installation reads up to "
            f"format {PERIOD_FORMAT}. Upgrade spark-eval."
        )


def to_record(name: str, state: PeriodState, published: pd.DataFrame) -> Record:
    tables: dict[str, pa.Table | None] = {PUBLISHED: BY_PERIOD.to_arrow(published)}
    plain = {
        "format_version": PERIOD_FORMAT,
        "days": state.days,
        "as_of": state.as_of.isoformat(),
        "final_before": state.final_before.isoformat(),
        "provisional": state.provisional,
        "terms": state.terms,
        "own_metrics": list(map(as_plain, state.own_metrics)),
        "sketch": as_plain(state.sketch),
        "model_keywords": state.model_keywords,
        "derived_slices": state.derived_slices,
        "statistics": state.statistics and _statistics_as_plain(state.statistics, tables),
        "distributions": _distributions_as_plain(state.distributions, tables),
    }
    packed = {table: pack_in_pieces(bounded(own)) for table, own in tables.items() if own is not None}
    return Record.of(name, datetime.now(timezone.utc), {"period": plain}, packed)


def to_state(record: Record, number: int) -> PeriodState:
    plain = record.results["period"]
    require_known_format(plain, f"The period {record.run_id}")
    return PeriodState(
        number,
        plain["days"],
        datetime.fromisoformat(plain["as_of"]),
        datetime.fromisoformat(plain["final_before"]),
        plain["provisional"],
        plain["terms"],
        plain["statistics"] and _statistics_from(plain["statistics"], record),
        _distributions_from(plain["distributions"], record),
        tuple(rebuilt(OwnMetric, own) for own in plain["own_metrics"]),
        # Format 1 has none of these.
        plain.get("sketch") and RowSketch(**plain["sketch"] | {"key": tuple(plain["sketch"]["key"])}),
        plain.get("model_keywords"),
        tuple(plain.get("derived_slices", ())),
    )


def table_of(record: Record, name: str) -> pa.Table | None:
    return pa.concat_tables(map(unpack, record.packed(name))) if record.has(name) else None


def _statistics_as_plain(statistics: Statistics, tables: dict[str, pa.Table | None]) -> Plain:
    tables["groups"], models = statistics.groups, []
    for position, (name, model) in enumerate(statistics.models.items()):
        tables |= {f"{table}_{position}": getattr(model, table) for table in _OF_MODEL}
        if model.summary is not None:
            tables |= {f"knots_{position}": model.summary.knots, f"bins_{position}": model.summary.bins}
        models.append(
            {
                "name": name,
                "settings": as_plain(model.settings),
                "measures": list(map(as_plain, model.measures)),
            }
            | {"summary_classes": model.summary and model.summary.classes}
        )
    return {
        "manifest": manifest_as_plain(statistics.manifest),
        "models": models,
        "dropped": statistics.dropped,
        "predicted_classes": statistics.predicted_classes,
    }


def _statistics_from(plain: Plain, record: Record) -> Statistics:
    models = {}
    for position, own in enumerate(plain["models"]):
        knots, bins = (table_of(record, f"{table}_{position}") for table in ("knots", "bins"))
        models[own["name"]] = ModelStatistics(
            rebuilt(ModelSettings, own["settings"]),
            tuple(map(measure_from, own["measures"])),
            **{table: table_of(record, f"{table}_{position}") for table in _OF_MODEL},
            summary=None if knots is None else RankSummary(tuple(own["summary_classes"]), knots, bins),
        )
    manifest, groups = manifest_from(plain["manifest"]), table_of(record, "groups")
    return Statistics(manifest, groups, models, plain["dropped"], tuple(plain["predicted_classes"]))


def _distributions_as_plain(distributions: Distributions, tables: dict[str, pa.Table | None]) -> list[Plain]:
    plain = []
    for position, ((model, column), own) in enumerate(distributions.items()):
        values = pa.array(own.values, pa.float64() if own.is_number else pa.string())
        counts = {"rows": own.rows.astype(np.int64), "rows_in_gap": own.rows_in_gap.astype(np.int64)}
        tables[f"distribution_{position}"] = pa.table({"value": values, **counts})
        plain.append({"model": model, "column": column, "total": own.total, "nulls": own.nulls})
    return plain


def _distributions_from(plain: list[Plain], record: Record) -> Distributions:
    found = {}
    for position, own in enumerate(plain):
        table = table_of(record, f"distribution_{position}")
        assert table is not None, "the record was found whole"
        columns = (table[name].to_numpy() for name in ("value", "rows", "rows_in_gap"))
        is_number = pa.types.is_floating(table["value"].type)
        found[own["model"], own["column"]] = Distribution(is_number, own["total"], own["nulls"], *columns)
    return found
