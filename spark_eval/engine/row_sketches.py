"""Computes each period's `RowSketch`, which tells later whether a new write would lose rows."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from spark_eval.columns.source import SourceColumns
from spark_eval.engine.aggregates import COUNT
from spark_eval.engine.period_columns import IS_IMPUTED, PeriodSpec
from spark_eval.engine.scan import Scan
from spark_eval.spark.hashing import CHECKSUM_BITS
from spark_eval.statistics.arrays import Array, positions_in
from spark_eval.statistics.groups import BUCKET, DATASET
from spark_eval.statistics.manifest import Manifest
from spark_eval.statistics.sketches import FIRST_HASH, NO_HASH, RowSketch

_HASHES_OF_A_BUCKET, _HASHES_WITHOUT_BUCKETS = 2, 12


def derive_sketched_columns(source: SourceColumns, spec: PeriodSpec) -> None:
    if spec.keys:  # As text, so that a key read from CSV equals the same one read from Parquet.
        texts = [f"CAST({source.take(name, 'key').group_sql()} AS STRING)" for name in spec.keys]
        source.derive(f"xxhash64({', '.join(texts)})", "key_hash")
    if spec.missing_label is not None:
        source.derive(source.take(IS_IMPUTED, "missing_label").sql, "is_imputed")


def sketch_aggregates(manifest: Manifest, spec: PeriodSpec) -> tuple[list[str], list[str]]:
    """The aggregates for all rows, and for those whose label is not imputed.

    Stored sketches depend on these hashes, so they must never change.
    """

    def aggregates(count: str, key: str) -> list[str]:
        hashes = _HASHES_OF_A_BUCKET if manifest.buckets > 1 else _HASHES_WITHOUT_BUCKETS
        # Each odd factor of 31 bits gives another order of 32-bit numbers, and cannot overflow.
        factors = [2 * pow(69_069, index + 2, 2**30) + 1 for index in range(hashes)]
        least = [f"min(({key} & {NO_HASH - 1}L) * {factor}L & {NO_HASH - 1}L)" for factor in factors]
        return [count, f"sum({key} & {2**CHECKSUM_BITS - 1})", *least] if manifest.key else [count]

    of_rows = aggregates(COUNT, "key_hash")
    if spec.missing_label is None:
        return of_rows, of_rows
    return of_rows, aggregates("count_if(NOT is_imputed)", "IF(is_imputed, NULL, key_hash)")


def sketches_in(scan: Scan, source: SourceColumns, spec: PeriodSpec) -> dict[str, RowSketch]:
    """Each dataset's sketch, from a scan that holds the valid and the unlabelled rows."""
    once, manifest = scan.each_row_once(), scan.rows.manifest
    datasets, buckets = once.table[DATASET].unique().to_pylist(), manifest.buckets if manifest.key else 1
    slots = positions_in(once.table[DATASET], datasets) * buckets + once.key(BUCKET) % buckets

    def tables(aggregates: list[str], kept: Array) -> Array:
        table = np.zeros((len(datasets) * buckets, len(aggregates)), dtype=np.int64)
        table[:, FIRST_HASH:] = NO_HASH
        for index, sql in enumerate(aggregates):
            combine, nothing = (np.add, 0) if index < FIRST_HASH else (np.minimum, NO_HASH)
            values = once.result(sql).cast(pa.int64()).fill_null(nothing).to_numpy()
            combine.at(table[:, index], slots[kept], values[kept])
        return table.reshape(len(datasets), buckets, -1)

    of_rows, of_labelled = sketch_aggregates(manifest, spec)
    rows, labelled = (
        tables(of_rows, np.ones(len(slots), dtype=bool)),
        tables(of_labelled, once.key("failed_check") == 0),
    )
    key = tuple(name.lower() for name in manifest.key)
    spellings = [source.take(name, "key").spelling for name in spec.clusters or spec.keys]
    bucketing = f"{buckets} by {', '.join(spellings)}"
    return {
        dataset: RowSketch(key, bucketing, rows[index].tolist(), labelled[index].tolist())
        for index, dataset in enumerate(datasets)
    }
