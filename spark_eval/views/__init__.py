"""The contract that every result follows, the blocks that describe a result, and their renderers."""
