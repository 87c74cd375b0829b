"""The curves table. Its points are thinned, so no metric is ever taken from them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from spark_eval.core.errors import SparkEvalError
from spark_eval.core.limits import MOST_VALUES
from spark_eval.core.progress import stage
from spark_eval.engine.blocks import Arrays
from spark_eval.engine.residual_bins import residual_bins
from spark_eval.evaluation.assemble import Places
from spark_eval.evaluation.ranked import Ranked
from spark_eval.evaluation.study import Study
from spark_eval.evaluation.tables import CURVES
from spark_eval.metrics.losses import CALIBRATION_BINS
from spark_eval.metrics.statistics import Array

_MOST_POINTS = 270  # of one model's curves for one slice and class


class Curve(NamedTuple):
    model: int
    name: str
    class_: str | None
    points: Array  # group, threshold, x, y; in the order in which they are drawn


def require_few_curves(study: Study) -> None:
    slices = len(study.groups) if study.plan.request.curves == "slices" else len(study.groups.datasets)
    count = slices * len(study.plan.models) * study.class_count
    if study.plan.request.curves and count * _MOST_POINTS > MOST_VALUES:
        raise SparkEvalError(
            f"curves would draw {count:,} sets of curves, one for each model, slice and class; the limit is "
            f"{MOST_VALUES // _MOST_POINTS:,}. Leave curves out, or ask for fewer of those at a time."
        )


def curves_table(study: Study, ranked: Ranked | None, places: Places) -> pd.DataFrame:
    curves: list[Curve] = []
    if study.plan.request.curves and study.classes is None:
        curves = list(_of_residuals(study))
    elif study.plan.request.curves and study.classes and ranked:
        for model, by_class in ranked.tables.items():
            for place, tables in by_class.items():
                class_ = study.classes.texts[place] if study.rows.task == "multiclass" else None
                curves += [Curve(model, name, class_, points) for name, points in _of_scores(tables)]
    if not curves:
        return CURVES.from_rows()
    group, threshold, x, y = np.concatenate([curve.points for curve in curves]).T

    def each_point(values: list[Any], kind: type = object) -> Array:
        return np.repeat(np.array(values, dtype=kind), [len(curve.points) for curve in curves])

    models = each_point([curve.model for curve in curves], int)
    columns = places.at(models, group.astype(int)) | {"threshold": threshold, "x": x, "y": y}
    columns |= {
        "curve": each_point([c.name for c in curves]),
        "class": each_point([c.class_ for c in curves]),
    }
    order = np.lexsort((group, models))
    order = order[~np.isnan(x + y)[order]]
    return CURVES.from_columns({name: values[order] for name, values in columns.items()})


def _of_scores(tables: Arrays) -> Iterator[tuple[str, Array]]:
    if "points" not in tables:
        return
    points = tables["points"][np.argsort(-tables["points"][:, 1], kind="stable")]
    roc = points[:, :4][~np.isnan(points[:, 2:4]).any(axis=1)]
    origins = [(group, np.inf, 0, 0) for group in np.unique(roc[:, 0])]
    yield "roc", np.concatenate([np.reshape(origins, (-1, 4)), roc])
    yield "precision_recall", points[:, [0, 1, 3, 4]]

    group, bins, *sums = tables["calibration"].T
    cells, index = np.unique(group * CALIBRATION_BINS + bins, return_inverse=True)
    weight, positives, scores = (np.bincount(index, values) for values in sums)
    if not np.isnan(scores).any():  # which marks scores that are not probabilities
        with np.errstate(invalid="ignore"):
            upper_edge = (cells % CALIBRATION_BINS + 1) / CALIBRATION_BINS
            yield (
                "calibration",
                np.column_stack([cells // CALIBRATION_BINS, upper_edge, scores / weight, positives / weight]),
            )


def _of_residuals(study: Study) -> Iterator[Curve]:
    stage("Binning residuals")
    slicings = range(len(study.rows.slicings) if study.plan.request.curves == "slices" else 1)
    for model, name, points in residual_bins(
        study.rows, study.cells, study.groups, slicings, study.plan.weight
    ):
        yield Curve(model, name, None, points)
