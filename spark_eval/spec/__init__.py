"""What a call asks for: its keywords, its slices and its models."""
