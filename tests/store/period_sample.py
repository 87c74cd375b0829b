"""How the stored sample of periods was made: `python -m tests.store.period_sample FOLDER`.

The sample of a format version is never written again, since it stands for the stores that users have.
"""

import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from pyspark.sql import SparkSession

import spark_eval as se
from spark_eval.store.periods import writing
from tests.store import sample

KEYWORDS = {"task": "binary", "label": "y", "key": "id", "scores": ["old", "new"], "baseline": "old"}
KEYWORDS |= {"slices": ["geo.zone"], "weight": "w", "confidence": 0.95}
KEYWORDS["metrics"] = ["default", "roc_auc", "selection_rate", se.Metric("top", like="recall_top_0.2")]
BY_DAY = {"time": "ts", "time_zone": "Europe/Paris", "drift": ["new", "geo.zone"]}


def rows():
    """Of 26 to 29 October 2024: the second day had 25 hours, the third has no rows, the last few labels."""
    table = sample.rows()[:210]
    day = np.array([26, 27, 29])[table["id"] // 70]
    ts = pd.to_datetime([f"2024-10-{one} 12:00+00:00" for one in day])
    return table.assign(
        ts=ts, w=1 + table["id"] % 4 / 2, y=table["y"].where((day < 29) | (table["id"] % 2 == 0))
    )


def write(path):
    SparkSession.builder.master("local[2]").getOrCreate()
    late = {"label_delay": "1 day", "as_of": "2024-10-30", "since": "2024-10-26", "until": "2024-10-30"}
    periods = se.evaluate_periods(rows(), **KEYWORDS, **BY_DAY, **late, curves=True)
    se.write_periods(path, replace(periods, states=periods.states[:1]))
    with patch.object(writing, "FEW_PERIODS", 1):  # The others go in a batch.
        se.write_periods(path, replace(periods, states=periods.states[1:]))
    for file in [*Path(path).rglob(".*.crc"), *Path(path).rglob("_SUCCESS")]:
        file.unlink()


if __name__ == "__main__":
    write(sys.argv[1])
