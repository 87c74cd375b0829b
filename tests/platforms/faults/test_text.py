"""Odd names and credentials, from a job's config to what other tools read."""

import json
from collections import Counter

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import f1_score, recall_score, roc_auc_score

import spark_eval as se
from tests.platforms.faults import work

LABEL, KEY, PLACE, PART = "is.late", "row `id`", "город/../'x\"", "a.b `c` 部"
SCORES = {"../model v1.2": "p.`old`", "модель'); DROP TABLE t; --\\": "p {new} ${x} 100%"}
PLACES = ["../..", 'O\'Hare "T`1`"', "東京/大阪", "a=b, c", "\\' OR '1'='1", "{0} %s ${env:HOME}"]
RUN_ID = "../../ночь `1`/'a' \"b\":+*"
PARTS = {"../up": 0.5, "тест/'x'": 0.3, "a=b%20:*": 0.2}
ROWS = work.ROWS[:600].drop(columns="day").assign(shop=[PLACES[row // 100] for row in range(600)])
ROWS = ROWS.set_axis([KEY, LABEL, PLACE, *SCORES.values()], axis="columns")
SECRET, OTHER_SECRET = "hunter2hunter2", "swordfish7swordfish"


@pytest.fixture
def config(tmp_path):
    def call(**sections):
        file = tmp_path / "job.json"
        file.write_text(json.dumps(sections, ensure_ascii=False, default=str), encoding="utf-8")
        return file

    return call


def quoted(name):
    return "`" + name.replace("`", "``") + "`"


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_odd_names_come_through_the_evaluate_job_unchanged(spark, job, config, tmp_path, kind):
    source, store = tmp_path / f"rows.{kind}", tmp_path / "a/b/store"
    getattr(ROWS, f"to_{kind}")(source, index=False)
    old, new = SCORES
    evaluate = {"task": "binary", "label": LABEL, "key": KEY, "scores": SCORES, "baseline": old}
    evaluate |= {"metrics": ["roc_auc"], "slices": [PLACE], "confidence": 0.95}
    select = {"maximize": "f1", "subject_to": [f"recall >= 0.3 for each {quoted(PLACE)}"]}
    file = config(input=source, evaluate=evaluate, select=select, output=store, run_id=RUN_ID)
    job(["evaluate", "--config", file, "--summary-json", store / "summary.json"])

    run = se.read_results(spark, store, RUN_ID)
    plain = pd.read_parquet(store / "metrics")
    assert set(plain["run_id"]) == {run.run_id} == {RUN_ID}
    for place, rows in ROWS.groupby(PLACE):
        own = plain[[list(values) == [place] for values in plain["slice_values"]]]
        assert set(own["slice_columns"].map(tuple)) == {(PLACE,)}
        for model, column in SCORES.items():
            expected = {
                "roc_auc": roc_auc_score(rows[LABEL], rows[column]),
                "recall": recall_score(rows[LABEL], rows[column] >= 0.5),
                "f1": f1_score(rows[LABEL], rows[column] >= 0.5),
            }
            values = own[own["model"] == model].set_index("metric")["value"].to_dict()
            assert values == pytest.approx(expected)
            assert run.evaluation.value("f1", model, where={PLACE: place}) == pytest.approx(expected["f1"])
    summary = json.loads((store / "summary.json").read_text())
    assert (summary["run_id"], summary["baseline"], summary["winner"]) == (RUN_ID, old, new)
    assert se.read_decision(store, RUN_ID)["winner"] == new
    assert {path for path in tmp_path.rglob("*") if store not in path.parents} == {
        *(source, file, tmp_path / "a", tmp_path / "a/b", store)
    }


def test_odd_names_come_through_the_split_job_unchanged(spark, job, config, tmp_path):
    source, out = tmp_path / "rows.parquet", tmp_path / "a/parts"
    ROWS.to_parquet(source)
    split = {"parts": PARTS, "key": KEY, "stratify": PLACE, "output_column": PART}
    argv = ["split", "--config", config(input=source, split=split, output=out)]
    job(argv)
    job(argv)  # which must find the odd folders again, to replace them

    written = pd.read_parquet(out).sort_values(KEY, ignore_index=True)
    pd.testing.assert_frame_equal(written.drop(columns=PART), ROWS, check_dtype=False)
    assert Counter(zip(written[PART], written[PLACE], strict=True)) == {
        (part, place): round(100 * share) for part, share in PARTS.items() for place in PLACES
    }
    assert list(out.parent.iterdir()) == [out]

    evaluate = {"task": "binary", "label": LABEL, "scores": SCORES, "dataset_column": PART, "metrics": "f1"}
    job(["evaluate", "--config", config(input=out, evaluate=evaluate, output=tmp_path / "store")])
    found = se.read_results(spark, tmp_path / "store").evaluation
    for part, rows in written.groupby(PART, observed=True):
        for model, column in SCORES.items():
            expected = f1_score(rows[LABEL], rows[column] >= 0.5)
            assert found.value("f1", model, dataset=part) == pytest.approx(expected)


def stored_text(file):
    """Parquet is compressed, and a record holds more Parquet, so a search of the bytes would find nothing."""
    content = file if isinstance(file, bytes) else file.read_bytes()
    if not content.startswith(b"PAR1"):
        return content.decode(errors="replace")
    table = pq.ParquetFile(pa.BufferReader(content)).read()
    values = [value for row in table.to_pylist() for value in row.values()]
    return " ".join(
        [str(table.schema), *(stored_text(v) if isinstance(v, bytes) else str(v) for v in values)]
    )


def test_credentials_reach_neither_sparks_logs_nor_the_output(submit, config, tmp_path):
    """Derby comes with Spark, and runs inside the JVM."""
    rows = "(1, 0.9), (0, 0.6), (1, 0.4), (0, 0.1), (1, 0.8)"
    options = {
        "url": f"jdbc:derby:memory:predictions;create=true;password={SECRET}",
        "query": f'SELECT * FROM (VALUES {rows}) AS rows_ ("label", "marked_model")',
        "user": "reader",
        "password": "${DATABASE_PASSWORD}",
    }
    out = tmp_path / "out"
    file = config(
        input={"format": "jdbc", "options": options},
        evaluate={"task": "binary", "scores": "marked_model", "metrics": "f1"},
        select={"maximize": "f1"},
        output=out / "store",
        summary_json=out / "summary.json",
    )
    driver = submit(
        ["evaluate", "--config", file, "--verbose"], environment={"DATABASE_PASSWORD": OTHER_SECRET}
    )
    log = driver.ends_with(0)

    # Two of the three positives are found, with one false alarm.
    assert se.read_decision(out / "store")["models"][0]["objective"] == pytest.approx(2 / 3)
    (event_log,) = driver.folder.glob("local-*")
    (record,) = out.glob("store/records/r-*/*/*.parquet")
    assert "INFO DAGScheduler" in log
    assert "JDBCRelation" in event_log.read_text()
    assert "marked_model" in stored_text(record)
    stored = [stored_text(file) for file in out.rglob("*") if file.is_file()]
    for text in [log, event_log.read_text(), *stored]:
        assert SECRET not in text
        assert OTHER_SECRET not in text


def test_credentials_in_the_url_of_an_input_or_an_output_reach_no_log(job, table, tmp_path):
    """No filesystem has this scheme, so nothing is contacted."""
    url = f"nosuchfs://reader:{SECRET}@bucket/rows"
    for argv in (
        work.evaluation(url, tmp_path / "store", "run", work.OLD),
        work.evaluation(table, url, "run", work.OLD),
        work.split(url, tmp_path / "parts", work.NEW_PARTS),
        work.split(table, url, work.NEW_PARTS),
        ["select", url],
        ["evaluate", "--config", url],
    ):
        printed = job([*argv, "--verbose"], status=2)
        assert "nosuchfs" in printed
        assert SECRET not in printed
