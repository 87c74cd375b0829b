"""What Spark itself counted while some work ran."""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import SparkSession

_ALL_TASKS = 2**31 - 1


@dataclass
class SparkCounts:
    """`stages` are those that ran, as Spark's status store has them."""

    store: Any
    jobs: list[int] = field(default_factory=list)
    stages: list[Any] = field(default_factory=list)

    def total(self, figure: str) -> int:
        return sum(getattr(stage, figure)() for stage in self.stages)

    def scans(self, rows: int) -> float:
        return self.total("inputRecords") / rows

    @property
    def shuffles(self) -> list[int]:
        """The bytes of each."""
        return [stage.shuffleWriteBytes() for stage in self.stages if stage.shuffleWriteRecords()]

    def tasks(self, stage: Any) -> list[Any]:
        """The metrics of each."""
        listed = self.store.taskList(stage.stageId(), stage.attemptId(), _ALL_TASKS)
        return [listed.apply(at).taskMetrics().get() for at in range(listed.size())]


@contextmanager
def counted_by_spark(spark: SparkSession) -> Iterator[SparkCounts]:
    """The counts are there after the block."""
    context: Any = spark.sparkContext
    counts, group = SparkCounts(context._jsc.sc().statusStore()), uuid.uuid4().hex
    context.setJobGroup(group, "counted")
    try:
        yield counts
    finally:
        context.setLocalProperty("spark.jobGroup.id", None)
        context._jsc.sc().listenerBus().waitUntilEmpty()
        tracker = context.statusTracker()
        counts.jobs += tracker.getJobIdsForGroup(group)
        numbers = sorted({stage for job in counts.jobs for stage in tracker.getJobInfo(job).stageIds})
        ran = [stage for stage in numbers if (info := tracker.getStageInfo(stage)) and info.numCompletedTasks]
        counts.stages += map(counts.store.lastStageAttempt, ran)
