import numpy as np
import pandas as pd

from tests.support import frame


def trips(rows=6_000, seed=0):
    """`new` errs on 60% of carrier B's evening trips, and on 10% of the others. `old` errs on 20% of all."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "id": np.arange(rows),
            "carrier": rng.choice(list("ABCD"), rows),
            "hour": rng.integers(0, 24, rows),
            "distance": rng.uniform(100, 3_000, rows),
            "label": rng.integers(0, 2, rows),
        }
    )
    for model, error in (("new", np.where(is_planted(table), 0.6, 0.1)), ("old", 0.2)):
        flagged = table["label"] ^ (rng.random(rows) < error)
        table[model] = (flagged + rng.uniform(0.05, 0.95, rows)) / 2
    return table


def is_planted(table):
    return (table["carrier"] == "B") & (table["hour"] >= 18)


def is_wrong(table, model):
    return (table[model] >= 0.5) != table["label"]


def in_spark(spark, table):
    return frame(spark, {name: values.to_list() for name, values in table.items()})
