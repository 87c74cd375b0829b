"""Seeded rows over some days of June 2024."""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

START = pd.Timestamp("2024-06-01", tz="UTC")


def name_of(day):
    return str((START + pd.Timedelta(days=day)).date())


def timed_rows(task, seed, days=5, count=900):
    """The slice "late" appears only from the third day on, and the class 3 only on the last."""
    rng = np.random.default_rng(seed)
    day = rng.integers(0, days, count)
    rows = pd.DataFrame({"id": np.arange(count), "day": day, "user": rng.integers(0, 150, count)})
    rows["ts"] = START + pd.to_timedelta(day * 86_400 + rng.integers(0, 86_400, count), "s")
    rows["g"] = np.where((day >= 2) & (rng.random(count) < 0.3), "late", rng.choice(["a", "b"], count))
    rows["w"] = rng.lognormal(size=count) * (rng.random(count) > 0.05)
    if task == "binary":
        rows["y"] = rng.integers(0, 2, count)
        models = [expit(rng.normal(size=count) + lead * (rows["y"] - 0.5)).round(3) for lead in (1, 2)]
    elif task == "multiclass":
        rows["y"] = rng.integers(0, np.where(day == days - 1, 4, 3))
        margins = [rng.normal(size=(count, 4)) + lead * np.eye(4)[rows["y"]] for lead in (1, 2)]
        models = [
            list(softmax(margin - [0, 0, 0, 9] * (day < days - 1)[:, None], axis=1)) for margin in margins
        ]
    else:
        rows["y"] = 1e7 * (seed % 2) + day + rng.normal(size=count)
        models = [rows["y"] + rng.normal(size=count) * noise for noise in (1, 0.5)]
    return rows.assign(old=models[0], new=models[1])
