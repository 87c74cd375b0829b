"""The main pass: one aggregate at the finest grain, for all models and slicings at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.core.arrow import collect_arrow
from spark_eval.core.errors import SparkEvalError
from spark_eval.core.limits import FEWER_SLICES, MOST_CELLS, MOST_NUMBERS
from spark_eval.engine.rows import Fields, Rows, SliceColumn, field_names

Grain = frozenset[SliceColumn]
# Past this many cells, crossing slicings costs more than a second scan that keeps them apart.
MOST_CROSSED_CELLS = 500_000


@dataclass(frozen=True)
class Cells:
    """A row per grain, fault, dataset, slice values, label and bucket; and model and prediction, if by model.

    A grain crosses the columns of some slicings. Each grain holds every row of the input once.
    """

    table: pa.Table
    grain_of_slicing: Sequence[int]
    by_model: bool
    fields: Sequence[Fields]
    names: dict[str, str]  # an aggregate's SQL: its column

    def key(self, name: str) -> np.ndarray:
        """A whole-number key; zeros if the pass did not need it."""
        if name not in self.table.column_names:
            return np.zeros(self.table.num_rows, dtype=np.int64)
        return self.table[name].fill_null(0).to_numpy().astype(np.int64, copy=False)

    def column(self, template: str, model: int = 0) -> pa.ChunkedArray:
        return self.table[self.names[template.format_map(self.fields[model])]]

    def values(self, template: str, model: int = 0, null: float = 0.0) -> np.ndarray:
        return self.column(template, model).cast(pa.float64(), safe=False).fill_null(null).to_numpy()

    def where(self, keep: np.ndarray) -> Cells:
        return self if keep.all() else replace(self, table=self.table.filter(pa.array(keep)))

    def each_row_once(self, rows: Rows) -> Cells:
        return self.where((self.key("grain") == 0) & (rows.long | (self.key("model") == 0)))


def aggregate(rows: Rows, templates: Sequence[str], with_hashes: bool) -> Cells:
    """`with_hashes` adds `hash_<slicing>`, by which a later pass finds each row's groups."""
    df, fields, keys = _by_model(rows, templates)
    aggregates = [
        template.format_map(own)
        for template in templates
        for own in fields
        if all(name in own for name in field_names(template))
    ]
    names = {sql: f"measure_{i}" for i, sql in enumerate(dict.fromkeys(aggregates))}
    most = min(MOST_CELLS, MOST_NUMBERS // len(names))
    # Buckets and classes multiply the cells, which leaves less room for crossing.
    crossed = _grains(rows, 2 if rows.buckets > 1 or rows.task == "multiclass" else 3)
    apart = _grains(rows, 0)
    attempts = [(crossed, min(most, MOST_CROSSED_CELLS))] * (crossed != apart) + [(apart, most)]
    for grains, cap in attempts:
        grouped = _grouped(rows, df, grains, keys, names)
        table = collect_arrow(_readable(rows, grouped.limit(cap + 1), with_hashes))
        if table.num_rows <= cap:
            homes = [next(i for i, grain in enumerate(grains) if grain >= set(s)) for s in rows.slicings]
            return Cells(table.combine_chunks(), homes, "model" in keys, fields, names)
    raise _too_many_cells(rows, df, keys, most)


def _by_model(rows: Rows, templates: Sequence[str]) -> tuple[DataFrame, Sequence[Fields], list[str]]:
    """The rows, the models' fields in them, and the keys besides the slices."""
    multiclass = rows.task == "multiclass"
    keys = ["fault", *["dataset"] * bool(rows.dataset), *["bucket"] * (rows.buckets > 1)]
    keys += ["label"] * (rows.task != "regression") + ["predicted"] * multiclass
    if not (rows.long or multiclass):
        return rows.df, rows.fields, keys
    # Each model predicts its own class, so a sparse confusion matrix takes a row per model.
    wanted = [name for template in templates for name in field_names(template)] + ["predicted"] * multiclass
    names = [name for name in dict.fromkeys(wanted) if any(name in own for own in rows.fields)]
    if rows.long:
        added = [f"{rows.of_own_model(name)} AS own_{name}" for name in names]
    else:
        structs = [
            ", ".join([f"'model', {model}", *(f"'own_{name}', {own.get(name, 'NULL')}" for name in names)])
            for model, own in enumerate(rows.fields)
        ]
        added = [f"inline(array({', '.join(f'named_struct({struct})' for struct in structs)}))"]
    df = rows.df.selectExpr("*", *added)
    shared = {name: f"own_{name}" for name in names}
    return df.withColumnRenamed("own_predicted", "predicted"), [shared] * len(rows.fields), [*keys, "model"]


def _grains(rows: Rows, most_columns: int) -> list[Grain]:
    grains: list[Grain] = []
    for slicing in sorted(map(frozenset, rows.slicings), key=len, reverse=True):
        if any(grain >= slicing for grain in grains):
            continue
        roomy = [i for i, grain in enumerate(grains) if len(grain | slicing) <= most_columns]
        if roomy:
            grains[roomy[0]] |= slicing
        else:
            grains.append(slicing)
    return grains


def _grouped(
    rows: Rows, df: DataFrame, grains: list[Grain], keys: list[str], names: dict[str, str]
) -> DataFrame:
    slices = [column.sql for column in rows.slice_columns]
    if len(grains) > 1:
        # A copy of the row per grain, so that the grains' sizes add and never multiply.
        df = df.selectExpr("*", f"explode(array({', '.join(map(str, range(len(grains))))})) AS grain")
        blanked = []
        for column in rows.slice_columns:
            homes = ", ".join(str(i) for i, grain in enumerate(grains) if column in grain)
            blanked.append(f"IF(grain IN ({homes}), {column.sql}, NULL) AS {column.sql}")
        df = df.selectExpr(*(name for name in df.columns if name not in slices), *blanked)
        keys = [*keys, "grain"]
    return df.groupBy(*keys, *slices).agg(*(F.expr(f"{sql} AS {name}") for sql, name in names.items()))


def _readable(rows: Rows, grouped: DataFrame, with_hashes: bool) -> DataFrame:
    named = ["dataset"] * bool(rows.dataset) + [column.sql for column in rows.slice_columns]
    texts = [f"CAST({name} AS STRING) AS {name}_text" for name in named]
    hashes = [f"{rows.group_hash(s) or '0L'} AS hash_{i}" for i, s in enumerate(rows.slicings)]
    return grouped.selectExpr("*", *texts, *hashes * with_hashes).drop(*named)


def _too_many_cells(rows: Rows, df: DataFrame, keys: list[str], most: int) -> SparkEvalError:
    suspects = {f"Slicing by {[c.name for c in s]}": [c.sql for c in s] for s in rows.slicings[1:]}
    named = {"label": "The label", "predicted": "The prediction", "dataset": f"Column {rows.dataset!r}"}
    suspects |= {text: [key] for key, text in named.items() if key in keys}
    counts = [f"approx_count_distinct(struct({', '.join(columns)}), 0.02)" for columns in suspects.values()]
    count, suspect = max(zip(df.selectExpr(*counts).collect()[0], suspects, strict=True))
    fix = (
        FEWER_SLICES
        if suspect.startswith("Slicing")
        else "Check that it is the right column. For a continuous label, use task='regression'."
    )
    buckets = f" Intervals take {rows.buckets} times as many, so leaving out confidence helps too."
    return SparkEvalError(
        f"{suspect} gives about {count:,} different values, and the statistics would have more than "
        f"{most:,} cells. {fix}{buckets * (rows.buckets > 1)}"
    )
