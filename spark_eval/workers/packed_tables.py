"""Packs a table of any size into Parquet files in memory, called pieces.

Each fits in one row of a Spark task.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

# A block is the part of a table that is held unpacked at a time. It is one row group of a piece.
BLOCK_ROWS = 50_000
BLOCK_BYTES = 8 * 2**20
# A piece is closed once it reaches this size.
PIECE_BYTES = 4 * 2**20


def split_into_blocks(table: pa.Table) -> Iterator[pa.Table]:
    """Halve the table until each part is within the limits of a block. An empty table is one block."""
    if len(table) <= 1 or (len(table) <= BLOCK_ROWS and table.nbytes <= BLOCK_BYTES):
        yield table
    else:
        yield from split_into_blocks(table.slice(0, len(table) // 2))
        yield from split_into_blocks(table.slice(len(table) // 2))


def pack(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd")
    return bytes(sink.getvalue().to_pybytes())


def pack_in_pieces(blocks: Iterable[pa.Table]) -> list[bytes]:
    pieces, remaining = [], iter(blocks)
    for first in remaining:
        sink = pa.BufferOutputStream()
        with pq.ParquetWriter(sink, first.schema, compression="zstd") as writer:
            writer.write_table(first)
            while sink.tell() < PIECE_BYTES and (block := next(remaining, None)) is not None:
                writer.write_table(block)
        pieces.append(bytes(sink.getvalue().to_pybytes()))
    return pieces


def unpack(file: bytes) -> pa.Table:
    return _opened(file).read(use_threads=False)


def unpack_in_blocks(pieces: Iterable[bytes], schema: pa.Schema) -> Iterator[pa.Table]:
    for piece in pieces:
        for batch in _opened(piece).iter_batches(_rows_at_a_time(piece), use_threads=False):
            yield conform_to(pa.Table.from_batches([batch]), schema)


def count_rows(pieces: Iterable[bytes]) -> int:
    return sum(_opened(piece).metadata.num_rows for piece in pieces)


def is_one_block(piece: bytes) -> bool:
    metadata = _opened(piece).metadata
    return bool(metadata.num_row_groups <= 1 and metadata.num_rows <= BLOCK_ROWS)


def conform_to(table: pa.Table | None, schema: pa.Schema) -> pa.Table:
    """The table with exactly the columns of `schema`.

    A column that an older release did not write is null.
    """
    if table is None:
        return schema.empty_table()
    columns = [
        table[field.name].cast(field.type)
        if field.name in table.column_names
        else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def unpack_column(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """For `mapInArrow` over a table whose one column holds pieces."""
    pieces = (piece.as_py() for batch in batches for piece in batch.column(0))
    for block in unpack_in_blocks(pieces, schema):
        yield from block.to_batches()


def _rows_at_a_time(piece: bytes) -> int:
    """The size of the piece's largest row group, but at most BLOCK_ROWS."""
    metadata = _opened(piece).metadata
    sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    return min(max([1, *sizes]), BLOCK_ROWS)


def _opened(file: bytes) -> pq.ParquetFile:
    return pq.ParquetFile(pa.BufferReader(file))
