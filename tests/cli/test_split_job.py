import json
import shutil

import duckdb
import pandas as pd
import pytest

import spark_eval as se
from spark_eval.cli.session import Session
from spark_eval.store.splits.folder import SplitFolder

HALVES = ["--parts", "train=0.8", "test=0.2", "--key", "id"]


@pytest.fixture
def rows(tmp_path):
    path = tmp_path / "rows.parquet"
    ids = range(100)
    pd.DataFrame({"id": ids, "y": [int(i < 10) for i in ids], "day": [i // 10 for i in ids]}).to_parquet(path)
    return path


def summary(folder):
    [file] = (folder / "_summary").glob("part-*")
    return [json.loads(line) for line in file.read_text().splitlines()]


def files(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_a_split_is_plain_parquet_with_a_summary_and_is_kept_on_request(spark, cli, rows, tmp_path):
    out = tmp_path / "out [1]"
    job = ["split", rows, *HALVES, "--stratify", "y", "--seed", 7, "--output", out]
    done = cli(*job)
    assert done.status == 0, done.err
    assert done.out.splitlines()[:3] == [
        "split  rows  of all  class 0  class 1",
        "train    80   80.0%    90.0%    10.0%",
        "test     20   20.0%    90.0%    10.0%",
    ]
    expected = se.split(
        spark.read.parquet(str(rows)), {"train": 0.8, "test": 0.2}, key="id", stratify="y", seed=7
    )
    written = pd.read_parquet(out)
    assert sorted(zip(written["id"], written["split"], strict=True)) == sorted(
        map(tuple, expected.select("id", "split").collect())
    )
    assert summary(out)[-1] == {"split": "test", "class": "1", "rows": 2, "share": 0.1}

    before = files(out)
    assert cli(*job, "--if-exists", "skip").out == done.out
    assert "holds a finished split" in cli(*job, "--if-exists", "error").err
    assert "must sum to 1" in cli("split", rows, "--parts", "a=0.5", "b=0.4", "--output", out).err.replace(
        "add up", "sum"
    )
    (out / "split=test" / "notes.txt").write_text("mine")
    assert "notes.txt" in cli(*job).err
    assert files(out) == before | {out / "split=test" / "notes.txt": b"mine"}


def test_time_folds_are_partitioned_by_fold_and_split(cli, rows, tmp_path):
    done = cli(
        "split", rows, "--time", "day", "--cutoffs", 4, 8, "--window", "expanding", "--output", tmp_path / "o"
    )
    assert done.status == 0, done.err
    written = duckdb.read_parquet(f"{tmp_path}/o/**/*.parquet", hive_partitioning=True)
    spans = written.aggregate("fold, split, min(day), max(day), count(*)").order("fold, split")
    expected = [(0, "test", 4, 7, 40), (0, "train", 0, 3, 40), (1, "test", 8, 9, 20), (1, "train", 0, 7, 80)]
    assert spans.fetchall() == expected


def test_a_csv_keeps_its_codes_and_without_output_is_only_counted(cli, tmp_path):
    (tmp_path / "in.csv").write_text("id;shop\n007;01\n7;01\n8;1\n9;1\n")
    done = cli("split", tmp_path / "in.csv", "--folds", "loo", "--key", "id", "--label", "shop")
    assert [line.split()[:2] for line in done.out.splitlines()[1:5]] == [
        [str(fold), "1"] for fold in range(4)
    ]
    assert "Nothing was written" in done.out


def test_a_rewrite_that_dies_is_not_taken_for_finished_and_a_retry_mends_it(cli, rows, tmp_path, monkeypatch):
    out = tmp_path / "out"
    monkeypatch.setattr(Session, "shares_our_disk", False)  # as on a cluster: through Spark alone
    assert cli("split", rows, "--folds", 3, "--key", "id", "--output", out).status == 0
    (out / ".keep").write_text("mine")

    def die(*_):
        # What a driver killed in Spark's commit leaves: some files in place, and others still staged.
        shutil.copytree(out / "split=train", out / "_temporary/0/task_202401010000_0001_m_000000/split=train")
        shutil.rmtree(out / "split=train")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(SplitFolder, "finish", die)
        assert cli("split", rows, *HALVES, "--output", out, "--if-exists", "replace").status == 130
    assert not list(out.rglob("_SUCCESS"))
    for path in (out, out / "split=test"):
        assert "has not finished" in cli("evaluate", path, "--task", "binary", "--label", "y").err

    assert cli("split", rows, *HALVES, "--output", out, "--if-exists", "skip").status == 0
    written = pd.read_parquet(out)
    assert sorted(written["id"]) == list(range(100))
    assert list(written.columns) == ["id", "y", "day", "split"]
    assert summary(out) == [{"split": "train", "rows": 80}, {"split": "test", "rows": 20}]
    assert (out / ".keep").read_text() == "mine"


def test_a_damaged_summary_is_not_taken_for_an_unfinished_split(cli, rows, tmp_path):
    job = ["split", rows, *HALVES, "--output", tmp_path / "out"]
    assert cli(*job).status == 0
    (file,) = tmp_path.glob("out/_summary/part-*")
    file.write_bytes(file.read_bytes()[:-5])
    before = files(tmp_path)
    for if_exists in ("skip", "error"):
        assert "is damaged, so its rows may or may not be complete" in cli(*job, "--if-exists", if_exists).err
    assert files(tmp_path) == before
    assert "is damaged" in cli(*job).err
    assert cli(*job, "--if-exists", "replace").status == 0
    assert summary(tmp_path / "out")[0] == {"split": "train", "rows": 80}


def test_a_table_that_someone_else_wrote_is_left_alone(spark, cli, rows, tmp_path):
    theirs = tmp_path / "theirs"
    spark.range(1).selectExpr("id", "'train' AS split").write.partitionBy("split").parquet(str(theirs))
    before = files(theirs)
    done = cli("split", rows, *HALVES, "--output", theirs)
    assert done.status == 2
    assert "files that no split job wrote" in done.err
    assert files(theirs) == before


def test_an_input_that_changes_between_passes_is_refused(cli, rows, tmp_path, monkeypatch, through_connect):
    out = tmp_path / "out"
    done = cli(
        "split", rows, *HALVES, "--output", out, "--filter", "reflect('java.lang.Math', 'random') < '0.5'"
    )
    assert (done.status, "different rows" in done.err, out.exists()) == (2, True, through_connect)
    assert {path.name for path in out.glob("*")} <= {"_claim"}

    write = SplitFolder.write_rows
    monkeypatch.setattr(
        SplitFolder, "write_rows", lambda self, df, by: write(self, df.replace(5, 500, "id"), by)
    )
    assert "different rows" in cli("split", rows, *HALVES, "--output", out).err
    assert not [*out.rglob("*.parquet"), *out.glob("_summary/part-*")]


def test_an_output_that_overlaps_the_input_is_refused(refusal, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "data")
    for output in ("data", "data/", "x/../data", "link", "data/split"):
        assert "which the job reads" in refusal(
            "split", tmp_path / "data", "--output", f"file://{tmp_path}/{output}"
        )
    assert "lies inside the output" in refusal(
        "split", tmp_path / "data/*.csv", "--output", tmp_path / "data"
    )
    assert "which the job reads" in refusal("split", "s3a://bucket/a/", "--output", "s3://bucket/a")


def test_a_key_that_the_kind_of_split_ignores_is_refused(refusal):
    message = refusal("split", "in.csv", "--time", "day", "--stratify", "y")
    assert "--stratify: the other keys ask for split_by_time, which takes no stratify" in message
    assert "either parts or folds" in refusal("split", "in.csv", "--parts", "auto", "--folds", 5)
