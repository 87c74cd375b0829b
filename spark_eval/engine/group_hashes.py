"""How a later pass finds each row's group: by a hash of its dataset and slice values."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from spark_eval.base.errors import SparkEvalError
from spark_eval.engine.scan import Scan
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.groups import SLICING, Grouping
from spark_eval.workers.packing import GroupLookup
from spark_eval.workers.row_encoding import DOUBLE_BITS, to_bytes


class GroupHashes(NamedTuple):
    """The values of a hash that tells some groups apart, and the group that each stands for."""

    sql: str | None  # None if there is no column to hash
    hashes: Array
    groups: Array

    @classmethod
    def of(cls, sql: str | None, hashes_of_cells: Array, groups_of_cells: Array) -> GroupHashes:
        hashes, first, index = np.unique(hashes_of_cells, return_index=True, return_inverse=True)
        if (groups_of_cells[first][index] != groups_of_cells).any():
            raise _hash_collision()
        return cls(sql, hashes, groups_of_cells[first])

    def lookup(self, bits_by_sql: dict[str, int]) -> GroupLookup:
        """How workers find a row's group: by as few bits of its hash as tell the groups apart.

        Adds that column to `bits_by_sql`.
        """
        if len(self.groups) == 1:
            return GroupLookup(None, to_bytes({"groups": self.groups}))
        for bits in range(len(self.groups).bit_length(), DOUBLE_BITS + 1):
            codes = self.hashes % (2**bits - 1)
            if len(np.unique(codes)) == len(codes):
                column = f"pmod({self.sql}, {2**bits - 1}L)"
                bits_by_sql[column] = bits
                return GroupLookup(column, to_bytes({"codes": codes, "groups": self.groups}))
        raise _hash_collision()


def _hash_collision() -> SparkEvalError:
    return SparkEvalError("Two slices have the same hash. Change the order or type of their columns.")


def group_hashes(scan: Scan, grouping: Grouping) -> list[GroupHashes]:
    """One for each slicing."""
    slicing_of_row = grouping.table[SLICING].to_numpy()[grouping.groups]
    by_slicing = []
    for slicing in range(len(scan.grouping_set_of_slicing)):
        in_slicing = slicing_of_row == slicing
        groups, of_rows = grouping.groups[in_slicing], scan.key(f"hash_{slicing}")[grouping.rows[in_slicing]]
        by_slicing.append(GroupHashes.of(scan.rows.group_hash(slicing), of_rows, groups))
    return by_slicing
