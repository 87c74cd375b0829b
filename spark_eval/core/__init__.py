"""What every layer needs: errors, limits, names, SQL quoting, hashing, paths and small tables."""
