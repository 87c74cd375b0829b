"""Each step of a period's write and read meets a 403, a 503 and a cut connection."""

import re

import pytest

import spark_eval as se
from spark_eval.store import publishing
from spark_eval.store.periods import reading, writing
from tests.platforms.s3.bucket import FAULTS
from tests.store.test_periods import days, published, stored

STORE = "s3a://bucket/periods"
DAY = "periods/records/2024/06/02"
RECORD, TABLE = rf"{DAY}/(?!000001)\d+-[^/]+", "periods/metrics/period_key=p-2024-06-02"
BEFORE_THE_COMMIT = {
    "read the terms": "GET ",
    "list the day's records": f"LIST {DAY}/$",
    "upload the record": f"PUT {RECORD}/.*parquet",
}
FROM_THE_COMMIT = {
    "commit the record": f"COPY {RECORD}/part-",
    "commit its rows": f"COPY {TABLE}/part-",
    "delete the old record": f"DELETE {DAY}/000001",
}
READING = ["LIST periods/records/2024", f"LIST {DAY}/$", f"HEAD {DAY}/.*part-", f"GET {DAY}/"]


@pytest.fixture(scope="module")
def two_days(spark, bucket):
    bucket.fill({})
    se.write_periods(STORE, days(spark, 1, 2))
    return bucket.objects()


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(writing, "_COMMIT_RETRIES", 1)
    monkeypatch.setattr(publishing, "_ROUNDS", 2)
    monkeypatch.setattr(publishing, "back_off", lambda _: None)
    for module in (reading, writing):
        monkeypatch.setattr(module, "back_off", lambda _: None)


@pytest.mark.parametrize("step", BEFORE_THE_COMMIT | FROM_THE_COMMIT)
def test_a_write_that_meets_a_fault_leaves_a_whole_period_and_a_retry_mends_the_rest(
    spark, bucket, two_days, step, tmp_path
):
    bucket.fill(two_days)
    caught = 2
    for fault, new in zip(FAULTS, (3, 4, 5), strict=True):
        message = None
        with bucket.failing(fault, (BEFORE_THE_COMMIT | FROM_THE_COMMIT)[step]):
            try:
                se.write_periods(STORE, days(spark, None, new))
            except se.SparkEvalError as error:
                message = str(error)
        assert bucket.failed
        assert message is None or re.search("Cannot write to|cannot be read", message), message
        is_stored = message is None or "is stored, and read_periods opens it" in message
        possible = [new] if is_stored else [caught] if step in BEFORE_THE_COMMIT else [caught, new]
        found = stored(spark, STORE)
        assert found in [{1: 1, 2: one} for one in possible], (fault, message)
        caught = found[2]

    se.write_periods(STORE, days(spark, None, 9))
    copy = bucket.download("periods", tmp_path)
    assert published(copy) == [(1, 1), (2, 9)]
    assert len(list(copy.glob("records/2024/06/02/*/*.parquet"))) == 1


@pytest.mark.parametrize("step", READING)
def test_a_read_that_meets_a_fault_never_leaves_a_period_out(spark, bucket, two_days, step):
    bucket.fill(two_days)
    for fault in FAULTS:
        with bucket.failing(fault, step), pytest.raises(se.SparkEvalError, match="cannot be read"):
            se.read_periods(spark, STORE)
