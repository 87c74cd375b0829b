"""The store of periods. Each period is an entry with records, like a run."""
