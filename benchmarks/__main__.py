"""`python -m benchmarks [NAME ...]`. Each runs in a process of its own, with a JVM of its own."""

import subprocess
import sys

NAMES = [
    "realistic",
    "cluster",
    "evaluate",
    "shapes",
    "ranking",
    "recommenders",
    "forecasts",
    "multilabel",
    "operating_points",
    "intervals",
    "splits",
    "csv_input",
    "scale",
    "store",
    "periods",
    "find_slices",
    "limits",
    "refusals",
    "demo",
    "sweep",
]

failed = [
    name
    for name in sys.argv[1:] or NAMES
    if subprocess.run([sys.executable, "-W", "ignore::FutureWarning", "-m", f"benchmarks.{name}"]).returncode
]
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
