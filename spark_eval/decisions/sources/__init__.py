"""Where a decision's numbers come from: an evaluation, a user's table, or facts."""
