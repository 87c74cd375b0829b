"""Jobs that write to one store at once."""

import pandas as pd

import spark_eval as se
from tests.platforms.faults import work

THRESHOLDS = {"a": 0.35, "b": 0.4, "c": 0.45, "d": 0.55}


def test_four_runs_all_land_and_two_of_one_id_leave_one(spark, submit, attach, table, tmp_path):
    """All six are let go together at their first write, in a store that does not exist yet."""
    store = tmp_path / "store"
    jobs = [submit(work.evaluation(table, store, "same", work.OLD), "write 1")]
    for run_id, threshold in {"same": work.NEW, **THRESHOLDS}.items():
        jobs.append(attach(work.evaluation(table, store, run_id, threshold), "write 1"))
    for job in jobs:
        job.wait_for_pause()
    assert not store.exists()
    for job in jobs:
        job.go_on()
    for job in jobs:
        job.ends_with(0)

    assert len(list(store.glob("records/r-same-*/*/*.parquet"))) == 2
    same = work.NEW if work.decided_f1(store, "same") == work.f1_at(work.NEW) else work.OLD
    for run_id, threshold in {"same": same, **THRESHOLDS}.items():
        work.assert_published(spark, store, run_id, threshold)
    history = se.read_history(spark, store).where("model = 'strong'").select("run_id").collect()
    assert sorted(row.run_id for row in history) == [*THRESHOLDS, "same"]
    assert len(pd.read_parquet(store / "selection").query("selected")) == 5


def test_writers_of_periods_all_land_and_two_of_one_day_leave_one(spark, attach, table, tmp_path):
    store = tmp_path / "store"
    writes = [(1, 2), (2, 4), (3, 5, 1000)]
    jobs = [attach(work.monitoring(table, store, *write), "write 1") for write in writes]
    for job in jobs:
        job.wait_for_pause()
    for job in jobs:
        job.go_on()
    for job in jobs:
        job.ends_with(0)

    found = work.f1_by_day(spark, store)
    assert found in (
        [work.f1_on(1), work.f1_on(2), work.f1_on(3, rows), work.f1_on(4, 1000)]
        for rows in (1000, work.COUNT)
    )
    assert work.plain_f1_by_day(store) == found
