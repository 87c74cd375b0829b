"""The stages train, dev, test and live, and the dataset names that mean each of them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from spark_eval.base.arguments import natural_order

TRAIN, DEV, TEST, LIVE = "train", "dev", "test", "live"
STAGE_NAMES = {
    TRAIN: (TRAIN, "training"),
    DEV: (DEV, "validation", "valid", "val", "development"),
    TEST: (TEST, "testing", "holdout"),
    LIVE: (LIVE, "production", "prod", "serving", "online"),
}
_STAGE_OF_NAME = {name: stage for stage, names in STAGE_NAMES.items() for name in names}


def stage_of(dataset: str) -> str | None:
    """The stage that a dataset's name means, such as dev for "validation". None for any other name."""
    return _STAGE_OF_NAME.get(dataset.lower())


def stage_order(dataset: str) -> int:
    """Sorts train before dev, test and live, and any other name last."""
    stages = [*STAGE_NAMES, None]
    return stages.index(stage_of(dataset))


def dataset_order(dataset: str) -> tuple[int, bool, list[Any]]:
    """A sort key by stage. Within a stage, the stage's own name comes first."""
    return stage_order(dataset), dataset.lower() not in STAGE_NAMES, natural_order(dataset)


def of_stages(datasets: Iterable[str], *stages: str) -> list[str]:
    """The datasets of these stages, in order."""
    return sorted((name for name in datasets if stage_of(name) in stages), key=dataset_order)


def dataset_to_show(datasets: Sequence[str]) -> str:
    """The dev dataset, since models are chosen there; or else test, live or the first one."""
    return next(iter(of_stages(datasets, DEV, TEST, LIVE)), datasets[0])
