import numpy as np
import pandas as pd
import pytest

from tests.support import frame


@pytest.fixture(scope="package")
def rows():
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 90))
    return pd.DataFrame(
        {
            "id": np.arange(90),
            "a": a,
            "b.`x": b,
            "label": (a + noise > 0.5).astype(int),
            "kind": np.array(["ok", "fraud", "Ärger"], dtype=object)[np.digitize(a + noise, [-0.5, 0.5])],
            "amount": 3 * a - b + noise,
            "part": np.array(["x", "y", "z"], dtype=object)[np.arange(90) % 3],
        }
    )


@pytest.fixture(scope="package")
def table(spark, rows):
    return frame(spark, {name: values.tolist()[::-1] for name, values in rows.items()})
