"""Everything that is written and read back: runs, periods, catalog tables, split folders and MLflow runs."""
