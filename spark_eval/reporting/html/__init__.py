"""Content as HTML: the report's page, and a notebook's cells. Jinja2 and matplotlib load on first use."""

from spark_eval.reporting.html.cells import (
    audit_cell,
    diagnosis_cell,
    disparity_cell,
    findings_cell,
    health_cell,
    periods_cell,
    result_cell,
    selection_cell,
    tuning_cell,
)
from spark_eval.reporting.html.page import page_and_cell, page_over_time

__all__ = [
    "audit_cell",
    "diagnosis_cell",
    "disparity_cell",
    "findings_cell",
    "health_cell",
    "page_and_cell",
    "page_over_time",
    "periods_cell",
    "result_cell",
    "selection_cell",
    "tuning_cell",
]
