"""What the views say, chosen once: the subject, its standings, and blocks such as tables and notes."""
