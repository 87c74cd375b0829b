"""How close merged ranks are, how often their intervals hold the truth, and how often an alarm is right.

Run it with `python -m benchmarks.monitoring [TRIALS]`. docs/monitoring.md has the figures.
"""

from __future__ import annotations

import sys

import numpy as np

from tests.simulations.alarms import (
    LIMIT,
    SHAPES,
    alarm_rate,
    alarms_in_time,
    merged_errors,
    scored_days,
    small_days_alarm_rate,
)
from tests.simulations.periods import simulated_periods

WITH_INTERVALS = [
    "roc_auc",
    "average_precision",
    "precision_top_0.05",
    "recall_at_fpr_0.05",
    "precision_at_recall_0.5",
]


def coverage(trials: int, days: int, rows: int) -> dict[str, float]:
    """Each trial is a slice."""
    rng = np.random.default_rng(0)
    truth = simulated_periods(scored_days(rng, "smooth", 1, 4_000_000), WITH_INTERVALS, None).between()
    held: dict[str, list[bool]] = {metric: [] for metric in WITH_INTERVALS}
    for _ in range(0, trials, 100):
        window = simulated_periods(
            scored_days(rng, "smooth", days, rows * 100, 100, shift=0), WITH_INTERVALS
        ).between()
        for metric, own in held.items():
            found = window.rows(metric).iloc[1:]
            own += list((found["lower"] <= truth.value(metric)) & (truth.value(metric) <= found["upper"]))
    return {metric: float(np.mean(own)) for metric, own in held.items()}


def main(trials: int) -> None:
    print("The largest error of merged AUC and average precision in 5 trials: overall, and in 4 slices")
    for days, rows in ((2, 4_000), (7, 20_000), (30, 50_000)):
        for shape in SHAPES:
            found = [
                merged_errors(scored_days(np.random.default_rng(seed), shape, days, rows, 4))
                for seed in range(5)
            ]
            worst = np.max([list(own.values()) for own in found], axis=0)
            print(
                f"  {days:>2} days of {rows:>6,}  {shape:<22}",
                "  ".join(f"{error:.6f}" for error in worst.ravel()),
            )
    for days, rows in ((7, 500), (7, 5_000)):
        print(f"Coverage of 95% intervals over {days} days of {rows:,} rows, {trials:,} trials")
        for metric, share in coverage(trials, days, rows).items():
            print(f"  {metric:<28}{share:.1%}")
    alarms(trials)


def alarms(trials: int) -> None:
    print(
        f"Days with an alarm, of {trials:,}: at the limit; 0.05 above it; one slice 5 standard errors below"
    )
    for positives in (50, 400, 2_000):
        rates = [alarm_rate(trials, positives, 0), alarm_rate(trials, positives, 0, LIMIT + 0.05)]
        rates.append(alarm_rate(trials, positives, 5))
        print(f"  {positives:>5,} positives in each slice", "  ".join(f"{rate:.1%}" for rate in rates))
    print(f"  30 rows a day, at two limits  {small_days_alarm_rate(trials, 30):.1%}")
    for stops in ("flags", "labels"):
        rates = [alarms_in_time(trials // 5, rows, stops) for rows in (5, 30, 1_000)]
        print(
            f"In time when {stops} stop, at 5, 30 and 1,000 rows a day",
            "  ".join(f"{rate:.1%}" for rate in rates),
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000)
