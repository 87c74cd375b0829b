"""Every metric: its direction, the input that it needs, its formula and its kind of interval."""

from spark_eval.metrics import (  # noqa: F401 (they register)
    binary,
    classification,
    forecast,
    losses,
    multilabel,
    operating_points,
    ranking,
    regression,
    top_k,
)
