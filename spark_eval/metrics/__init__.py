"""Every metric: its direction, the statistic it needs, its formula and its kind of interval."""

from spark_eval.metrics import binary, classification, losses, ranking, regression  # noqa: F401 (they register)
