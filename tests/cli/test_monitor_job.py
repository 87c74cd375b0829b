import json
from types import SimpleNamespace

import pandas as pd
import pytest
from sklearn.metrics import recall_score, roc_auc_score

import spark_eval as se
from spark_eval.cli.config.sections import MonitorSection
from spark_eval.store.periods import judging as period_history
from tests.cli.conftest import ROOT
from tests.monitoring.rows import timed_rows
from tests.monitoring.test_monitor import day, periods

ROWS = timed_rows("binary", 3, count=400).assign(amount=lambda own: own["w"].round(2))
CONFIG = """
periods: {task: binary, label: y, scores: {fraud: new}, key: id,
  time: ts, label_delay: 2 days, time_zone: Asia/Tokyo}
monitor:
  reference: [2024-06-01, 2024-06-02]
  subject_to:
    - roc_auc >= 0.6 for each g
    - psi[amount] < 5
"""


def june(number):
    return f"2024-06-{number:02}"


def test_day_after_day_with_late_labels_from_csv_files(cli, spark, tmp_path):
    """The times in the file name no zone, so they are Tokyo's."""
    ROWS.assign(ts=ROWS["ts"].dt.tz_localize(None))[["id", "ts", "g", "new", "amount"]].to_csv(
        tmp_path / "p.csv", index=False
    )
    (tmp_path / "m.yaml").write_text(CONFIG)
    store, summary = tmp_path / "store", tmp_path / "summary.json"
    job = [
        "monitor",
        "--config",
        tmp_path / "m.yaml",
        "--output",
        store,
        "--summary-json",
        summary,
        "--require-healthy",
    ]

    def daily(since, until, known, *more):
        ROWS[known][["id", "y"]].to_csv(tmp_path / "y.csv", index=False)
        bounds = ["--since", june(since), "--until", june(until), "--as-of", june(until)]
        done = cli(*job, tmp_path / "p.csv", "--truth", tmp_path / "y.csv", *bounds, *more)
        assert done.status == 0, done
        return done, json.loads(summary.read_text())

    # At first only the positives of the recent days are known.
    _, first = daily(1, 4, (ROWS["day"] == 0) | (ROWS["y"] == 1))
    assert (first["ok"], first["evaluated"], first["constraints"][0]["period"]) == (
        True,
        [june(1), june(2), june(3)],
        june(1),
    )
    known = (ROWS["day"] < 2) | (ROWS["y"] == 1)
    done, second = daily(4, 5, known, "--report", tmp_path / "r.html")
    assert (second["evaluated"], second["constraints"][0]["period"]) == ([june(2), june(3), june(4)], june(2))
    assert "fraud is healthy" in done.out
    assert f"({june(2)} to {june(4)})" in done.out
    assert "with labels from" in (tmp_path / "r.html").read_text()
    past, own = se.read_periods(spark, store), ROWS[ROWS["day"] == 1]
    assert past.evaluation.value("roc_auc", dataset=june(2)) == pytest.approx(
        roc_auc_score(own["y"], own["new"])
    )
    assert list(past.to_pandas()["rows"]) == list(ROWS.groupby("day").size()[:4])
    assert past.states[0].distributions[None, "amount"].is_number

    # The new day's file, with its stragglers, must not replace the days that wait for labels.
    done, third = daily(5, 6, known, "--filter", "ts >= '2024-06-04 20:00'")
    assert (third["evaluated"], f"stay as they are: {june(3)} would lose all" in done.err) == (
        [june(5)],
        True,
    )
    assert f"{june(4)} would lose something too" in done.err
    assert f"The labels of {june(3)} are due by now" in third["reason"]

    alarm = cli(*job, "--until", june(6), "--subject-to", "recall > 0.99")
    assert (
        alarm.status,
        f"recall is {recall_score(own['y'], own['new'] >= 0.5):.4g}" in " ".join(alarm.out.split()),
    ) == (3, True)
    stale = cli(*job, "--until", june(8))
    assert (stale.status, f"Missing: {june(6)} to {june(7)}" in " ".join(stale.out.split())) == (3, True)
    other = cli(*job, tmp_path / "p.csv", "--every", "month")
    assert (other.status, "(every) is 'month' here" in other.err, "Reading" in other.err) == (2, True, False)


def test_a_backfill_past_the_inputs_retention_is_refused(cli, spark, tmp_path):
    ROWS.to_parquet(tmp_path / "p.parquet", coerce_timestamps="us")
    job = [
        "monitor",
        tmp_path / "p.parquet",
        "--task",
        "binary",
        "--label",
        "y",
        "--scores",
        "new",
        "--time",
        "ts",
    ]
    job += ["--time-zone", "UTC", "--metrics", "f1", "--output", tmp_path / "store", "--since", june(1)]
    young = cli(*job, "--until", june(3), "--subject-to", "f1 > 0.99", "--rolling", "30", "--require-healthy")
    assert (young.status, "no full window of 30 yet" in young.out) == (0, True)
    job += ["--until", june(3), "--filter", "day > 0"]
    refused, count = cli(*job), list(ROWS.groupby("day").size()[:2])
    assert (refused.status, f"{june(1)} would lose all its {count[0]} rows" in refused.err) == (2, True)
    assert list(se.read_periods(spark, tmp_path / "store").to_pandas()["rows"]) == count
    assert cli(*job, "--allow-loss").status == 0
    assert list(se.read_periods(spark, tmp_path / "store").to_pandas()["rows"]) == [0, count[1]]


def test_the_job_reads_only_the_days_partition_and_asks_which_model_to_judge(cli, tmp_path):
    ROWS.assign(dt=ROWS["ts"].dt.date).to_parquet(
        tmp_path / "t", partition_cols=["dt"], coerce_timestamps="us"
    )
    # The file keeps its footer, which tells the columns, and loses its rows.
    (file,) = (tmp_path / "t" / f"dt={june(3)}").iterdir()
    file.write_bytes(b"PAR1" + bytes(2000) + file.read_bytes()[2004:])
    job = ["monitor", tmp_path / "t", "--task", "binary", "--label", "y", "--scores", "old", "new"]
    job += ["--time", "ts", "--time-zone", "UTC", "--partition", "dt"]
    job += ["--until", june(5), "--metrics", "recall"]

    done, own = cli(*job, "--since", june(4)), ROWS[ROWS["day"] == 3]
    assert done.status == 0, done
    recall = recall_score(own["y"], own["old"] >= 0.5)
    *cells, lower, upper = done.out.splitlines()[2].split()
    assert cells == [june(4), str(len(own)), "100.0%", f"{recall:.3f}"]
    assert float(lower.strip("[,")) < recall < float(upper.strip("]"))
    assert ("Latest periods of old" in done.out, "Also evaluated: new." in done.out) == (True, True)
    assert cli(*job, "--since", june(3)).status != 0
    unsaid = cli(*job, "--since", june(4), "--subject-to", "recall > 0.5")
    assert (unsaid.status, "with --model or monitor.model: one of 'old', 'new'" in unsaid.err) == (2, True)


def judged_from_a_store(monkeypatch, past, **monitor):
    """The job's health of these periods, and how many of them it read."""
    read = []

    def read_states(files, calendar, first, after):
        read.extend(found := [state for state in past.states if first <= state.number < after])
        return found

    monkeypatch.setattr(period_history, "read_states", read_states)
    monkeypatch.setattr(period_history, "stored_settings", lambda _: [past.states[0].shared_settings])
    monkeypatch.setattr(period_history, "stored_numbers", lambda *_: [one.number for one in past.states])

    files = SimpleNamespace(spark=None, root="store")
    return period_history.judge_store(files, MonitorSection(**monitor).keywords())[1], len(read)


def test_the_job_reads_back_as_far_as_an_answer_takes_and_no_further(monkeypatch):
    late = periods(*[day(10)] * 300, *[day(90, provisional=True)] * 90)
    health, read = judged_from_a_store(monkeypatch, late, subject_to=["recall > 0.5"], last=3)
    assert (health.ok, health.frames["constraints"]["failures"][0], 90 + 3 < read < 390) == (False, 3, True)
    dead = periods(*[day(80)] * 5, *[day(0)] * 200)
    health, read = judged_from_a_store(monkeypatch, dead, subject_to=["precision > 0.5"])
    assert (health.ok, "No row was flagged after 2024-06-05" in health.reason, read) == (False, True, 205)
    health, read = judged_from_a_store(monkeypatch, periods(*[day(80)] * 200), subject_to=["recall > 0.5"])
    assert (health.ok, read < 60) == (True, True)


def test_the_example_finds_decembers_drift(cli, monkeypatch):
    monkeypatch.chdir(ROOT)
    flights = ROOT / "spark_eval/data/flights.parquet"
    done = cli("monitor", flights, "--config", "conf/flights_monitor.yaml", "--set", "output=null")
    assert (
        done.status,
        done.out.startswith("Alarm for boosted. Fails 'psi[p_boosted] < 0.25' in 2013-12-23"),
    ) == (0, True)
    rows = pd.read_parquet(flights)
    in_week = (
        rows["time"]
        .dt.tz_convert("America/New_York")
        .dt.strftime("%Y-%m-%d")
        .between("2013-12-16", "2013-12-22")
    )
    assert f"{roc_auc_score(rows['late'][in_week], rows['p_boosted'][in_week]):.4f}" in done.out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "give an input to evaluate, or as output a store"),
        (["p.csv", "--task", "binary"], "time"),
        (["p.csv", "--task", "binary", "--time", "ts", "--require-healthy"], "health needs constraints"),
        (
            ["p.csv", "--task", "binary", "--time", "ts", "--subject-to", "recal > 0.5"],
            "Did you mean 'recall'",
        ),
        (
            [
                "p.csv",
                "--task",
                "binary",
                "--time",
                "ts",
                "--subject-to",
                "f1 > 0.5",
                "--confident",
                "--confidence",
                "false",
            ],
            "needs intervals",
        ),
        (["p.csv", "--task", "binary", "--time", "ts", "--output", "p.csv/store"], "which the job reads"),
        (["--output", "s", "--subject-to", "psi[a] < 0.2"], "needs monitor.reference"),
        (["--output", "s", "--reference", "2024-06-01"], "its since and its until"),
        (["--output", "s", "--at-least", "2"], "needs last to be 2 or more"),
    ],
)
def test_a_slip_is_refused_before_spark_starts(refusal, flags, message):
    assert message in refusal("monitor", *flags)
