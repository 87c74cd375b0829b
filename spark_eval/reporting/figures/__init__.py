"""matplotlib figures of results. None of them uses pyplot, or changes a setting of matplotlib's."""
