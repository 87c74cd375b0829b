"""From an evaluation's tables to a decision: which model, which threshold, and what to fix next."""
