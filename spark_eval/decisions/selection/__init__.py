"""Choosing a model: `select` and `rank_changes`."""
