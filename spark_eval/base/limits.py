"""The sizes above which a call is refused, to protect the driver's memory. docs/guarantees.md lists them."""

MOST_MODELS = 1_000
MOST_SLICINGS = 100
MOST_CLASSES = 5_000
MOST_DATASETS = 10_000
MOST_SLICES = 250_000  # over all datasets and slicings
MOST_SLICES_TUNED_TOGETHER = 1_000  # when a constraint compares slices or uses intervals
MOST_CELLS = 2_000_000  # rows of the aggregate that reaches the driver
MOST_NUMBERS = 60_000_000  # those rows times their columns
MOST_VALUES = 10_000_000  # rows of the metrics table; and slices x classes x buckets of one model
MOST_SUMMARY_BYTES = 1_200_000_000  # of the rank summaries that one call gathers
MOST_DRIFT_SUMMARIES = 20_000  # periods x columns, in one call
MOST_FEATURES, MOST_DEPTH, MOST_FINDINGS = 500, 5, 50  # of find_slices
MOST_RANKS = 10_000  # the k of a ranking metric
MOST_WORST_ROWS = 100_000

FEWER_SLICES = "Slice more coarsely, or use se.confusion_matrix or se.residuals, which have no limit."
