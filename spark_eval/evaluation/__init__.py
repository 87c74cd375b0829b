"""From statistics to tables, and the `Evaluation` that holds them."""
