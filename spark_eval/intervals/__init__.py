"""Intervals and paired tests from per-bucket statistics. docs/intervals.md gives the method."""
