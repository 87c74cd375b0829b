"""What rows are reduced to: plain data that merges, and the arrays that formulas read from it."""
