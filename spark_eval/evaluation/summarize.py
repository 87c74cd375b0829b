"""summarize(): all the Spark work of an evaluation, from rows to `Statistics`."""

from __future__ import annotations

from dataclasses import replace

from pyspark.sql import DataFrame

from spark_eval.engine.main_pass import MainPass, needs_later_passes, run_main_pass
from spark_eval.engine.residual_pass import residual_curves
from spark_eval.ranks.ranker import Ranker, SortedResults
from spark_eval.spec.spec import Spec
from spark_eval.statistics.curves import curves_table
from spark_eval.statistics.days import days_of
from spark_eval.statistics.statistics import Statistics
from spark_eval.tasks.traits import RESIDUAL_CURVES


def summarize(df: DataFrame, spec: Spec) -> Statistics:
    return with_later_passes(run_main_pass(df, spec))


def with_later_passes(main: MainPass, ranker: Ranker | None = None) -> Statistics:
    """Add the ranks and curves that the spec asks for to the main pass's statistics.

    `ranker` can reuse the sort of an earlier pass over the same rows and slices.
    """
    statistics, task = main.statistics, main.plan.task
    if not (needs_later_passes(main.plan) and main.fingerprint.rows):  # Periods may have no label at all.
        return statistics
    # Refuse a mistake in costs or days now, and not after the heavier passes.
    task.rollups(statistics)
    days_of(statistics)

    wants_curves = bool(statistics.manifest.curves)
    sorted_results = (ranker or Ranker(main)).results()
    residuals = residual_curves(main) if wants_curves and task.curves is RESIDUAL_CURVES else {}
    models = {}
    for name, model in statistics.models.items():
        ranks, curves, gains, summary = sorted_results.get(name, SortedResults())
        curves = residuals.get(name, curves)
        models[name] = replace(
            model,
            ranks=ranks,
            curves=None if curves is None else curves_table(curves),
            gains=gains,
            summary=summary,
        )
    return replace(statistics, models=models)
