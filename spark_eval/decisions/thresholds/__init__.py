"""Choosing a threshold: `tune_threshold`."""
