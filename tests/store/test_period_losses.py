"""No write loses what a stored period has, unless `allow_loss` says that it may."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import spark_eval as se
from spark_eval.store import files, publishing
from spark_eval.store.files import SparkFiles, StoreError
from spark_eval.store.periods.writing import StoredPeriod, losses
from spark_eval.workers.packed_tables import unpack
from tests.monitoring.rows import timed_rows
from tests.store.made import result, snapshot
from tests.store.test_periods import days, published, stored, with_terms

ROWS = timed_rows("binary", 1, days=2, count=400)
USUAL = {"scores": ["old", "new"], "metrics": ["f1", "recall"], "slices": ["g"], "drift": ["g"]}
# Rows or labels are left out at random, so a write may have more than the last, and still lack some.
CHANGES = [
    {},
    {"rows": 0.25},
    {"rows": 0.5},
    {"rows": 0.7},
    {"labels": 0.3},
    {"labels": 0.6},
    {"labels": 0.0},
    {"scores": ["new"]},
    {"metrics": ["f1"]},
    {"slices": None, "drift": None},
]


@pytest.fixture(
    scope="module", params=[{"confidence": 0.95}, {"missing_label": 0}], ids=["intervals", "imputed"]
)
def writes(spark, request):
    """Each evaluation, and by period the set of all that it holds, worked out from its input."""
    rng, found = np.random.default_rng(0), []
    for change in CHANGES:
        keywords = USUAL | change
        rows, truth = (ROWS[rng.random(len(ROWS)) < keywords.pop(name, 1)] for name in ("rows", "labels"))
        labels = pd.concat([truth, ROWS[:1].assign(id=-1)])[["id", "y"]]
        periods = se.evaluate_periods(
            rows.drop(columns="y"), "binary", "y", truth=labels,
            key="id", time="ts", time_zone="UTC", since="2024-06-01", until="2024-06-03",
            **keywords, **request.param,
        )  # fmt: skip
        measured = {(kind, name) for kind in USUAL for name in keywords[kind] or ()}
        contents = [
            {("row", key) for key in own} | {("label", key) for key in own & set(truth["id"])} | measured
            for own in (set(rows["id"][rows["day"] == day]) for day in (0, 1))
        ]
        found.append((periods, contents))
    return found


def test_a_loss_is_found_if_and_only_if_there_is_one(writes):
    for (first, had), (second, has) in product(writes, repeat=2):
        for old, new, before, after in zip(first.states, second.states, had, has, strict=True):
            assert bool(losses(old, new)) == (not before <= after)


def test_no_sequence_of_writes_loses_a_row_or_a_label(spark, writes, tmp_path):
    rng, holds, kept = np.random.default_rng(1), [set(), set()], {}
    for at, day in zip([1, 2, *rng.integers(0, len(writes), 12)], rng.integers(0, 2, 14), strict=True):
        periods, contents = writes[at]
        write, before = replace(periods, states=periods.states[day : day + 1]), snapshot(tmp_path)
        if holds[day] <= contents[day]:
            se.write_periods(tmp_path, write)
            holds[day], kept[day] = contents[day], write.states[0]
        else:
            with pytest.raises(se.SparkEvalError, match=r"would lose.*Nothing was changed.*allow_loss"):
                se.write_periods(tmp_path, write)
            assert snapshot(tmp_path) == before
    found = se.read_periods(spark, tmp_path).states
    assert [(one.counts, one.sketch) for one in found] == [
        (kept[day].counts, kept[day].sketch) for day in (0, 1)
    ]


def test_with_no_key_a_slice_that_shrinks_by_half_is_a_loss(spark):
    def state(**rows):
        table = ROWS[:1].loc[[0] * sum(rows.values())].assign(g=np.repeat(list(rows), list(rows.values())))
        return se.evaluate_periods(table, "binary", "y", scores="new", time="ts", slices="g").states[0]

    stored = state(de=100, fr=100)
    assert [losses(stored, state(de=de, fr=200)) for de in (2, 98)] == ["rows of g=de", ""]


def test_one_period_that_would_lose_stops_the_whole_write(spark, tmp_path):
    se.write_periods(tmp_path, days(spark, 1))
    with pytest.raises(se.SparkEvalError, match="2024-06-01 would lose all its 10 rows"):
        se.write_periods(tmp_path, days(spark, -1, 2))
    assert stored(spark, tmp_path) == {1: 1}


def test_the_records_stand_in_for_lost_terms(spark, tmp_path):
    se.write_periods(tmp_path, with_terms(days(spark, 1)))
    shutil.rmtree(tmp_path / "terms")
    assert stored(spark, tmp_path) == {1: 1}
    with pytest.raises(se.SparkEvalError, match=r"threshold of model 'm' is 0.3 here"):
        se.write_periods(tmp_path, with_terms(days(spark, None, 2), threshold=0.3))
    se.write_periods(tmp_path, days(spark, None, 2))
    (file,) = tmp_path.glob("terms/*/*.parquet")
    assert "threshold of model 'm'" in pq.read_table(file)["terms"][0].as_py()


def test_missing_label_is_a_term_and_rare_text_is_kept_as_hashes(spark, tmp_path):
    rows = ROWS.assign(email=[f"person{at}@example.com" for at in ROWS["id"]], note=ROWS["g"])
    rows.loc[0, "note"] = "Ada Lovelace"
    keywords = {"scores": "new", "time": "ts", "drift": ["email", "note"]}
    se.write_periods(tmp_path, se.evaluate_periods(rows, "binary", "y", missing_label=0, **keywords))
    with pytest.raises(se.SparkEvalError, match=r"\(missing_label\) is None here, and 0.0 in the store"):
        se.write_periods(tmp_path, se.evaluate_periods(rows, "binary", "y", **keywords))
    parts = [row for file in tmp_path.glob("records/**/*.parquet") for row in pq.read_table(file).to_pylist()]
    kept = [unpack(row["content"])["value"].to_pylist() for row in parts if row["name"].startswith("distrib")]
    assert {value for values in kept for value in values if not value.startswith("sha256:")} == {"a", "b"}


def test_rival_writers_of_one_period_both_succeed(spark, tmp_path):
    se.write_periods(tmp_path, days(spark, 1))
    for round_ in range(3):
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda caught: se.write_periods(tmp_path, days(spark, caught)), (round_, 9)))
        assert published(tmp_path) == list(stored(spark, tmp_path).items()) in ([(1, round_)], [(1, 9)])


@pytest.mark.parametrize("first", ["fuller", "thinner"])
def test_of_two_writers_that_pass_the_check_at_once_the_fuller_stands(spark, tmp_path, monkeypatch, first):
    both = {"fuller": days(spark, 1, metrics=("recall", "f1")), "thinner": days(spark, 2)}
    rival, commit = both.pop(first), StoredPeriod.commit

    def overtaken(*arguments):
        monkeypatch.setattr(StoredPeriod, "commit", commit)
        se.write_periods(tmp_path, rival)
        return commit(*arguments)

    monkeypatch.setattr(StoredPeriod, "commit", overtaken)
    se.write_periods(tmp_path, *both.values())
    assert (stored(spark, tmp_path), len(pd.read_parquet(tmp_path / "metrics"))) == ({1: 1}, 2)


@pytest.mark.parametrize("collision", ["a second file", "three failures"])
def test_a_rival_whose_record_is_gone_cannot_spoil_the_plain_table(spark, tmp_path, monkeypatch, collision):
    write_table, writes = StoredPeriod.write_table, []

    def colliding(*arguments):
        writes.append(arguments)
        if collision == "three failures" and len(writes) <= 3:
            raise StoreError("The folder is gone.")
        write_table(*arguments)
        if len(writes) == 1:
            (file,) = tmp_path.glob("metrics/*/*.parquet")
            file.with_name("part-rival.parquet").write_bytes(file.read_bytes())

    monkeypatch.setattr(StoredPeriod, "write_table", colliding)
    monkeypatch.setattr(publishing, "back_off", lambda _: None)
    se.write_periods(tmp_path, days(spark, 3))
    assert published(tmp_path) == [(1, 3)]


def test_a_local_path_that_executors_do_not_share_is_refused(spark, tmp_path, monkeypatch):
    """One machine cannot be two, so some of the tasks' files are hidden from the driver."""
    monkeypatch.setattr(files, "has_local_paths", lambda _: True)
    monkeypatch.setattr(files, "is_cluster", lambda _: True)
    se.write_periods(tmp_path / "mounted", days(spark, 1))
    below = SparkFiles.below
    monkeypatch.setattr(SparkFiles, "below", lambda *arguments, **more: below(*arguments, **more)[::2])
    for write, what in ((se.write_periods, days(spark, 1)), (se.write_results, result(spark))):
        with pytest.raises(se.SparkEvalError, match="executors do not share with the driver"):
            write(tmp_path / "local", what)
    assert not list((tmp_path / "local").rglob("*.parquet"))
