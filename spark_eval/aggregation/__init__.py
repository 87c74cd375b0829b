"""The Spark passes. Each reduces rows to small statistics, in SQL text over columns that we named."""
