"""What is written and read back: runs, catalog tables, split folders and MLflow runs."""
