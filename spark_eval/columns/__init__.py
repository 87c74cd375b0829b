"""Reading the user's columns as SQL: numbers, classes, lists and vectors, with the checks on their rows."""
