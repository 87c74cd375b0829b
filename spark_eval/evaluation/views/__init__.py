"""What is shown of an evaluation: in a terminal, in a notebook, in plots and in the report."""
