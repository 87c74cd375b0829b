"""From an evaluation to a decision: which model to ship, at which threshold, and what to fix next."""
