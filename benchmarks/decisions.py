"""How often a decision claims what is not so, and how often it finds what is.

Simulated rows go through Spark and the public functions. A trial is a dataset, or in tuning a model.
Run it with `python -m benchmarks.decisions [TRIALS]`. docs/intervals.md has the table.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import session
from spark_eval.statistics.arrays import Array
from tests.simulations.decisions import Simulation, in_batches


def _report(question: str, outcomes: dict[str, Array]) -> None:
    cells = [f"{name} {own.mean():.1%}".strip() for name, own in outcomes.items()]
    print(f"| {question} | {len(next(iter(outcomes.values()))):,} | {', '.join(cells)} |", flush=True)


def main() -> None:
    trials = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
    with tempfile.TemporaryDirectory() as folder:
        run = Simulation(session("3g"), Path(folder))
        for count in (1, 20):
            equal, ahead = (partial(run.promotions, lead=lead, challengers=count) for lead in (0, 4))
            _report(
                f"one of {count} equal challengers is promoted",
                {"": in_batches(trials, 500, equal)[""] != ""},
            )
            _report(
                f"of {count}, one that leads by 4 errors is",
                {"": in_batches(trials, 500, ahead)[""] == "m0"},
            )
        for separation, old in ((1.1, 1.1), (1.5, 1.5), (1.9, 1.5)):
            promoted = run.tuned_promotions(trials // 20, separation, old)
            _report(
                f"after tuning, a separation of {separation} against {old} is promoted",
                {"": promoted == "new"},
            )
        _report("rmse <= 5.4 passes on heavy tails", in_batches(trials, 500, run.heavy_tails))
        for rows, confident, size in (
            (2000, False, 1),
            (2000, None, 1),
            (20_000, None, 1),
            (10_000, None, 20),
        ):
            found = run.tuned_precision(trials // 10, rows, confident, size)
            outcomes = {"holds": found[~np.isnan(found)] >= 0.9, "none qualifies": np.isnan(found)}
            _report(f"tuned on {rows:,} rows in clusters of {size}, confident={confident}", outcomes)
        _report("500 slices of noise confirm one", in_batches(trials // 4, 25, run.confirmed_slices))
        for rates in ([0.1, 0.1], [0.1, 0.2], [0.1] * 10, np.linspace(0.1, 0.3, 10).round(2).tolist()):
            found = in_batches(trials, 1000, lambda n: run.covered_spreads(n, rates))  # noqa: B023
            _report(f"coverage for {len(rates)} groups from {min(rates)} to {max(rates)}", found)


if __name__ == "__main__":
    main()
