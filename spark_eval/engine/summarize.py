"""summarize(): all the Spark work of an evaluation."""

from __future__ import annotations

from dataclasses import replace

from pyspark.sql import DataFrame

from spark_eval.engine.main_pass import MainPass, needs_later_passes, run_main_pass
from spark_eval.engine.residual_pass import residual_curves
from spark_eval.engine.sorting.ranking import Ranker, Sorted
from spark_eval.statistics.curves import curves_table
from spark_eval.statistics.days import days_of
from spark_eval.statistics.statistics import Statistics
from spark_eval.tasks.base.curve_sets import RESIDUAL_CURVES
from spark_eval.tasks.base.spec import Spec


def summarize(df: DataFrame, spec: Spec) -> Statistics:
    return with_later_passes(run_main_pass(df, spec))


def with_later_passes(main: MainPass, ranker: Ranker | None = None) -> Statistics:
    """The main pass's statistics, with the ranks and curves that its spec asks for.

    `ranker` is that of an earlier pass over the same rows and slices.
    """
    statistics, task = main.statistics, main.plan.task
    if not (needs_later_passes(main.plan) and main.fingerprint.rows):  # Periods may have no label at all.
        return statistics
    # A slip in costs or days is refused now, and not after the heavier passes.
    task.rollups(statistics)
    days_of(statistics)

    wants_curves = bool(statistics.manifest.curves)
    found = (ranker or Ranker(main)).found()
    residuals = residual_curves(main) if wants_curves and task.curves is RESIDUAL_CURVES else {}
    models = {}
    for name, model in statistics.models.items():
        ranks, curves, gains, summary = found.get(name, Sorted())
        curves = residuals.get(name, curves)
        models[name] = replace(
            model,
            ranks=ranks,
            curves=None if curves is None else curves_table(curves),
            gains=gains,
            summary=summary,
        )
    return replace(statistics, models=models)
