"""The sizes above which a call is refused, to protect the driver's memory. docs/guarantees.md lists them."""

MAX_MODELS = 1_000
MAX_SLICINGS = 100
MAX_CLASSES = 5_000
MAX_DATASETS = 10_000
MAX_SLICES = 250_000  # over all datasets and slicings
MAX_SLICES_TUNED_TOGETHER = 1_000  # when a constraint compares slices or uses intervals
MAX_CELLS = 2_000_000  # rows of the aggregate that reaches the driver
MAX_NUMBERS = 60_000_000  # those rows times their columns
MAX_VALUES = 10_000_000  # rows of the metrics table; and slices x classes x buckets of one model
MAX_SUMMARY_BYTES = 1_200_000_000  # of the rank summaries that one call gathers
MAX_DRIFT_SUMMARIES = 20_000  # periods x columns, in one call
MAX_FEATURES, MAX_DEPTH, MAX_FINDINGS = 500, 5, 50  # of find_slices
MAX_RANKS = 10_000  # the k of a ranking metric
MAX_WORST_ROWS = 100_000

FEWER_SLICES = "Slice more coarsely, or use se.confusion_matrix or se.residuals, which have no limit."
