"""The sorted pass, for ranking metrics, curves of scores and threshold searches."""
