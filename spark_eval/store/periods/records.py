"""Where a store keeps its periods, and how one becomes a record. docs/tables.md describes the format.

terms/RANDOM/*.parquet                                  the settings that its periods must share
records/YYYY/MM/DD[/HHMM]/SEQUENCE-TIME-RANDOM/*.parquet   one attempt to write a period, as for a run
record_batches/year=YYYY/month=MM/day=DD[/time=HHMM]/write=SEQUENCE-TIME-RANDOM/*.parquet
                                                        the same, if many were written in one job
metrics/period_key=KEY/*.parquet                        that period's rows of the plain table

No folder has more than 32 subfolders for days, since Spark would start a job just to list more.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime, timezone
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from spark_eval.base.calendars import Calendar
from spark_eval.base.classes import ClassSpace
from spark_eval.base.errors import SparkEvalError
from spark_eval.evaluation.schemas import METRICS
from spark_eval.monitoring.state import PeriodState, StoredMetric
from spark_eval.spark.table_schema import TableSchema
from spark_eval.statistics.manifest import ClassRules, Manifest, SliceColumn
from spark_eval.statistics.measures import Measure, Term, Weight
from spark_eval.statistics.sketches import Distribution, Distributions, RankSummary, RowSketch
from spark_eval.statistics.statistics import ModelSettings, ModelStatistics, Statistics
from spark_eval.store.files import SparkFiles
from spark_eval.store.layout import RECORDS, Attempt, attempts_among
from spark_eval.store.migrations import upgrade_period
from spark_eval.workers.packed_tables import pack_in_pieces, split_into_blocks, unpack
from spark_eval.workers.records import Record, as_plain, known_fields

SETTINGS, PLAIN_TABLE, BATCHES = "terms", "metrics", "record_batches"
_PERIOD_KEY = r"[0-9]{4}/[0-9]{2}/[0-9]{2}(?:/[0-9]{4})?"
_BATCH_KEY = BATCHES + r"/year=[0-9]{4}/month=[0-9]{2}/day=[0-9]{2}(?:/time=[0-9]{4})?"
_LEVELS, _BATCH_LEAD = ("year", "month", "day", "time"), "write="
OWN_FILE = re.compile(
    rf"/({RECORDS}/{_PERIOD_KEY}/|{BATCHES}/year="
    rf"|{SETTINGS}/[0-9a-f]{{16}}/|{PLAIN_TABLE}/period_key=p-[0-9-]+/)"
)
_MAX_MONTHS_NAMED = 30
FEW_PERIODS = 6  # Up to this many are as quick to list and write one by one, in threads.


def period_key(calendar: Calendar, number: int) -> str:
    """A period's folder, such as 2024/06/01. Hours are in UTC, where no hour occurs twice."""
    start = calendar.start(number)
    if calendar.every == "hour":
        return f"{start.date().isoformat().replace('-', '/')}/{start:%H%M}"
    return calendar.name(number).replace("-", "/")


def number_of(calendar: Calendar, key: str) -> int:
    year, month, day, *clock = map(int, key.split("/"))
    if clock:
        return calendar.number_at(datetime(year, month, day, *divmod(clock[0], 100), tzinfo=timezone.utc))
    return calendar.number_at(calendar.instant(datetime(year, month, day)))


def months_between(calendar: Calendar, first: int | None, after: int | None) -> list[str]:
    """For `listed_attempts`: parts of the store that hold these periods, and few others."""
    if first is None or after is None:
        return [""]
    ends = [list(map(int, period_key(calendar, number).split("/")[:2])) for number in (first, after - 1)]
    start, last = (year * 12 + month - 1 for year, month in ends)
    return [f"{count // 12:04}/{count % 12 + 1:02}" for count in range(start, last + 1)]


def _batch_folder(key: str) -> str:
    return "/".join([BATCHES, *map("=".join, zip(_LEVELS, filter(None, key.split("/")), strict=False))])


def batch_prefix(key: str) -> str:
    """Spark writes to many folders in one job only if their names have the form name=value."""
    return f"{_batch_folder(key)}/{_BATCH_LEAD}"


def period_table_folder(key: str) -> str:
    """The name starts with a letter, so that Spark does not infer another type for it."""
    return f"{PLAIN_TABLE}/period_key=p-{key.replace('/', '-')}"


def listed_attempts(files: SparkFiles, parts: Sequence[str] = ("",)) -> list[Attempt]:
    """The records in these parts of a store, oldest first. A part is a key, a month, or "" for all."""

    def below(part: str) -> list[Attempt]:
        is_large = part.count("/") < 2
        # Batches first: a record there goes only once the one that replaces it can be listed.
        batched = attempts_among(files.below(_batch_folder(part), is_large), _BATCH_KEY, _BATCH_LEAD)
        keys = ["/".join(re.findall("[0-9]+", attempt.key)) for attempt in batched]
        return [
            *(
                own._replace(key=key, prefix=batch_prefix(key))
                for own, key in zip(batched, keys, strict=True)
            ),
            *attempts_among(files.below(f"{RECORDS}/{part}".removesuffix("/"), is_large), _PERIOD_KEY),
        ]

    return sorted(chain(*files.each(below, parts if len(parts) <= _MAX_MONTHS_NAMED else [""])))


def attempts_by_key(files: SparkFiles, keys: Collection[str]) -> dict[str, list[Attempt]]:
    parts = keys if len(keys) <= FEW_PERIODS else {key[: len("YYYY/MM")] for key in keys}
    by_key: dict[str, list[Attempt]] = {key: [] for key in keys}
    for attempt in listed_attempts(files, sorted(parts)):
        by_key.get(attempt.key, []).append(attempt)
    return by_key


# Raise this only for a change that older readers would misread. They ignore new tables, columns and fields.
PERIOD_FORMAT = 3
# The table `metrics` of a record, which is also published.
BY_PERIOD = TableSchema(
    {"period": "text", "start": "time", "end": "time", "provisional": "flag"}
    | {"period_rows": "count", "labelled_share": "number"}
    | {name: kind for name, kind in METRICS.kinds.items() if name != "dataset"}
)

_OF_MODEL = ("cells", "unlabelled", "ranks", "curves", "gains")
Plain = dict[str, Any]


def require_known_format(plain: Plain, subject: str) -> None:
    if plain["format_version"] > PERIOD_FORMAT:
        raise SparkEvalError(
            f"{subject} has period format {plain['format_version']}, and this installation reads up to "
            f"format {PERIOD_FORMAT}. Upgrade spark-eval."
        )


def period_to_record(name: str, state: PeriodState, published: pa.Table) -> Record:
    tables: dict[str, pa.Table | None] = {PLAIN_TABLE: published}
    plain = {
        "format_version": PERIOD_FORMAT,
        "days": state.days,
        "as_of": state.as_of.isoformat(),
        "final_before": state.final_before.isoformat(),
        "provisional": state.provisional,
        "terms": state.shared_settings,
        "own_metrics": list(map(as_plain, state.own_metrics)),
        "sketch": as_plain(state.sketch),
        "model_keywords": state.model_keywords,
        "derived_slices": state.derived_slices,
        "statistics": state.statistics and _statistics_as_plain(state.statistics, tables),
        "distributions": _distributions_as_plain(state.distributions, tables),
    }
    packed = {
        table: pack_in_pieces(split_into_blocks(arrow_table))
        for table, arrow_table in tables.items()
        if arrow_table is not None
    }
    return Record.of(name, datetime.now(timezone.utc), {"period": plain}, packed)


def period_from_record(record: Record, number: int) -> PeriodState:
    plain = upgrade_period(record.results["period"])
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
        tuple(_from_plain(StoredMetric, metric) for metric in plain["own_metrics"]),
        plain["sketch"] and RowSketch(**plain["sketch"] | {"key": tuple(plain["sketch"]["key"])}),
        plain["model_keywords"],
        tuple(plain["derived_slices"]),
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
        "manifest": _manifest_as_plain(statistics.manifest),
        "models": models,
        "dropped": statistics.dropped,
        "predicted_classes": statistics.predicted_classes,
    }


def _statistics_from(plain: Plain, record: Record) -> Statistics:
    models = {}
    for position, entry in enumerate(plain["models"]):
        knots, bins = (table_of(record, f"{table}_{position}") for table in ("knots", "bins"))
        models[entry["name"]] = ModelStatistics(
            _from_plain(ModelSettings, entry["settings"]),
            tuple(map(_measure_from, entry["measures"])),
            **{table: table_of(record, f"{table}_{position}") for table in _OF_MODEL},
            summary=None if knots is None else RankSummary(tuple(entry["summary_classes"]), knots, bins),
        )
    manifest, groups = _manifest_from(plain["manifest"]), table_of(record, "groups")
    return Statistics(manifest, groups, models, plain["dropped"], tuple(plain["predicted_classes"]))


def _distributions_as_plain(distributions: Distributions, tables: dict[str, pa.Table | None]) -> list[Plain]:
    plain = []
    for position, ((model, column), distribution) in enumerate(distributions.items()):
        values = pa.array(distribution.values, pa.float64() if distribution.is_number else pa.string())
        counts = {
            "rows": distribution.rows.astype(np.int64),
            "rows_in_gap": distribution.rows_in_gap.astype(np.int64),
        }
        tables[f"distribution_{position}"] = pa.table({"value": values, **counts})
        plain.append(
            {"model": model, "column": column, "total": distribution.total, "nulls": distribution.nulls}
        )
    return plain


def _distributions_from(plain: list[Plain], record: Record) -> Distributions:
    distributions = {}
    for position, entry in enumerate(plain):
        table = table_of(record, f"distribution_{position}")
        assert table is not None, "the record was found whole"
        columns = (table[name].to_numpy() for name in ("value", "rows", "rows_in_gap"))
        is_number = pa.types.is_floating(table["value"].type)
        distributions[entry["model"], entry["column"]] = Distribution(
            is_number, entry["total"], entry["nulls"], *columns
        )
    return distributions


def _manifest_as_plain(manifest: Manifest) -> Plain:
    scales = [[as_plain(weight), scale] for weight, scale in manifest.scales_of_squares.items()]
    return as_plain(replace(manifest, scales_of_squares={})) | {"scales_of_squares": scales}


def _manifest_from(plain: Plain) -> Manifest:
    rules = plain["classes"]
    return _from_plain(
        Manifest,
        plain,
        metrics={name: _weight(weight) for name, weight in plain["metrics"].items()},
        slicings=tuple(
            tuple(_from_plain(SliceColumn, column) for column in slicing) for slicing in plain["slicings"]
        ),
        weight=_weight(plain["weight"]),
        classes=_from_plain(ClassRules, rules, space=_from_plain(ClassSpace, rules["space"])),
        scales_of_squares={_weight(weight): scale for weight, scale in plain["scales_of_squares"]},
    )


def _measure_from(plain: Plain) -> Measure:
    return _from_plain(Measure, plain, term=_from_plain(Term, plain["term"]), weight=_weight(plain["weight"]))


def _from_plain(kind: Any, plain: Plain, **inner: Any) -> Any:
    """Rebuild a dataclass, with its lists as tuples. `inner` has the fields that are not plain data."""
    arguments = known_fields(kind, plain)
    return kind(
        **{name: tuple(value) if isinstance(value, list) else value for name, value in arguments.items()}
        | inner
    )


def _weight(plain: Plain | None) -> Any:
    return plain and _from_plain(Weight, plain, times=_weight(plain["times"]))
