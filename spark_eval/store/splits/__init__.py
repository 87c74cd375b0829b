"""Writing a split as Parquet, with a folder for each part."""
