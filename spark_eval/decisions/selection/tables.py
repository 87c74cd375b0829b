"""The tables of a selection. Their columns are part of the stored format."""

import pandas as pd

from spark_eval.core.table_layout import TableLayout

PASSED, FAILED, INSUFFICIENT, EXEMPT = "passed", "failed", "insufficient_evidence", "exempt"

# A row per model: the winner, the others that qualify by rank, then the rest, whose rank is null.
SELECTION = TableLayout(
    {"model": "text", "objective": "number", "feasible": "flag", "rank": "count"}
    | {"selected": "flag", "pareto": "flag", "reason": "text"}
)
# A row per constraint, model, slice and class. Where intervals decide, lower and upper are what was compared
# with the bound, and rows_needed estimates how many more rows of that slice would decide the check.
# A constraint with every slice exempt has one more row per model, whose slice is null.
CHECKS = TableLayout(
    {"model": "text", "constraint": "text", "slice": "text", "class": "text"}
    | {"value": "number", "bound": "number", "status": "text", "lower": "number", "upper": "number"}
    | {"support": "count", "rows_needed": "count", "note": "text"}
)

SELECTION_LAYOUTS = {"selection": SELECTION, "checks": CHECKS, "confirmation": CHECKS}


def undecided_among(models: pd.DataFrame, checks: pd.DataFrame) -> list[str]:
    """Those that neither qualify nor fail. The arguments are a selection's two tables."""
    failed = checks["model"][checks["status"] == FAILED]
    return list(
        models["model"][~models["feasible"] & models["objective"].notna() & ~models["model"].isin(failed)]
    )
