"""The groups that metrics are reported for: each slice of each dataset, and the cells that it is made of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from spark_eval.core.errors import SparkEvalError
from spark_eval.core.limits import FEWER_SLICES, MOST_DATASETS, MOST_SLICES
from spark_eval.core.names import natural_order
from spark_eval.core.values import object_array
from spark_eval.engine.cells import Cells
from spark_eval.engine.rows import Rows

ONLY_DATASET = "all"
_STAGES = ("train", "dev", "val", "valid", "validation", "test", "live")


@dataclass(frozen=True)
class Groups:
    """In order of dataset, slicing and values. `cells[i]` is a part of group `owners[i]`."""

    datasets: list[str]
    dataset: np.ndarray  # each group's place in `datasets`
    slicing: np.ndarray  # its place in the slicings; 0 is overall
    values: np.ndarray  # its tuple of texts
    cells: np.ndarray
    owners: np.ndarray

    def __len__(self) -> int:
        return len(self.dataset)

    @property
    def overall(self) -> np.ndarray:
        """The overall group of each dataset."""
        return np.flatnonzero(self.slicing == 0)


def _stage_order(name: str) -> Any:
    return (_STAGES.index(name.lower()) if name.lower() in _STAGES else len(_STAGES), natural_order(name))


def _number_order(text: str) -> Any:
    return (text == "NaN", 0.0 if text == "NaN" else float(text), text)


def encode(
    column: pa.ChunkedArray, order: Callable[[Any], Any] | None = None
) -> tuple[np.ndarray, list[Any]]:
    """Each entry's place among the sorted distinct values, and those values. Null comes last."""
    import pyarrow.compute as pc

    distinct = sorted(column.unique().drop_null().to_pylist(), key=order) + [None] * bool(column.null_count)
    places = pc.index_in(column, value_set=pa.array(distinct, type=column.type))
    return places.to_numpy().astype(np.int64), distinct


def find_groups(rows: Rows, cells: Cells) -> Groups:
    dataset, datasets = np.zeros(cells.table.num_rows, dtype=np.int64), [ONLY_DATASET]
    if rows.dataset:
        dataset, datasets = encode(cells.table["dataset_text"], _stage_order)
    if len(datasets) > MOST_DATASETS:
        raise SparkEvalError(
            f"Column {rows.dataset!r} (dataset_column) has {len(datasets):,} values; the limit is "
            f"{MOST_DATASETS:,}. It should name parts such as train and test. For finer groups, use slices."
        )
    encoded = {
        column: encode(cells.table[f"{column.sql}_text"], _number_order if column.is_number else None)
        for column in rows.slice_columns
    }
    grain = cells.key("grain")
    members = [np.flatnonzero(grain == home) for home in cells.grain_of_slicing]
    found = [
        _distinct([dataset[own], *(encoded[column][0][own] for column in slicing)])
        for slicing, own in zip(rows.slicings, members, strict=True)
    ]
    sizes = [len(first) for first, _ in found]
    _require_few_slices(rows, sizes)

    examples = [own[first] for own, (first, _) in zip(members, found, strict=True)]
    values: list[tuple[str | None, ...]] = [()] * sizes[0]
    for slicing, example in zip(rows.slicings[1:], examples[1:], strict=True):
        texts = [object_array(encoded[column][1])[encoded[column][0][example]] for column in slicing]
        values += zip(*texts, strict=True)
    starts = np.cumsum([0, *sizes[:-1]])
    owners = np.concatenate([start + local for start, (_, local) in zip(starts, found, strict=True)])
    dataset_of_group = dataset[np.concatenate(examples)]
    order = np.argsort(dataset_of_group, kind="stable")
    return Groups(
        datasets,
        dataset=dataset_of_group[order],
        slicing=np.repeat(np.arange(len(sizes)), sizes)[order],
        values=object_array(values)[order],
        cells=np.concatenate(members),
        owners=np.argsort(order)[owners],
    )


def _distinct(codes: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct combination first stands, in sorted order, and each entry's combination."""
    combined = np.zeros(len(codes[0]), dtype=np.int64)
    for code in codes:
        _, first, combined = np.unique(combined * (code.max() + 1) + code, True, True)
    return first, combined


def _require_few_slices(rows: Rows, sizes: list[int]) -> None:
    if sum(sizes) > MOST_SLICES:
        largest = rows.slicings[int(np.argmax(sizes))]
        raise SparkEvalError(
            f"Slicing by {[column.name for column in largest]} gives {max(sizes):,} slices, and all slicings "
            f"together may give {MOST_SLICES:,}. {FEWER_SLICES}"
        )
