"""Simulations with a known truth. The tests run a few trials of each, and the benchmarks many."""
