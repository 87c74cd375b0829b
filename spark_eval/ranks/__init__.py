"""Metrics that need sorted scores, such as AUC: exact for one table, and merged for periods."""
