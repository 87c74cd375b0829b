"""The search for each model's best threshold."""
