"""Splits, folds, rebalancing and the audit of a split."""
