"""The period store. It commits as the run store does, with a record for each period."""
