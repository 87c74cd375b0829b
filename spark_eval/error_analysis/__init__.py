"""Where a model fails: slices that nobody named, and the rows to read."""
