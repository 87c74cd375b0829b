"""Every metric: its direction, the input that it needs, its formula and its kind of interval."""

from spark_eval.metrics import (  # noqa: F401 (importing them registers their metrics)
    auc,
    binary,
    classification,
    forecast,
    multilabel,
    operating_points,
    ranking,
    regression,
)
