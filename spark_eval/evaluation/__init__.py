"""evaluate(): inputs, then statistics, then tables."""
