"""The stages that a model goes through, and the names that their datasets go by."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from spark_eval.core.names import natural_order

TRAIN, DEV, TEST, LIVE = "train", "dev", "test", "live"
STAGE_NAMES = {
    TRAIN: (TRAIN, "training"),
    DEV: (DEV, "validation", "valid", "val", "development"),
    TEST: (TEST, "testing", "holdout"),
    LIVE: (LIVE, "production", "prod", "serving", "online"),
}
_STAGE_OF_NAME = {name: stage for stage, names in STAGE_NAMES.items() for name in names}


def stage_of(dataset: str) -> str | None:
    """The stage that a dataset's name tells, if any."""
    return _STAGE_OF_NAME.get(dataset.lower())


def stage_order(dataset: str) -> int:
    """Sorts train before dev, test and live, and any other name last."""
    stages = [*STAGE_NAMES, None]
    return stages.index(stage_of(dataset))


def dataset_order(dataset: str) -> tuple[int, bool, list[Any]]:
    """By stage; within a stage, its own name comes first."""
    return stage_order(dataset), dataset.lower() not in STAGE_NAMES, natural_order(dataset)


def of_stages(datasets: Iterable[str], *stages: str) -> list[str]:
    """The datasets of these stages, in order."""
    return sorted((name for name in datasets if stage_of(name) in stages), key=dataset_order)


def dataset_to_show(datasets: Sequence[str]) -> str:
    """Dev, since that is where models are chosen; or else the next stage that there is."""
    return next(iter(of_stages(datasets, DEV, TEST, LIVE)), datasets[0])
