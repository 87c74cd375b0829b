"""The tables of an evaluation. Their columns are part of the stored format."""

from spark_eval.core.table_layout import TableLayout
from spark_eval.statistics.gains import GAINS_COLUMNS

_WHERE = {"dataset": "text", "slice": "text", "slice_columns": "texts", "slice_values": "texts"}
_WHAT = {"metric": "text", "class": "text", "value": "number"}
_BOUNDS = {"lower": "number", "upper": "number"}

METRICS = TableLayout(
    {"model": "text", **_WHERE, **_WHAT, **_BOUNDS, "rows": "count", "support": "count", "note": "text"}
)
# Cells that no row falls in are left out.
CONFUSION = TableLayout(
    {"model": "text", **_WHERE, "actual": "text", "predicted": "text", "count": "count", "weight": "number"}
)
# Row for row the same as METRICS. Here lower and upper bound the difference.
COMPARISON = TableLayout(
    {"model": "text", "baseline": "text", **_WHERE, **_WHAT, "rank": "count", "difference": "number"}
    | {**_BOUNDS, "p_value": "number", "note": "text"}
)
CURVES = TableLayout(
    {"model": "text", **_WHERE, "curve": "text", "class": "text"}
    | {"threshold": "number", "x": "number", "y": "number"}
)
# For the overall slice: each metric with one bucket of rows left out (NaN for an empty bucket), and
# per-bucket tallies that show on how many rows two models disagree. With these, any two models can
# be compared without the rows.
REPLICATES = TableLayout(
    {"model": "text", "dataset": "text", **_WHAT}
    | {"replicates": "numbers", "tallies": "numbers", "tallies_count_rows": "flag"}
)

# What `Evaluation.gains` is made from. rows and positives count from the top score down to that share.
GAINS = TableLayout({"model": "text", **_WHERE, **dict.fromkeys(GAINS_COLUMNS, "number")})

EVALUATION_LAYOUTS = {
    "metrics": METRICS,
    "confusion": CONFUSION,
    "comparison": COMPARISON,
    "curves": CURVES,
    "replicates": REPLICATES,
    "gains": GAINS,
}
