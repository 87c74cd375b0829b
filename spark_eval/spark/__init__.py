"""Helpers around Spark itself: quoting, hashing, column metadata, sessions, errors and progress."""
