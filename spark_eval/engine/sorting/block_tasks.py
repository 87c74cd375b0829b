"""In Python workers: the steps of a sorted pass after packing. Each takes and gives a table of blobs."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from spark_eval.engine.sorting.blocks import RangeRows, ScoreBlock, offsets_of
from spark_eval.engine.sorting.packing import FINGERPRINT_LIST, Arrays, Packing, from_bytes, to_bytes

Visit = Callable[[ScoreBlock], Mapping[int, Arrays]]
"""What is kept of a block, in numbered parts."""
Merge = Callable[[list[Arrays]], Arrays]
"""Joins one list's parts of the same number."""


@dataclass(frozen=True)
class BlockTasks:
    """Lists are numbered through all packings. Fingerprints pass through every step."""

    packings: Sequence[Packing]
    visits: Sequence[Visit]
    merges: Sequence[Merge | None]

    def summed(self, pieces: pd.DataFrame) -> pd.DataFrame:
        number, part = _place(pieces)
        if number == FINGERPRINT_LIST:
            return pieces
        rows = RangeRows(self.packings[self._home(number)[0]], _unpacked(pieces))
        return _packed(number, [(part, {"sums": rows.summed()})])

    def offsets(self, sums: pd.DataFrame) -> pd.DataFrame:
        number, _ = _place(sums)
        if number == FINGERPRINT_LIST:
            return sums.assign(part=1)
        work, own = self._home(number)
        by_range = zip(sums["part"].tolist(), (one["sums"] for one in _unpacked(sums)), strict=True)
        return _packed(number, offsets_of(by_range, len(self.packings[work].score_lists[own].cuts) + 1))

    def visited(self, pieces: pd.DataFrame, offsets: pd.DataFrame | None = None) -> pd.DataFrame:
        either = pieces if len(pieces) or offsets is None else offsets
        number, part = _place(either)
        if number == FINGERPRINT_LIST:
            return either
        work, own = self._home(number)
        told = _unpacked(offsets)[0] if offsets is not None and len(offsets) else None
        kept = self.visits[work](ScoreBlock(self.packings[work], own, part, _unpacked(pieces), told))
        return _packed(number, kept.items(), is_for_driver=self.merges[work] is None)

    def merged(self, parts: pd.DataFrame) -> pd.DataFrame:
        number, part = _place(parts)
        merge = None if number == FINGERPRINT_LIST else self.merges[self._home(number)[0]]
        if merge is None:
            return parts
        return _packed(number, [(part, merge(_unpacked(parts)))], is_for_driver=True)

    def _home(self, number: int) -> tuple[int, int]:
        """A list's packing, and its position there."""
        for work, packing in enumerate(self.packings):
            if number < len(packing.score_lists):
                return work, number
            number -= len(packing.score_lists)
        raise IndexError(number)


def _place(blobs: pd.DataFrame) -> tuple[int, int]:
    return int(blobs["list"].iloc[0]), int(blobs["part"].iloc[0])


def _unpacked(blobs: pd.DataFrame) -> list[Arrays]:
    return [from_bytes(blob) for blob in blobs["blob"].tolist()]


def _packed(number: int, parts: Iterable[tuple[int, Arrays]], is_for_driver: bool = False) -> pd.DataFrame:
    """What goes to the driver is compressed, since of small slices it is mostly zeros."""
    blobs = ((part, to_bytes(arrays)) for part, arrays in parts)
    rows = [(number, part, zlib.compress(blob, 1) if is_for_driver else blob) for part, blob in blobs]
    return pd.DataFrame(rows, columns=["list", "part", "blob"])
