import hashlib
import json
import random
import re
import subprocess
import sys
from dataclasses import replace

import pyarrow as pa
import pytest
from pyspark import cloudpickle

from spark_eval import select
from spark_eval.cross_validation.cross_validation import SUMMARY, CrossValidation
from spark_eval.spark.sessions import ship_worker_code
from spark_eval.store.layout import run_key
from spark_eval.store.run import run_from_record
from spark_eval.workers.packed_tables import pack
from spark_eval.workers.records import FORMAT_VERSION, UnreadableRecord, _verify, decode
from tests.store.made import ODD, assert_same, result
from tests.support import record_of

RECORD = record_of("nightly", result(None))


def with_manifest(record, **changes):
    manifest, *tables = record.to_arrow().to_pylist()
    content = json.dumps(json.loads(manifest["content"]) | changes).encode()
    manifest |= {"content": content, "sha256": hashlib.sha256(content).hexdigest()}
    return pack(pa.Table.from_pylist([manifest, *tables]))


def test_a_newer_format_asks_for_an_upgrade():
    newer = FORMAT_VERSION + 1
    with pytest.raises(UnreadableRecord, match=rf"version {newer}, written by spark-eval 9\.0.*Upgrade"):
        decode(with_manifest(RECORD, format_version=newer, written_by="9.0", tables=None))


def test_new_tables_columns_and_fields_need_no_new_format():
    metrics = RECORD.table("metrics").drop(["note"]).append_column("later", pa.array([1] * 4))
    tables = {name: table for name, table in RECORD.tables.items() if name != "curves"}
    stored = RECORD.results["evaluation"]
    results = {
        "evaluation": stored | {"later": 1, "settings": stored["settings"] | {"later": 1}},
        "later": {},
    }
    record = replace(
        RECORD, tables=tables | {"metrics": pack(metrics), "later": pack(metrics)}, results=results
    )
    found = run_from_record(decode(with_manifest(record, later=1)), None).evaluation
    assert found.value("f1", ODD) == 0.8
    assert found.frames["metrics"]["note"].isna().all()
    assert found.frames["curves"].empty


def test_no_changed_byte_goes_unnoticed():
    rng, file, refused = random.Random(0), pack(RECORD.to_arrow()), 0
    for _ in range(500):
        changed = bytearray(file)
        changed[rng.randrange(len(file))] ^= 1 << rng.randrange(8)
        try:
            found = decode(bytes(changed))
        except UnreadableRecord:
            refused += 1
            continue
        assert found == RECORD
    assert refused > 100


def test_a_cross_validation_can_be_chosen_from_again():
    means = [{"model": "old", "metric": "f1", "mean": 0.9}, {"model": ODD, "metric": "f1", "mean": 0.1}]
    folds = CrossValidation(
        result(None, 0.3), result(None, 0.95), {"summary": SUMMARY.from_rows(means)}, "mean", ["n"]
    )
    run = run_from_record(decode(pack(record_of("cv", folds).to_arrow())), None)
    assert_same(run.evaluation, folds.evaluation)
    assert_same(run.cross_validation.pooled, folds.pooled)
    assert (select(run.result, maximize="f1").winner, run.result.notes) == ("old", ["n"])


def test_every_run_id_gets_a_safe_folder_of_its_own():
    ids = ["a", "A", "a ", "a/", "..", "001", "1", "_x=y", "夜", "日", "\x00", "x" * 5000, "x" * 5001]
    keys = [run_key(run_id) for run_id in ids]
    assert len(set(keys)) == len(ids)
    assert all(re.fullmatch("r[a-z0-9-]{1,80}", key) for key in keys)
    assert run_key("Nightly 1") == "r-nightly-1-" + hashlib.sha256(b"Nightly 1").hexdigest()[:20]


def test_a_worker_without_this_package_can_decode_a_record():
    ship_worker_code()
    task = cloudpickle.dumps((_verify, pack(RECORD.to_arrow())))
    worker = (
        "import pickle, sys; sys.modules['spark_eval'] = None; "
        "finding, file = pickle.load(sys.stdin.buffer); "
        "print(*finding(file, 'metrics'), finding(file[:-1], 'metrics')['problem'][:10])"
    )
    done = subprocess.run([sys.executable, "-c", worker], input=task, capture_output=True, check=True)
    assert done.stdout.decode().strip() == "checksum pieces is damaged"
