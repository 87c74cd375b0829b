"""Constraints, the choice of a model, and the diagnosis of what to fix next."""

from spark_eval.selection.choice import select
from spark_eval.selection.constraints import Constraint, parse_constraint, parse_constraints
from spark_eval.selection.diagnosis import diagnose
from spark_eval.selection.reordering import rank_changes
from spark_eval.selection.result import Diagnosis, Selection

__all__ = [
    "Constraint",
    "Diagnosis",
    "Selection",
    "diagnose",
    "parse_constraint",
    "parse_constraints",
    "rank_changes",
    "select",
]
