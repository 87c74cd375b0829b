"""SMOTE, distributed: each task finds neighbours within one random block of one class."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.arguments import whole_number
from spark_eval.base.errors import SparkEvalError, counted, listing
from spark_eval.spark.columns import Names, column, literal
from spark_eval.spark.sessions import ship_worker_code
from spark_eval.splits.features import Features
from spark_eval.splits.lookup import LOOKED_UP, with_lookup
from spark_eval.splits.rebalancing.classes import TrainingClasses
from spark_eval.workers.smote import sample_block

ROW_ID, COPIES = "__se_row", "__se_copies"
_POINT = "__se_point"
# A task makes all of a block's new points at once, so a very rare class is shared among several.
_MAX_NEW_PER_TASK = 200_000


@dataclass(frozen=True)
class Smote:
    features: Features
    neighbors: int
    block_size: int
    salted: int

    @classmethod
    def of(
        cls, schema: T.StructType, features: Names, label: str, neighbors: int, block_size: int, salted: int
    ) -> Smote:
        return cls(
            Features.of(schema, features, label, "SMOTE"),
            whole_number("neighbors", neighbors, 1),
            whole_number("block_size", block_size, 100),
            salted,
        )

    def check(self, df: DataFrame, classes: TrainingClasses, targets: np.ndarray) -> None:
        alone = classes.ids[(classes.sizes < 2) & (targets > classes.sizes)]
        if len(alone):
            raise SparkEvalError(
                "SMOTE draws points between two rows of a class, but there is only one training row with "
                f"{listing(classes.strata.names(df, alone.tolist()))}. Use method='oversample'."
            )
        points = self._growing(df, classes, targets).select(self.features.array().alias("point"))
        is_bad = f"point IS NULL OR exists(point, x -> x IS NULL OR NOT abs(x) < {literal(np.inf)})"
        size = "IF(point IS NULL, NULL, size(point))"
        bad, shortest, longest = points.selectExpr(
            f"count_if({is_bad})", f"min({size})", f"max({size})"
        ).collect()[0]
        names = listing(field.name for field in self.features.fields)
        if bad:
            raise SparkEvalError(
                f"The features {names} are null, NaN or infinite in {counted(bad, 'row')} that SMOTE would "
                "draw from. Impute them first."
            )
        if shortest != longest:
            raise SparkEvalError(
                f"Column {names} (features) has from {shortest} to {longest} entries. Give every row as many."
            )

    def apply(
        self, rows: DataFrame, classes: TrainingClasses, targets: np.ndarray, output_column: str
    ) -> DataFrame:
        """`rows` has ROW_ID and COPIES. A new row takes its other columns from the row that it starts at."""
        growing = self._growing(rows, classes, targets)
        blocks = growing.select(
            F.expr(f"{classes.strata.sql} AS class"),
            F.expr(f"pmod(xxhash64({ROW_ID}), {LOOKED_UP}[0]) AS block"),
            F.expr(f"explode(sequence(0L, {LOOKED_UP}[1] - 1)) AS turn"),
            F.expr(f"{LOOKED_UP}[1] AS turns"),
            F.col(ROW_ID).alias("id"),
            F.expr(f"{COPIES} - 1 AS new"),
            self.features.array().alias("point"),
        )
        ship_worker_code()
        neighbors, salted = self.neighbors, self.salted  # so that the lambda does not capture self
        points = blocks.groupBy("class", "block", "turn").applyInPandas(
            lambda block: sample_block(block, neighbors, salted), "id long, point array<double>"
        )
        made = growing.join(points.toDF(ROW_ID, _POINT), ROW_ID, "inner")
        names = [name for name in rows.columns if name not in (ROW_ID, COPIES)]

        def marked(table: DataFrame, features: dict[str, Column], synthetic: bool) -> DataFrame:
            kept = (features[name].alias(name) if name in features else column(name) for name in names)
            return table.select(*kept, F.lit(synthetic).alias(output_column))

        real = marked(rows, self.features.widened(), False)
        return real.union(marked(made, self.features.from_array(F.col(_POINT)), True))

    def _growing(self, rows: DataFrame, classes: TrainingClasses, targets: np.ndarray) -> DataFrame:
        """The training rows of classes that get new points. FOUND has their blocks, and tasks per block."""
        blocks = np.maximum(classes.sizes // self.block_size, 1)
        turns = -(-(targets - classes.sizes) // (blocks * _MAX_NEW_PER_TASK))
        with_blocks = with_lookup(rows, classes.strata.sql, classes.ids, np.column_stack([blocks, turns]))
        return with_blocks.where(f"{classes.is_training} AND {LOOKED_UP}[1] > 0")
