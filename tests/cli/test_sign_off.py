"""A job with bins, a metric of money, a confident threshold and a confirmation."""

import json

import numpy as np
import pandas as pd
import pytest

import spark_eval as se

CONFIG = """
evaluate:
  task: binary
  scores: p
  key: id
  dataset_column: split
  metrics: [recall, {name: money, like: recall_top_0.1, weight: amount}]
  costs: {1: {0: amount}, 0: {1: 2}}
  slices:
    - {column: income, bins: [20000, 50000.5]}
    - [sex, {column: ts, every: month}]
    - channel
    - {name: large, sql: size > 1000 and channel = 'web'}
tune:
  minimize: expected_cost
  subject_to: precision >= 0.6
  dataset: dev
  confident: true
select:
  maximize: money
  subject_to: [precision >= 0.6, ratio of selection_rate across sex >= 0.5]
  dataset: dev
  confirm_on: test
  confident: true
title: Fraud, spring
"""


def test_from_a_csv_to_a_decision_that_test_does_not_confirm(cli, spark, tmp_path):
    rng, size = np.random.default_rng(0), 1200
    rows = pd.DataFrame(
        {
            "id": range(size),
            "split": np.repeat(["dev", "test"], size // 2),
            "sex": rng.choice(["f", "m"], size),
        }
    )
    rows["label"] = (rng.random(size) < 0.3).astype(int)
    rows["p"] = (rng.random(size) + rows["label"] * np.where(rows["split"] == "dev", 0.6, 0.05)) / 2
    rows = rows.assign(
        amount=rng.integers(1, 90, size), income=rng.integers(0, 90_000, size), size=rng.random(size) * 2000
    )
    rows = rows.assign(
        ts=rng.choice(["2024-03-05 10:00", "2024-04-20 11:30"], size),
        channel=rng.choice(["web", "shop"], size),
    )
    rows.to_csv(tmp_path / "in.csv", index=False)
    (tmp_path / "c.yaml").write_text(CONFIG)
    store, summary, report = (tmp_path / name for name in ("store", "summary.json", "r.html"))
    flags = ["--output", store, "--summary-json", summary, "--report", report, "--require-winner"]
    done = cli("evaluate", tmp_path / "in.csv", "--config", tmp_path / "c.yaml", *flags)

    assert (done.status, "Decision: p is not confirmed on test." in done.out) == (3, True), done
    decision = json.loads(summary.read_text())
    assert (decision["winner"], decision["verdict"], decision["promote"]) == ("p", "not_confirmed", False)
    assert se.read_decision(store)["confirmed"] is False
    assert pd.read_parquet(store / "confirmation")["status"][0] == "failed"
    result, dev = se.read_results(spark, store).evaluation, rows[rows["split"] == "dev"]
    caught = dev.nlargest(60, "p").eval("label * amount").sum() / dev.eval("label * amount").sum()
    assert result.value("money", dataset="dev") == pytest.approx(caught)
    for where, query in [
        ({"income": "[20000, 50000.5)"}, "20000 <= income < 50000.5"),
        ({"sex": "f", "ts": "2024-04"}, "sex == 'f' and ts > '2024-04'"),
        ({"large": True}, "size > 1000 and channel == 'web'"),
    ]:
        assert result.row("recall", dataset="dev", where=where)["rows"] == len(dev.query(query))
    assert all(words in report.read_text(encoding="utf-8") for words in ("Fraud, spring", "in.csv"))

    again = cli("select", store, "--subject-to", "recall > 0.01", "--save", "--require-winner")
    assert (again.status, "Decision: Ship p." in again.out) == (0, True), again
    assert cli("report", store, "--report", report, "--title", "Second look").status == 0
    assert "Second look" in report.read_text(encoding="utf-8")
