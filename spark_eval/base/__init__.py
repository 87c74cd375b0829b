"""Helpers that every layer needs and that do not use Spark: errors, limits, names, times, paths and
wording.
"""
