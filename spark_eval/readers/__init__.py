"""Reads files and tables as people save them, into a DataFrame with typed columns."""
