"""The Spark passes, from rows to statistics."""
