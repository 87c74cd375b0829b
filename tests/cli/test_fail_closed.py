"""The jobs with default settings: no promoted noise, stale summary, lost period or mixed split."""

import json
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pandas as pd
import pytest

import spark_eval as se
from spark_eval.cli.main import run
from spark_eval.store.periods import judging as period_history
from spark_eval.store.splits import writing as split_writing
from tests.cli.test_split_job import HALVES, files
from tests.monitoring.rows import timed_rows

ROWS = timed_rows("binary", 5, days=4, count=800)
PERIODS = ["--task", "binary", "--label", "y", "--key", "id", "--time", "ts", "--time-zone", "UTC"]


def saved(rows, path):
    rows.to_parquet(path, coerce_timestamps="us")
    return path


def test_a_job_that_selects_tests_its_winner_and_leaves_no_stale_summary(cli, tmp_path):
    summary, table = tmp_path / "summary.json", saved(ROWS, tmp_path / "p.parquet")
    job = [
        "evaluate",
        table,
        "--task",
        "binary",
        "--label",
        "y",
        "--scores",
        "old",
        "new",
        "--baseline",
        "old",
    ]
    job += ["--maximize", "f1", "--require-winner", "--summary-json", summary]
    for more, status, verdict in (
        (["--confidence", "false"], 3, "not_tested"),
        (["--set", "tune={maximize: f1}", "--threshold", "old=0.9"], 0, "ship"),
    ):
        assert (cli(*job, *more).status, json.loads(summary.read_text())["verdict"]) == (status, verdict)
    earlier = summary.read_text()
    assert json.loads(earlier)["thresholds"]["old"] == 0.9
    for mistake in (
        ["--slices", "absent"],
        ["--set", "evaluate.tsak=x"],
        ["--config", tmp_path / "absent.yaml"],
    ):
        summary.write_text(earlier)
        assert (cli(*job, *mistake).status, summary.exists()) == (2, False)
    summary.write_text('{"mine": 1}')
    assert (cli(*job, "--slices", "absent").status, summary.exists()) == (2, True)


def test_late_rows_of_an_old_day_leave_it_alone_and_today_is_stored(cli, spark, tmp_path):
    job = ["monitor", tmp_path / "p.parquet", *PERIODS, "--scores", "new", "--output", tmp_path / "store"]
    saved(ROWS[ROWS["day"] == 0][2:], tmp_path / "p.parquet")
    assert cli(*job).status == 0
    saved(pd.concat([ROWS[ROWS["day"] == 0][:2], ROWS[ROWS["day"] == 1]]), tmp_path / "p.parquet")
    done, sizes = cli(*job), ROWS.groupby("day").size()
    assert (done.status, "stay as they are: 2024-06-01 would lose" in done.err) == (0, True)
    assert list(se.read_periods(spark, tmp_path / "store").to_pandas()["rows"]) == [sizes[0] - 2, sizes[1]]
    # With no input and no until, health is that of today, long after these days.
    judge = ["monitor", "--output", tmp_path / "store", "--subject-to", "f1 > 0.1", "--require-healthy"]
    assert [cli(*judge, flag, "2024-06-03").status for flag in ("--until", "--as-of")] == [0, 0]
    stale = cli(*judge)
    assert (stale.status, "Missing: 2024-06-03 to" in " ".join(stale.out.split())) == (3, True)


def test_a_bad_row_in_a_provisional_day_does_not_keep_today_from_being_stored(cli, spark, tmp_path):
    job = ["monitor", tmp_path / "p.parquet", *PERIODS, "--scores", "new", "--output", tmp_path / "store"]
    job += ["--label-delay", "9 days", "--as-of", "2024-06-03"]
    saved(ROWS, tmp_path / "p.parquet")
    assert cli(*job, "--since", "2024-06-01", "--until", "2024-06-02").status == 0
    saved(ROWS.assign(new=ROWS["new"].where(ROWS["day"] > 0)), tmp_path / "p.parquet")
    done = cli(*job, "--since", "2024-06-02", "--until", "2024-06-03")
    assert (done.status, "2024-06-01 cannot be evaluated as before" in done.err) == (0, True)
    stored = se.read_periods(spark, tmp_path / "store").to_pandas()["rows"]
    assert list(stored) == list(ROWS.groupby("day").size()[:2])


def test_a_provisional_period_is_refreshed_as_it_was_and_never_with_less(cli, spark, tmp_path):
    store, table = tmp_path / "store", saved(ROWS.drop(columns="y"), tmp_path / "p.parquet")

    def daily(day, labelled, *more):
        truth = saved(ROWS[labelled][["id", "y"]], tmp_path / "y.parquet")
        bounds = [
            "--since",
            f"2024-06-0{day}",
            "--until",
            f"2024-06-0{day + 1}",
            "--as-of",
            f"2024-06-0{day + 1}",
        ]
        job = ["monitor", table, "--truth", truth, *PERIODS, "--label-delay", "2 days", "--missing-label", 0]
        done = cli(*job, "--output", store, *bounds, *more)
        assert done.status == 0, done.err
        return done, se.read_periods(spark, store).states

    more = ["--drift", "w", "--slices", "{column: w, bins: [1]}", "--metrics", "f1", "mcc"]
    daily(1, ROWS["id"] % 4 == 0, "--scores", "v1=new", *more)
    _, (first, _) = daily(2, ROWS["id"] % 2 == 0, "--scores", "v1=new", "--metrics", "f1")
    in_first = ROWS[ROWS["day"] == 0]
    assert (list(first.manifest.metrics), first.manifest.slicing_names, list(first.distributions)) == (
        ["f1", "mcc"],
        [(), ("w",)],
        [(None, "w")],
    )
    assert first.rows()[1] == (in_first["id"] % 2 == 0).sum()

    renamed = ["--scores", "v2=new", "--threshold", 0.7, "--metrics", "f1"]
    done, states = daily(3, ROWS["day"] == 2, *renamed)  # Only today's part of the labels.
    assert ("of its" in done.err, [one.provisional for one in states]) == (True, [True] * 3)
    _, states = daily(4, ROWS["id"] >= 0, *renamed, "--subject-to", "rows > 0")
    assert [(one.models, one.provisional) for one in states] == [
        (["v1"], False),
        (["v1"], False),
        (["v2"], True),
        (["v2"], True),
    ]
    assert (states[0].statistics.models["v1"].settings.threshold, states[0].given_labels()) == (
        0.5,
        len(in_first),
    )


def test_the_job_finds_a_slice_that_vanished_before_the_periods_that_it_reads_first(
    cli, tmp_path, monkeypatch
):
    monkeypatch.setattr(period_history, "LOOKBACK", 0)
    rows = ROWS.assign(g=np.where((ROWS["day"] == 0) & (ROWS["id"] % 2 == 0), "XX", "DE"))
    job = ["monitor", saved(rows, tmp_path / "p.parquet"), *PERIODS, "--scores", "new", "--require-healthy"]
    job += ["--output", tmp_path / "store", "--subject-to", "rows >= 50 for each g"]
    assert [cli(*job).status, cli(*job, "--retired", "g=XX").status] == [3, 0]


def test_a_finished_split_gives_way_only_to_one_that_moves_no_row(cli, tmp_path):
    out, rows = tmp_path / "out", ROWS[["id", "y", "new"]]
    job = [*HALVES, "--exact", "false", "--output-column", "part", "--output", out]
    assert cli("split", saved(rows[:400], tmp_path / "p.parquet"), *job).status == 0
    assert cli("split", saved(rows, tmp_path / "p.parquet"), *job).status == 0
    before = files(out)
    rows.to_csv(tmp_path / "p.csv", index=False)  # Its keys are text, which hashes otherwise.
    refused = cli("split", tmp_path / "p.csv", *job)
    assert (refused.status, "set if_exists to replace" in refused.err, files(out)) == (2, True, before)
    again = cli("split", out, *HALVES, "--output-column", "half")
    misspelt = cli("evaluate", out, "--task", "binary", "--label", "z", "--scores", "new")
    assert (again.status, misspelt.status, "'z'" in misspelt.err) == (0, 2, True)
    choose = ["--task", "binary", "--label", "y", "--scores", "new", "--maximize", "f1", "--require-winner"]
    alone = [
        cli("evaluate", out / f"part={part}", *choose, "--subject-to", "f1 > 0.1")
        for part in ("train", "test")
    ]
    assert [(one.status, "in doubt" in one.out) for one in alone] == [(3, True), (0, False)]
    pooled = cli("evaluate", out, "--task", "binary", "--label", "y", "--scores", "new")
    assert (pooled.status, "dataset_column='part'" in pooled.err) == (2, True)
    assert cli("split", tmp_path / "p.csv", *job, "--if-exists", "replace").status == 0


@pytest.mark.parametrize("seeds", [(1, 1), (1, 2)])
def test_of_two_split_jobs_on_one_folder_one_wins_whole(spark, tmp_path, monkeypatch, seeds):
    table, both_planned, locked = (
        saved(ROWS[["id"]], tmp_path / "p.parquet"),
        Barrier(2),
        split_writing.locked,
    )

    def together(*arguments):
        both_planned.wait(60)
        return locked(*arguments)

    def split(seed):
        return run(["split", str(table), *HALVES, "--seed", str(seed), "--output", str(tmp_path / "out")])

    monkeypatch.setattr(split_writing, "locked", together)
    with ThreadPoolExecutor(2) as pool:
        statuses = list(pool.map(split, seeds))
    assert sorted(statuses) == [0, 2]
    expected = se.split(ROWS[["id"]], {"train": 0.8, "test": 0.2}, key="id", seed=seeds[statuses.index(0)])
    written = pd.read_parquet(tmp_path / "out")
    assert sorted(zip(written["id"], written["split"], strict=True)) == sorted(map(tuple, expected.collect()))
