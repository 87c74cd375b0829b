"""Metrics that depend on the order of the scores, such as AUC: exact for one table, and merged for periods."""
