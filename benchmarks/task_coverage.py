"""How often the intervals of rankings, forecasts and multilabel hold the truth.

    python -m benchmarks.task_coverage

Each trial is a slice of one evaluation. The truth is the value of all trials together.
"""

from __future__ import annotations

from benchmarks.harness import session
from tests.simulations.task_coverage import coverage

TRIALS = {"ranking": 2_000, "forecast": 2_000, "multilabel": 800}  # More would pass the limit on cells.


if __name__ == "__main__":
    spark = session()
    for name, trials in TRIALS.items():
        print(name, coverage(spark, name, trials).round(3).to_string(), sep="\n", flush=True)
