"""Each step of a write and of a read meets a 403, a 503 and a cut connection."""

import re

import pytest

import spark_eval as se
from spark_eval.spark.exceptions import SPARK_ERRORS
from spark_eval.store import publishing
from tests.platforms.s3.bucket import FAULTS
from tests.store.made import ODD, published_f1, result, result_by_store, shrink_pieces
from tests.support import with_settings

STORE = "s3a://bucket/runs"
RUN = r"runs/records/r-nightly-\w+"
RECORD, TABLE = rf"{RUN}/(?!000001)\d+-[^/]+", r"runs/metrics/run_key=r-nightly-\w+"
BEFORE_THE_COMMIT = {
    "look for the run": rf"HEAD {RUN}$",
    "list its records": rf"LIST {RUN}/$",
    "look for the claim": "(HEAD|LIST) runs/records/claims",
    "look at the record's folder": rf"(HEAD|LIST) {RECORD}",
    "make that folder": rf"PUT {RECORD}/_temporary/.*/$",
    "upload the record": rf"PUT {RECORD}/.*parquet",
    "commit the task": rf"COPY {RECORD}/_temporary",
}
FROM_THE_COMMIT = {
    "commit the record": rf"COPY {RECORD}/part-",
    "clear up after it": rf"DELETE {RECORD}",
    "mark it": rf"PUT {RECORD}/_SUCCESS",
    "look at a table": rf"(HEAD|LIST) {TABLE}",
    "delete its rows": rf"DELETE {TABLE}",
    "upload its rows": rf"PUT {TABLE}",
    "commit its rows": rf"COPY {TABLE}/part-",
    "read back": "GET ",
}
READING = {
    "list the store": "LIST runs/records/$",
    "list the run": f"LIST {RUN}/$",
    "list the record's folder": rf"LIST {RUN}/[^/]+\d\w*/$",
    "list the pieces": f"LIST {RUN}/.*-pieces/",
    "look at the record": f"HEAD {RUN}/[^/]+/part-",
    "get the record": f"GET {RUN}/[^/]+/part-",
    "look at a piece": "HEAD .*-pieces/.*part-",
    "get a piece": "GET .*-pieces/",
}


@pytest.fixture(scope="module")
def two_runs(spark, bucket):
    bucket.fill({})
    se.write_results(STORE, result(spark, 0.05), run_id="other")
    se.write_results(STORE, result(spark, 0.1), run_id="nightly")
    return bucket.objects()


@pytest.fixture(scope="module")
def in_pieces(spark, bucket):
    bucket.fill({})
    with pytest.MonkeyPatch.context() as patch:
        shrink_pieces(patch, rows=10, size=2500)
        large = result_by_store(spark, 9)
        se.write_results(STORE, result(spark), run_id="other")
        se.write_results(STORE, large, selection=se.select(large, maximize="f1"), run_id="nightly")
    return bucket.objects()


def stored_f1(spark):
    return se.read_results(spark, STORE, "nightly").evaluation.value("f1", ODD)


@pytest.mark.parametrize("step", BEFORE_THE_COMMIT | FROM_THE_COMMIT)
def test_a_write_that_meets_a_fault_leaves_a_whole_run_and_a_retry_mends_the_rest(
    spark, bucket, two_runs, step, tmp_path, monkeypatch
):
    monkeypatch.setattr(publishing, "back_off", lambda _: None)
    monkeypatch.setattr(publishing, "_ROUNDS", 2)
    bucket.fill(two_runs)
    f1 = 0.1
    for fault, new in zip(FAULTS, (0.2, 0.3, 0.4), strict=True):
        message = None
        with bucket.failing(fault, (BEFORE_THE_COMMIT | FROM_THE_COMMIT)[step]):
            try:
                se.write_results(STORE, result(spark, new), run_id="nightly")
            except se.SparkEvalError as error:
                message = str(error)
        assert bucket.failed
        if message is None:
            assert published_f1(bucket.download("runs", tmp_path / fault))[0] == ("nightly", new)
        else:
            assert re.search("Cannot write to|cannot be read", message), message
        is_stored = message is None or "is stored, and read_results opens it" in message
        possible = [new] if is_stored else [f1] if step in BEFORE_THE_COMMIT else [f1, new]
        f1 = stored_f1(spark)
        assert f1 in possible, (fault, message)

    se.write_results(STORE, result(spark, 0.9), run_id="nightly", if_exists="skip")
    assert published_f1(bucket.download("runs", tmp_path / "mended")) == [("nightly", f1), ("other", 0.05)]
    assert {key: old for key, old in two_runs.items() if "r-other" in key}.items() <= bucket.objects().items()


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("if_exists", ["error", "skip"])
def test_a_run_that_cannot_be_listed_is_not_written_over(spark, bucket, two_runs, fault, if_exists):
    bucket.fill(two_runs)
    for pattern in (f"LIST {RUN}/$", f"LIST {RUN}/000001"):
        with bucket.failing(fault, pattern), pytest.raises(se.SparkEvalError, match="cannot be read"):
            se.write_results(STORE, result(spark, 0.9), run_id="nightly", if_exists=if_exists)
    assert bucket.objects() == two_runs


# In Hadoop's words, or in pyarrow's.
CAUSES = {
    "403": "Status Code: 403|ACCESS_DENIED",
    "503": "(?i:status code:|http status) 503|SERVICE_UNAVAILABLE|SLOW_DOWN",
    "cut": "failed to respond|Premature end|different length|Connection reset|NETWORK_CONNECTION",
}
READERS = {
    "read_results": (lambda spark: len(se.read_results(spark, STORE).evaluation.frames["metrics"]), 20),
    "read_history": (lambda spark: len(se.read_history(spark, STORE).collect()), 4 + 20),
    "read_decision": (lambda _: se.read_decision(STORE)["winner"], ODD),
}


@pytest.mark.parametrize("step", READING)
def test_a_read_that_meets_a_fault_is_right_or_says_that_it_could_not_read(spark, bucket, in_pieces, step):
    bucket.fill(in_pieces)
    for fault in FAULTS:
        met = []
        for name, (read, expected) in READERS.items():
            with bucket.failing(fault, READING[step]):
                try:
                    outcome = read(spark)
                except se.SparkEvalError as error:
                    outcome = str(error)
            met += bucket.failed
            if outcome != expected:
                assert bucket.failed
                assert re.match(rf"{STORE} cannot be read", str(outcome)), (name, fault, outcome)
                assert re.search(CAUSES[fault], outcome)
        assert met


@pytest.mark.parametrize("fault", FAULTS)
def test_a_history_that_has_been_returned_fails_rather_than_lose_a_run(spark, bucket, in_pieces, fault):
    bucket.fill(in_pieces)
    with with_settings(spark, {"spark.sql.files.ignoreCorruptFiles": "true"}):
        history = se.read_history(spark, STORE)
        with bucket.failing(fault, "HEAD .*r-other"), pytest.raises(SPARK_ERRORS, match="r-other"):
            history.collect()
    assert len(history.select("*").collect()) == 4 + 20
