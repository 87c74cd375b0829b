"""Evening out the classes of the training rows."""
