"""What a search may say of its answer."""

from __future__ import annotations

import math
from collections.abc import Iterable

from pyspark.sql import types as T

from spark_eval.base.errors import counted
from spark_eval.base.wording import format_distinct, format_number
from spark_eval.error_analysis.losses import RowLosses
from spark_eval.error_analysis.strength import Yardstick
from spark_eval.spark.columns import quoted
from spark_eval.spark.sessions import session_zone

# The strength from which nearly nine in ten slices of three conditions are found, in benchmarks.findings.
_VISIBLE_STRENGTH = 45.0
_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)


def visible_fault(
    yardstick: Yardstick, rows: int, fewest_rows: float, units: int, most_gap: float = math.inf
) -> tuple[float, float] | None:
    """A share of the rows, and about the least gap that is found there. `units` are the sampled ones."""
    # Well above the least that can be tested, since it is chance how a slice's units fall.
    shares = [share for share in _SHARES if share * rows >= 1.5 * fewest_rows and share * units >= 50]
    faults = (
        (share, yardstick.gap_for(_VISIBLE_STRENGTH, share)) for share in shares if yardstick.has_spread
    )
    return next((fault for fault in faults if fault[1] <= most_gap), None)


def answer(losses: RowLosses, found: int, visible: tuple[float, float] | None, has_spread: bool) -> str:
    metric, model, against = losses.definition.name, losses.model, losses.against
    than = "elsewhere" if against is None else f"that of {against}"
    parts = []
    if against is not None and losses.mean_loss > 0:
        own, other = format_distinct(losses.overall(model), losses.overall(against))
        parts.append(f"Overall, the {metric} of {model} is {own}, against {other} for {against}.")
        than += " by more than elsewhere"
    claim = f"the {metric} of {model} is worse than {than}"
    if found:
        parts.append(f"In {counted(found, 'slice')}, {claim}, also on rows that the search did not see.")
        return " ".join([*parts, "Smaller faults may have been missed."])
    parts.append(f"No slice was found in which {claim}.")
    if not has_spread:
        parts.append("The rows that were searched all have about the same loss.")
    elif visible is None:
        parts.append("With so few rows or clusters, even a large fault could be missed.")
    else:
        share, gap = visible
        parts.append(
            f"A gap of about {format_number(float(f'{gap:.2g}'))} in {share:.0%} of the rows would probably have "
            "been found, if the features mark those rows. A smaller fault may not."
        )
    return " ".join(parts)


def time_zone_note(losses: RowLosses, conditions: Iterable[str]) -> list[str]:
    """If some condition goes by the session's clock."""
    sql, columns = " ".join(conditions), losses.main.plan.further
    if not any(given.type == T.TimestampType() and quoted(given.name) in sql for given in columns):
        return []
    zone = session_zone(losses.df.sparkSession)
    return [f"Times are in {zone}. In a session with another zone, a condition on one selects other rows."]
