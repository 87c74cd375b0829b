"""Evaluation over time: periods, their windows, drift and health."""
