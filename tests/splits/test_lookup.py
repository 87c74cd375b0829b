import numpy as np
import pytest

from spark_eval.splits.lookup import LOOKED_UP, with_lookup
from tests.support import frame


@pytest.mark.parametrize("count", [3, 300, 6_000], ids=["branches", "hash table", "join"])
def test_each_key_finds_its_row_and_others_find_none(spark, count, either_ansi_mode):
    rng = np.random.default_rng(count)
    keys = np.append(rng.integers(-(2**63), 2**63, count + 49), -(2**63))[::-1]
    values = rng.lognormal(0, 50, (count, 2))
    df = with_lookup(frame(spark, key=[*keys.tolist(), None]), "key", keys[:count].copy(), values)
    expected = dict.fromkeys([*keys.tolist(), None]) | dict(zip(keys.tolist(), values.tolist(), strict=False))
    assert df.columns == ["key", LOOKED_UP]
    assert dict(df.collect()) == expected
