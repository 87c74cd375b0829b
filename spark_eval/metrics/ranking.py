"""Metrics of the first k items of a ranked list. Each is a mean over queries."""

from __future__ import annotations

import re
from functools import partial

from spark_eval.base.errors import SparkEvalError
from spark_eval.base.limits import MAX_RANKS
from spark_eval.metrics.registry import HIGHER, RANKING, MetricDefinition, family, mean_metric
from spark_eval.statistics.measures import Term

# The SQL for one query's value. <k> in a field's name asks the task for that field at this k.
_OF_QUERY = {
    "ndcg": "{dcg_<k>} / {ideal_dcg_<k>}",
    "precision": "{hits_<k>} / <k>",
    "recall": "{hits_<k>} / {relevant}",
    "map": "{precisions_<k>} / least({relevant}, <k>)",
    "mrr": "IF({first_hit_<k>} > 0, 1D / {first_hit_<k>}, 0D)",
    "hit_rate": "IF({first_hit_<k>} > 0, 1D, 0D)",
    "trec_map": "{precisions_<k>} / {relevant}",
    "ndcg_exp": "{exp_dcg_<k>} / {ideal_exp_dcg_<k>}",
}


def _at_k(kind: str, name: str, k: str) -> MetricDefinition:
    if not 1 <= int(k) <= MAX_RANKS or k != str(int(k)):
        raise SparkEvalError(f"The k of {name} must be from 1 to {MAX_RANKS:,}, as in {kind}_at_10.")
    return mean_metric(
        name,
        Term(name, _OF_QUERY[kind].replace("<k>", k)),
        HIGHER,
        RANKING,
        "share",
        is_graded=kind != "hit_rate",
        undefined="a grade is so large that its gain overflows",
    )


for _kind in _OF_QUERY:
    family(f"{_kind}_at_<k>", rf"{_kind}_at_(\d{{1,18}})", RANKING)(partial(_at_k, _kind))


def kind_and_k(name: str) -> tuple[str, int] | None:
    """("ndcg", 10) for ndcg_at_10, and None for a name that is not one of these metrics."""
    match = re.fullmatch(r"(\w+)_at_(\d+)", name)
    return (match[1], int(match[2])) if match and match[1] in _OF_QUERY else None
