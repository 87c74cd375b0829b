"""Leaks and skews in a split."""
