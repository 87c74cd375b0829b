"""A constraint over time: which periods it can be judged on, and its check in each."""
