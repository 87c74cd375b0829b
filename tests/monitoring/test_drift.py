import hashlib

import numpy as np
import pandas as pd
import pytest

import spark_eval as se
from spark_eval.monitoring import drift
from spark_eval.monitoring.drift import ReferenceBins
from spark_eval.statistics.sketches import Distribution
from tests.monitoring.rows import START, name_of

ODD = "a `b` ${c}"
NUMBERS, CATEGORIES = ["p", ODD, "narrow", "count"], ["city", "flag"]
REFERENCE = ("2024-06-01", "2024-06-03")


def digest(value):
    """Rare values are stored as hashes, so those break ties."""
    return hashlib.sha256(str(value).encode()).hexdigest()


def psi(reference, values):
    """From the definition, on the rows."""
    if reference.dtype.kind == "f":
        edges = np.unique(np.quantile(reference.dropna(), np.arange(1, 10) / 10, method="inverted_cdf"))
        counts = reference.value_counts()
        common = counts.index[counts >= max(10, 0 if len(counts) <= 20 else 0.05 * counts.sum())].to_numpy()
        edges = np.unique([*edges, *common, *np.nextafter(common, -np.inf)])
        bins = [
            pd.Series(np.searchsorted(edges, own)).where(own.notna().to_numpy(), -1)
            for own in (reference, values)
        ]
    else:
        counts = reference.value_counts()
        commonest = sorted(counts.index, key=lambda value: (-counts[value], digest(value)))[:100]
        bins = [
            own.where(own.isin(commonest) | own.isna(), "other").fillna("null").astype(str)
            for own in (reference, values)
        ]
    shares = (
        pd.concat([own.value_counts(normalize=True) for own in bins], axis=1)
        .fillna(0)
        .clip(lower=1e-4)
        .to_numpy()
    )
    return np.sum((shares[:, 1] - shares[:, 0]) * np.log(shares[:, 1] / shares[:, 0]))


@pytest.fixture(scope="module")
def rows():
    rng, count = np.random.default_rng(0), 24_000
    day = np.arange(count) % 4
    moved = np.maximum(day - 1, 0)
    table = pd.DataFrame(
        {"day": day, "ts": START + pd.to_timedelta(day, "D"), "y": rng.integers(0, 2, count)}
    )
    table["p"] = rng.beta(2 + moved, 3)
    table["vector"] = list(np.column_stack([1 - table["p"], table["p"]]))
    table[ODD] = np.where(rng.random(count) < 0.02 + moved / 10, np.nan, rng.lognormal(moved / 2))
    table["narrow"] = 1e9 + 1e-3 * rng.normal(moved**2)
    table["count"] = rng.poisson(0.5 + moved).astype(float)
    table["city"] = (
        pd.Series(rng.zipf(1.5 + moved / 5) % 400).astype(str).where(rng.random(count) > 0.05).astype(object)
    )
    table["flag"] = (rng.random(count) < 0.1 + moved / 5).astype(object)
    return table.assign(y=table["y"].where(day < 3))


@pytest.fixture(scope="module")
def days(spark, rows):
    drift = [*NUMBERS, *CATEGORIES, "vector", "m"]
    return se.evaluate_periods(
        rows, "binary", "y", scores={"m": "vector"}, time="ts", drift=drift, metrics=["f1", "selection_rate"]
    )


def test_psi_equals_its_definition_on_the_rows(days, rows):
    found = days.drift(REFERENCE).toPandas().set_index(["period", "column"])
    for day, own in rows.groupby("day"):
        for column in NUMBERS + CATEGORIES:
            is_exact = column in ("count", *CATEGORIES)
            expected = psi(rows[column][rows["day"] < 2], own[column])
            row = found.loc[name_of(day), column]
            assert row["psi"] == (
                pytest.approx(expected) if is_exact else pytest.approx(expected, rel=0.01, abs=3e-4)
            )
            assert row["null_share"] == own[column].isna().mean()
        assert len(set(found.loc[name_of(day)].loc[["p", "vector", "m"], "psi"])) == 1


def test_a_longer_period_drifts_as_its_rows_together(days, rows):
    found = days.rolling(2).drift(REFERENCE).toPandas().set_index(["period", "column"])["psi"]
    assert found["2024-06-04", "city"] == pytest.approx(
        psi(rows["city"][rows["day"] < 2], rows["city"][rows["day"] >= 2])
    )
    assert found["2024-06-02", "p"] == 0


def test_drift_raises_an_alarm_before_any_label_has_come(days, rows):
    health = se.monitor(
        days,
        ["psi[p] < 0.25", "null_share['a `b` ${c}'] < 0.1", "selection_rate > 0.1"],
        reference=REFERENCE,
        confident=False,
    )
    assert list(health.frames["constraints"]["status"]) == ["alarm", "alarm", "holds"]
    assert "Fails 'psi[p] < 0.25' in 2024-06-04: psi[p] is " in health.reason
    expected = psi(rows["p"][rows["day"] < 2], rows["p"][rows["day"] == 3])
    assert health.to_pandas()["value"][0] == pytest.approx(expected, rel=0.01)


def test_only_the_commonest_categories_are_kept(spark, rows, monkeypatch):
    monkeypatch.setattr(drift, "MAX_CATEGORIES", 20)
    long_texts = rows.assign(city=rows["city"] + "x" * 500)
    days = se.evaluate_periods(long_texts, "binary", "y", scores="p", time="ts", drift="city", metrics="f1")
    kept = days.states[0].distributions[None, "city"]
    assert (len(kept.values), kept.nulls, max(map(len, kept.values)) <= 116) == (
        20,
        rows["city"][rows["day"] == 0].isna().sum(),
        True,
    )
    assert "commonest counts as other" in days.drift(REFERENCE).collect()[-1].note


def listed(counts):
    values, rows = np.array(list(counts), dtype=float), np.array(list(counts.values()))
    return [Distribution(True, rows.sum(), 0, values, rows, 0 * rows)]


@pytest.mark.parametrize("common", [0, 1])
def test_a_flag_held_as_a_number_drifts_whichever_value_is_the_common_one(common):
    reference = dict(sorted({common: 9_500, 1 - common: 500}.items()))
    found = ReferenceBins.of(listed(reference)).drift(listed({0: 5_000, 1: 5_000}))
    assert (found.psi, found.note) == (
        pytest.approx(0.45 * np.log(0.95 / 0.5) + 0.45 * np.log(0.5 / 0.05)),
        None,
    )


def test_a_small_period_says_what_chance_alone_gives():
    reference, small = dict.fromkeys(range(10), 9_000), dict.fromkeys(range(10), 9)
    assert (
        ReferenceBins.of(listed(reference)).drift(listed(small)).note
        == "with so few rows, chance alone gives about 0.1 on average"
    )


def test_a_move_to_a_neighbouring_number_is_seen():
    found = ReferenceBins.of(listed({0: 700, 1: 300})).drift(listed({-1: 700, 1: 300}))
    assert found.psi == pytest.approx(2 * (0.7 - 1e-4) * np.log(0.7 / 1e-4))
    spread = dict.fromkeys(np.linspace(1, 2, 500), 1)
    found = ReferenceBins.of(listed({0: 500} | spread)).drift(listed({-999: 500} | spread))
    assert found.psi == pytest.approx(2 * (0.5 - 1e-4) * np.log(0.5 / 1e-4))


def categories(values):
    counts = pd.Series(values).astype(str).value_counts()
    kept = counts.to_numpy()[:1000]
    return [Distribution(False, len(values), 0, counts.index.to_numpy(object)[:1000], kept, 0 * kept)]


@pytest.mark.parametrize("count", [600, 20_000])
def test_values_that_the_reference_never_had_count_among_many_categories(count):
    rng = np.random.default_rng(count)
    shares = 1 / np.arange(10, count + 10)
    reference, same = rng.choice(count, (2, 20_000), p=shares / shares.sum())
    bins = ReferenceBins.of(categories(reference))
    assert bins.drift(categories(same)).psi < 0.03
    assert bins.test(categories(same)).p_value > 0.001
    changes = [np.where(same < 100, same, -1)] + [np.where(same < 100, same, -same)] * (count < 1000)
    for changed in changes:
        assert bins.drift(categories(changed)).psi > 1
        assert bins.test(categories(changed)).p_value < 1e-9


def test_numbers_against_a_reference_that_had_only_nulls():
    nulls = Distribution(True, 100, 100, np.zeros(0), np.zeros(0), np.zeros(0))
    assert ReferenceBins.of([nulls]).drift(listed({1: 100})).psi == pytest.approx(
        2 * (1 - 1e-4) * np.log(1e4)
    )
