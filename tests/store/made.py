"""Small results to store."""

from dataclasses import fields

import pandas as pd

from spark_eval.spark import table_schema
from spark_eval.workers import packed_tables, records
from tests.decisions.built import cell, evaluation, value

ODD = "a.b `c` 'д'/.."


def result(spark, f1=0.8):
    values = [value("old", "f1", 0.7), value(ODD, "f1", f1)]
    values += [value(model, "f1", None, where={ODD: None}, note="no positive") for model in ("old", ODD)]
    thresholds = {"old": None, ODD: float("inf")}
    return evaluation(values, [cell("old", "1", "1", 2**40)], spark, baseline="old", thresholds=thresholds)


def result_by_store(spark, stores, f1=0.8):
    """Two values overall, and two for each store."""
    values = [value("old", "f1", 0.7), value(ODD, "f1", f1)]
    for store in range(stores):
        values += [value(model, "f1", store / stores, where={"store": str(store)}) for model in ("old", ODD)]
    return evaluation(values, [cell("old", "1", "1", 2**40)], spark, baseline="old")


def shrink_pieces(patch, rows, size):
    """So that a small table is stored as a large one is. `patch` is a MonkeyPatch."""
    for module in (packed_tables, table_schema):
        patch.setattr(module, "BLOCK_ROWS", rows)
    for module in (packed_tables, records):
        patch.setattr(module, "PIECE_BYTES", size)


def assert_same(found, expected):
    for field in fields(expected):
        if field.name not in ("frames", "spark", "fingerprints", "evaluation"):
            assert getattr(found, field.name) == getattr(expected, field.name), field.name
    assert set(found.frames) == set(expected.frames)
    for name, table in expected.frames.items():
        pd.testing.assert_frame_equal(found.frames[name], table.reset_index(drop=True), check_exact=True)


def published_f1(path):
    """What a plain reader sees of the newer model."""
    rows = pd.read_parquet(path / "metrics")
    rows = rows[(rows["model"] == ODD) & (rows["slice"] == "overall")]
    return sorted(zip(rows["run_id"], rows["value"], strict=True))


def snapshot(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}
