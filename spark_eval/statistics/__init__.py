"""What the rows are reduced to: plain data that can be merged, and the arrays that metric formulas read from
it.
"""
