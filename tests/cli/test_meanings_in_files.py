"""The jobs read ranks, padding, separated lists and empty days from text files as Python does."""

import pandas as pd
import pytest
from pytest import approx

import spark_eval as se


def written(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


@pytest.fixture
def value(cli, tmp_path):
    def call(*words):
        done = cli("evaluate", *words, "--output", tmp_path / "runs", "--run-id", "only")
        assert done.status == 0, done.err
        return pd.read_parquet(tmp_path / "runs/metrics")["value"].tolist()

    return call


def test_a_trec_run_and_its_qrels(cli, value, tmp_path):
    run = written(tmp_path, "run.csv", "q,doc,rank,score\n1,D1,1,30\n1,D2,2,20\n2,D1,1,9\n2,D3,2,8\n")
    qrels = written(tmp_path, "qrels.csv", "q,iter,doc,rel\n1,0,D1,-2\n1,0,D2,2\n2,0,D1,1\n2,0,D3,0\n")
    job = [
        run,
        "--truth",
        qrels,
        "--task",
        "ranking",
        "--query",
        "q",
        "--item",
        "doc",
        "--metrics",
        "mrr_at_2",
    ]
    assert "pass label='rel'" in cli("evaluate", *job, "--scores", "score").err
    assert "lower_is_better" in cli("evaluate", *job, "--scores", "rank", "--label", "rel").err
    assert (
        value(*job, "--label", "rel", "--scores", "score", "rank", "--lower-is-better", "rank=true")
        == [0.75] * 2
    )


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize(("separator", "option"), [(" ", "space"), ("|", "|")])
def test_items_between_a_separator(cli, value, tmp_path, suffix, separator, option):
    rows = {"label": ["0101 0102", "102", "7"], "prediction": ["0102 101", "-1 102", ""]}
    table, path = pd.DataFrame(rows).replace(" ", separator, regex=True), tmp_path / f"rows.{suffix}"
    getattr(table, "to_excel" if suffix == "xlsx" else f"to_{suffix}")(path, index=False)
    job = [path, "--task", "ranking", "--metrics", "recall_at_1"]
    assert "set input.options.list_separator" in cli("evaluate", *job).err
    assert value(*job, "--set", f"input.options.list_separator={option}", "--padding", "-1") == [
        (1 / 2 + 1 + 0) / 3
    ]


def test_a_label_column_for_each_class(value, tmp_path):
    rows = written(tmp_path, "rows.csv", "cat,dog,prediction\n1,0,cat;dog\n1,1,dog\n0,0,\n")
    job = [rows, "--task", "multilabel", "--label", "cat", "dog", "--metrics", "f1_micro"]
    assert value(*job, "--set", "input.options.list_separator=;") == approx([2 * 2 / (3 + 3)])


def test_multi_hot_and_no_padding_as_flags(value, tmp_path):
    rows = written(tmp_path, "rows.csv", 'label,prediction,other\n"[0, 1]","[1, 1]",[-1]\n')
    job = [rows, "--task", "multilabel", "--metrics", "precision_micro"]
    assert value(*job, "--multi-hot") == [0.5]
    assert value(*job, "--label", "other", "--predictions", "other", "--padding", "[]") == [1]


def test_prophets_band_is_spoken_of(cli, tmp_path):
    rows = written(tmp_path, "rows.csv", "ds,y,yhat,yhat_lower,yhat_upper\n2024-01-01,1,2,0,3\n")
    done = cli("evaluate", rows, "--task", "forecast", "--predictions", "yhat")
    assert "since their level is unknown" in " ".join(done.out.split())


def test_a_day_with_no_text_labels_yet(cli, spark, tmp_path):
    for number, label in ((1, "spam"), (2, "")):
        rows = written(tmp_path, "day.csv", f"day,label,s\n2024-06-0{number},{label},0.9\n")
        job = ["--task", "binary", "--scores", "s", "--positive", "spam", "--time", "day"]
        done = cli("monitor", rows, *job, "--output", tmp_path / "store")
        assert done.status == 0, done.err
    assert list(se.read_periods(spark, tmp_path / "store").to_pandas()["labelled"]) == [1, 0]


def test_by_period_an_empty_cell_could_be_no_class_or_no_label(cli, spark, tmp_path):
    job = ["--task", "multilabel", "--time", "day", "--set", "input.options.list_separator=|"]
    text = "day,label,prediction\n2024-06-01,a|b,a\n2024-06-01,{},\n2024-06-01,NA,a\n"
    assert "Write [] for the first" in cli("monitor", written(tmp_path, "day.csv", text.format("")), *job).err
    done = cli(
        "monitor", written(tmp_path, "day.csv", text.format("[]")), *job, "--output", tmp_path / "store"
    )
    assert done.status == 0, done.err
    assert list(se.read_periods(spark, tmp_path / "store").to_pandas()["labelled"]) == [2]
