"""A job's settings: the YAML file, the flags, and the sections that they are checked against."""
