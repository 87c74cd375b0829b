"""Finding what to fix next: `diagnose`."""
