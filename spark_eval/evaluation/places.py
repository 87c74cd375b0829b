"""The columns that say where a row of a table belongs."""

from __future__ import annotations

from dataclasses import dataclass

from spark_eval.core.values import object_array
from spark_eval.evaluation.slices import slice_name
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.data import Statistics
from spark_eval.statistics.groups import Groups

Columns = dict[str, Array]


@dataclass(frozen=True)
class Places:
    models: Array  # names, by model
    of_groups: Columns

    @classmethod
    def of(cls, statistics: Statistics, groups: Groups) -> Places:
        columns = object_array(statistics.manifest.slicing_names)[groups.slicing]
        of_groups = {
            "dataset": object_array(groups.datasets)[groups.dataset],
            "slice": object_array(list(map(slice_name, columns, groups.values))),
            "slice_columns": columns,
            "slice_values": groups.values,
        }
        return cls(object_array(list(statistics.models)), of_groups)

    def at(self, models: Array, groups: Array) -> Columns:
        """For rows of these models and groups, both given by position."""
        return {"model": self.models[models]} | {
            name: values[groups] for name, values in self.of_groups.items()
        }
