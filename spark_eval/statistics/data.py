"""`Statistics`: all that is kept of the rows. It is plain data, and needs no Spark session."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from spark_eval.base.classes import Class
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.groups import DATASET, SLICING
from spark_eval.statistics.manifest import Manifest
from spark_eval.statistics.measures import Measure
from spark_eval.statistics.summaries import RankSummary


@dataclass(frozen=True)
class ModelSettings:
    """How one model's columns were read."""

    has_scores: bool = False
    decides: bool = True  # whether it makes predictions, which a classifier with no threshold does not
    threshold: float | None = None
    classes: tuple[Class, ...] = ()  # of its scores' entries, if the user or the metadata names them
    logits: bool = False
    cuts_at_a_half: bool = False  # by default, for its scores are taken for probabilities


@dataclass(frozen=True, eq=False)
class ModelStatistics:
    """`ranks`, `curves` and `gains` come from later passes, if any. Their modules give their columns."""

    settings: ModelSettings
    measures: tuple[Measure, ...]
    cells: pa.Table  # GROUP, BUCKET, the task's cell keys, and each measure's columns
    ranks: pa.Table | None = None
    curves: pa.Table | None = None
    gains: pa.Table | None = None
    unlabelled: pa.Table | None = None  # by period: as `cells`, of the rows whose label is null
    summary: RankSummary | None = None
    days: tuple[float, ...] | None = None  # of each dataset, if the model was there for only some of them


@dataclass(frozen=True, eq=False)
class Statistics:
    manifest: Manifest
    groups: pa.Table  # as `Grouping.table`; the models' tables refer to its rows by number
    models: dict[str, ModelStatistics]  # by name, in the order of the tables
    dropped: dict[str, int] = field(default_factory=dict)  # rows left out, by cause
    predicted_classes: tuple[Class, ...] = ()  # those seen in predictions that are no cell key

    @property
    def overall(self) -> Array:
        """The overall group of each dataset."""
        return np.flatnonzero(self.groups[SLICING].to_numpy() == 0)

    @property
    def datasets(self) -> list[str]:
        return list(self.groups[DATASET].unique().to_pylist())
