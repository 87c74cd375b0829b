"""The error of merged ranks and the rate of alarms, on simulated days."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit
from sklearn import metrics as sk

import spark_eval as se
from spark_eval.statistics.arrays import Array
from tests.simulations.periods import CALENDAR, Day, simulated_periods

SHAPES: dict[str, Callable[[Array], Array]] = {
    "smooth": expit,
    "rare": expit,
    "tied, two decimals": lambda margin: expit(margin).round(2),
    "tied, three decimals": lambda margin: expit(margin).round(3),
    "saturated": lambda margin: expit(30 * margin),
    "narrow": lambda margin: 0.5 + 1e-9 * margin,
}


SLICES, LIMIT = 25, 0.6


_DAYS_IN_A_STORE = 50


def scored_days(
    rng: np.random.Generator, shape: str, days: int, rows: int, slices: int = 0, shift: float = 0.15
) -> list[Day]:
    """The scores move by up to four times `shift` from day to day."""
    found = []
    for day in range(days):
        label = (rng.random(rows) < (0.005 if shape == "rare" else 0.2)).astype(int)
        margin = rng.normal(size=rows) + 1.4 * label - 1.5 + shift * (day % 5)
        found.append(Day(label, SHAPES[shape](margin), rng.integers(0, slices, rows) if slices else None))
    return found


def merged_errors(days: list[Day]) -> dict[str, tuple[float, float]]:
    """By metric, the error overall and the largest in a slice."""
    window = simulated_periods(days, ["roc_auc", "average_precision"], confidence=None).between()
    label, score, slices = (
        np.concatenate([getattr(day, name) for day in days]) for name in ("label", "score", "slice")
    )
    errors = {}
    for metric, exact in (("roc_auc", sk.roc_auc_score), ("average_precision", sk.average_precision_score)):
        in_slices = [
            abs(window.value(metric, where={"g": one}) - exact(label[slices == one], score[slices == one]))
            for one in np.unique(slices)
        ]
        errors[metric] = abs(window.value(metric) - exact(label, score)), max(in_slices)
    return errors


def alarm_days(days: list[Day], subject_to: list[str], metrics: list[str]) -> Array:
    """Whether each day's `monitor` raises an alarm, with default settings, in stores of up to 50 days."""
    found = []
    for start in range(0, len(days), _DAYS_IN_A_STORE):
        past = simulated_periods(days[start : start + _DAYS_IN_A_STORE], metrics)
        ends = [CALENDAR.name(state.number + 1) for state in past.states]
        found += [se.monitor(past, subject_to, until=until).ok is False for until in ends]
    return np.array(found)


def alarm_rate(days: int, positives: int, fall: float, recall: float = LIMIT, seed: int = 0) -> float:
    """Every slice has this recall, but for one that is `fall` standard errors below."""
    rng, slices = np.random.default_rng(seed), np.repeat(np.arange(SLICES), positives)
    recalls = recall - fall * np.sqrt(LIMIT * (1 - LIMIT) / positives) * (slices == 0)
    simulated = [
        Day(np.ones(len(slices), dtype=int), 1.0 * (rng.random(len(slices)) < recalls), slices)
        for _ in range(days)
    ]
    return float(alarm_days(simulated, [f"recall >= {LIMIT} for each g"], ["recall"]).mean())


def small_day(rng: np.random.Generator, rows: int) -> Day:
    """A fifth of the rows are positive. Recall is 0.8, and precision 2/3."""
    label = (rng.random(rows) < 0.2).astype(int)
    return Day(label, 1.0 * (rng.random(rows) < np.where(label, 0.8, 0.1)))


def small_days_alarm_rate(days: int, rows: int, seed: int = 0) -> float:
    """Of a model that is exactly at both of its limits."""
    rng, limits = np.random.default_rng(seed), ["recall >= 0.8", "precision >= 0.6666"]
    return float(
        alarm_days([small_day(rng, rows) for _ in range(days)], limits, ["recall", "precision"]).mean()
    )


def alarms_in_time(trials: int, rows: int, stops: str, seed: int = 0) -> float:
    """The share of trials with an alarm on the day by which the 14 days before would have given 10."""
    rng, in_time = np.random.default_rng(seed), 0
    for _ in range(trials):
        healthy = [small_day(rng, rows) for _ in range(14)]
        a_day = np.mean([day.score.sum() if stops == "flags" else rows for day in healthy])
        later = [small_day(rng, rows) for _ in range(math.ceil(10 / a_day))]
        dead = [
            replace(day, score=0 * day.score) if stops == "flags" else replace(day, label=day.label - 2)
            for day in later
        ]
        in_time += (
            se.monitor(simulated_periods(healthy + dead, ["precision"]), "precision >= 0.5").ok is False
        )
    return in_time / trials
