"""The values behind each constraint over many periods, provisional ones too, for a report to draw."""

from __future__ import annotations

import pandas as pd

from spark_eval.decisions.grammar import parse_constraint
from spark_eval.decisions.selection.checks import CheckRules
from spark_eval.monitoring.health import Health
from spark_eval.monitoring.periods import reference_window
from spark_eval.monitoring.scene import Scene
from spark_eval.monitoring.watches.choice import watch_of

HISTORY_COLUMNS = ["period", "place", "value", "lower", "upper", "bound", "margin"]


def history_of(health: Health, constraint: str, periods: int) -> pd.DataFrame:
    """Of the latest so many periods that have it. Each interval stands alone, and allows for no others."""
    settings, source = health.settings, health.periods
    reference = settings.reference and reference_window(source, settings.reference)
    rules = CheckRules(None, settings.min_support, confident=False)
    scene = Scene(source, settings.model, periods, reference, rules, settings.retired, is_history=True)
    frames = []
    for window, check in watch_of(parse_constraint(constraint, True), scene).checked():
        if check is not None:
            found = check.found_values
            bounds = check.constraint.bound(check.reference[0], found.values[0])
            columns = [window.name, check.places, found.values[0], found.lower[0], found.upper[0], bounds]
            frame = pd.DataFrame(dict(zip(HISTORY_COLUMNS, [*columns, check.margins[0]], strict=True)))
            frames.append(frame[check.judged])
    return pd.concat(frames[::-1], ignore_index=True) if frames else pd.DataFrame(columns=HISTORY_COLUMNS)
