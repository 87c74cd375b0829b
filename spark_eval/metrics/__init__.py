"""Every metric: its direction, the statistic it needs, its formula and its kind of interval."""

from spark_eval.metrics import binary, classification, losses, ranking, regression  # noqa: F401 (they register)
from spark_eval.metrics.custom import Metric
from spark_eval.metrics.registry import Definition, definition_of, direction_of

__all__ = ["Definition", "Metric", "definition_of", "direction_of"]
