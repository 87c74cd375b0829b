"""Tables that are too large for a record's own file, with the sizes turned down."""

import json
import shutil

import pandas as pd
import pytest

import spark_eval as se
from spark_eval.store import catalog
from spark_eval.store.files import StoreError
from spark_eval.store.layout import run_key
from spark_eval.store.writing import StoredRun
from spark_eval.workers.packed_tables import unpack
from tests.store.made import ODD, assert_same, published_f1, result, result_by_store, shrink_pieces, snapshot

STORES = 29
VALUES = 2 + 2 * STORES


def with_selection(found):
    return {"result": found, "selection": se.select(found, maximize="f1")}


@pytest.fixture(scope="module")
def both_formats(spark, tmp_path_factory):
    path = tmp_path_factory.mktemp("pieces") / "my [store]"
    se.write_results(path, result(spark, 0.6), run_id="small")
    with pytest.MonkeyPatch.context() as patch:
        shrink_pieces(patch, rows=10, size=2500)
        se.write_results(path, **with_selection(result_by_store(spark, STORES)), run_id="large")
    return path


@pytest.fixture
def store(both_formats, tmp_path, monkeypatch):
    shrink_pieces(monkeypatch, rows=10, size=2500)
    return shutil.copytree(both_formats, tmp_path / "store")


def manifest(store, run_id):
    (file,) = (store / "records" / run_key(run_id)).glob("*/*.parquet")
    return json.loads(unpack(file.read_bytes())["content"][0].as_py())


def counts(df):
    return dict(map(tuple, df.groupBy("run_id").count().collect()))


def test_only_a_large_run_has_pieces(both_formats):
    small, large = manifest(both_formats, "small"), manifest(both_formats, "large")
    assert (small["format_version"], "pieces" in small) == (3, False)
    assert (large["format_version"], len(large["pieces"]["metrics"]) > 1) == (3, True)


def test_every_reader_gets_the_whole_run(spark, both_formats):
    expected, found = with_selection(result_by_store(None, STORES)), se.read_results(spark, both_formats)
    assert_same(found.evaluation, expected["result"])
    assert_same(found.selection, expected["selection"])
    assert se.read_decision(both_formats) == expected["selection"].summary()
    assert counts(se.read_history(spark, both_formats)) == {"small": 4, "large": VALUES}
    plain = pd.read_parquet(both_formats / "metrics").query("run_id == 'large'")
    assert sorted(plain["value"]) == sorted(expected["result"].frames["metrics"]["value"])
    assert set(plain["finished_at"].map(pd.Timestamp.timestamp)) == {found.finished_at.timestamp()}


def test_catalog_tables_get_every_row(spark, store):
    catalog.write_tables(spark, "in_pieces", str(store), "large")
    assert counts(spark.table("in_pieces_metrics")) == {"large": VALUES}


def test_a_results_spark_table_is_the_same_in_pieces(spark, monkeypatch):
    whole = result_by_store(spark, STORES).metrics
    shrink_pieces(monkeypatch, rows=10, size=2500)
    in_pieces = result_by_store(spark, STORES).metrics
    assert in_pieces.schema == whole.schema
    assert in_pieces.collect() == whole.collect()


@pytest.mark.parametrize("harm", ["cut", "deleted", "swapped"])
def test_a_piece_that_is_not_the_one_written_is_named(spark, store, harm):
    first, second, *_ = sorted(store.glob("records/*/*-pieces/metrics-*/*.parquet"))
    (checksums,) = first.parent.glob(".part*.crc")
    if harm == "cut":
        first.write_bytes(first.read_bytes()[:-50])
    else:
        checksums.unlink()
        first.unlink()
    if harm == "swapped":
        shutil.copy(second, first)
    fault = "is missing" if harm == "deleted" else "does not match its checksum"
    for read in (se.read_results, se.read_history):
        with pytest.raises(se.SparkEvalError, match=rf"is damaged: its piece \S+/metrics-0000 {fault}"):
            read(spark, store)
    assert se.read_decision(store)["winner"] == ODD
    assert se.read_results(spark, store, "small").evaluation.value("f1", ODD) == 0.6


def test_pieces_without_their_record_change_nothing(spark, store, monkeypatch):
    write = StoredRun._write

    def only_pieces(entry, record, folder):
        if "-pieces/" not in folder:
            raise StoreError("Cannot write")
        write(entry, record, folder)

    monkeypatch.setattr(StoredRun, "_write", only_pieces)
    with pytest.raises(se.SparkEvalError, match="Cannot write"):
        se.write_results(store, result_by_store(spark, 12, f1=0.1), run_id="large")
    assert se.read_results(spark, store, "large").evaluation.value("f1", ODD) == 0.8
    assert counts(se.read_history(spark, store)) == {"small": 4, "large": VALUES}


def test_a_skipping_retry_mends_a_large_table_and_then_leaves_it_alone(spark, store):
    (small,), (large,) = (
        (store / "metrics" / f"run_key={run_key(run_id)}").glob("*.parquet") for run_id in ("small", "large")
    )
    (large.parent / f".{large.name}.crc").unlink()
    shutil.copy(small, large)
    assert se.check_destination(spark, store, "large", "skip") is False
    assert published_f1(store) == [("large", 0.8), ("small", 0.6)]
    mended = snapshot(store)
    assert se.check_destination(spark, store, "large", "skip") is False
    assert snapshot(store) == mended
