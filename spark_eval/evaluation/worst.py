"""The slices on which a model does worst."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from spark_eval.core.errors import SparkEvalError
from spark_eval.core.table_layout import TableLayout
from spark_eval.evaluation.comparing import badness
from spark_eval.evaluation.tables import METRICS

if TYPE_CHECKING:
    from spark_eval.evaluation.result import Evaluation

# gap is how much worse than overall the slice is; sure_gap the same at the good end of its interval.
WORST_SLICES = TableLayout(
    {name: kind for name, kind in METRICS.kinds.items() if name != "note"}
    | {"overall": "number", "gap": "number", "sure_gap": "number", "note": "text"}
)


def worst_slices_frame(
    result: Evaluation, metric: str, model: str | None = None, dataset: Any = None, top: int | None = 10
) -> pd.DataFrame:
    if not result.settings.slices:
        raise SparkEvalError("The result has no slices. Evaluate with slices=, such as slices=['country'].")
    if top is not None and (isinstance(top, bool) or not isinstance(top, int) or top < 1):
        raise SparkEvalError(f"top must be a whole number above 0, or None for all, not {top!r}.")
    rows = result.rows(metric, model, dataset)
    direction = result.settings.directions[metric]
    is_overall = rows["slice_columns"].map(len) == 0
    overall = rows.loc[is_overall, ["model", "class", "value"]].rename(columns={"value": "overall"})
    found = rows[~is_overall].merge(overall, on=["model", "class"], how="left")
    value, lower, upper, whole = (
        badness(found[n].to_numpy(), direction) for n in ("value", "lower", "upper", "overall")
    )
    good_end = np.minimum(lower, upper)
    if direction == "zero":
        good_end[(found["lower"] <= 0) & (found["upper"] >= 0)] = 0
    found = found.assign(gap=value - whole, sure_gap=good_end - whole)
    order = "sure_gap"
    if result.settings.confidence is None or rows["lower"].isna().all():
        order, found = "gap", found.assign(note="it has no interval, so the gap may be noise")
    worst = found[found[order] > 0].sort_values(order, ascending=False, kind="stable")
    return WORST_SLICES.from_columns(worst.groupby("model", sort=False).head(top or len(worst)))
