"""What a task is, and what tasks are built from."""
