"""Predictions in the files that Python, R and Spark save them in."""

import json

import numpy as np
import pandas as pd
import pytest

import spark_eval as se
from tests.support import frame, nominal, with_settings

ANIMALS = ["cat", "dog", "eel"]
LABELS = ["cat", "dog", "eel", "dog"]
PROBABILITIES = np.array([[0.7, 0.2, 0.1], [0.1, 0.8, 0.1], [0.2, 0.2, 0.6], [0.6, 0.4, 0.0]])
LOG_LOSS = -np.log([0.7, 0.8, 0.6, 0.4]).mean()


@pytest.fixture
def evaluated(cli, spark, tmp_path):
    def call(path, *flags):
        done = cli("evaluate", path, *flags, "--output", tmp_path / "runs")
        assert done.status == 0, done.err
        return se.read_results(spark, str(tmp_path / "runs")).evaluation

    return call


def refused(cli, path, *flags):
    done = cli("evaluate", path, "--task", "binary", *flags)
    assert done.status == 2, done.err
    return done.err


def shapes():
    table = pd.DataFrame(PROBABILITIES, columns=ANIMALS).assign(
        label=LABELS, listed=[[one] for one in LABELS]
    )
    table["dicts"] = [dict(zip(ANIMALS, row, strict=True)) for row in PROBABILITIES]  # of NumPy's floats
    table["records"] = [
        [{"label": k, "score": float(v)} for k, v in row.items()][::-1] for row in table["dicts"]
    ]
    table["logits"] = list(np.log(PROBABILITIES + 1e-300).round(8))
    table["one_hot"] = list(np.eye(3)[[0, 1, 2, 1]])
    return table


@pytest.mark.parametrize("suffix", ["csv", "json", "parquet", "xlsx"])
def test_every_shape_in_every_format(evaluated, tmp_path, suffix):
    table, path = shapes(), tmp_path / f"rows.{suffix}"
    models = ["dicts=dicts", "records=records", "lr=logits", "named={cat: cat, eel: eel, dog: dog}"]
    models.append("listed=[cat, dog, eel]")
    if suffix in ("csv", "xlsx"):
        table["pairs"] = [sorted(row.items(), key=lambda pair: -pair[1]) for row in table["dicts"]]
        table["vector"] = ["[0.7,0.2,0.1]", "[0.1,0.8,0.1]", "[0.2,0.2,0.6]", "(3,[0,1],[0.6,0.4])"]
        table["as_json"] = [json.dumps(row).replace("cat", "\\u0063at") for row in table["dicts"]]
        models += ["pairs=pairs", "vector=vector", "as_json=as_json"]
    options = {"orient": "records"} if suffix == "json" else {}
    getattr(table, "to_excel" if suffix == "xlsx" else f"to_{suffix}")(path, **options)
    flags = ["--task", "multiclass", "--scores", *models, "--classes", *ANIMALS, "--logits", "lr=true"]
    result = evaluated(path, *flags, "--label", "one_hot", "--predictions", "hard=listed")
    found = result.to_pandas().set_index("model")
    assert found.loc["hard", "accuracy"] == 1
    assert list(found["accuracy"][1:]) == [0.75] * len(models)
    assert list(found["log_loss"][1:]) == pytest.approx([LOG_LOSS] * len(models))


def test_a_list_of_class_columns_is_one_model_in_a_job_too(evaluated, tmp_path):
    shapes().to_csv(tmp_path / "rows.csv")
    flags = ["--task", "multiclass", "--scores", *ANIMALS, "--maximize", "accuracy"]
    result = evaluated(tmp_path / "rows.csv", *flags, "--set", "select.facts={scores: {ms: 5}}")
    assert result.value("log_loss", "scores") == pytest.approx(LOG_LOSS)


def test_lists_that_are_classes_of_their_own_stay_text(evaluated, tmp_path):
    (tmp_path / "sets.csv").write_text("label,prediction\n[1 1 0],[1 1 0]\n[0 1 0],[0 0 0]\n")
    assert evaluated(tmp_path / "sets.csv", "--task", "multiclass").value("recall", class_="[1 1 0]") == 1


def test_half_precision_in_parquet_is_refused(cli, tmp_path):
    scores = np.array([0.9, 6e-8, 0.4, -0.0], dtype=np.float16)
    pairs = list(np.column_stack([1 - scores, scores]))
    pd.DataFrame({"label": [1, 0, 1, 0], "s": scores, "pair": pairs}).to_parquet(tmp_path / "rows.parquet")
    words = [tmp_path / "rows.parquet", "--task", "binary", "--scores", "s", "pair", "--metrics", "brier"]
    done = cli("evaluate", *words)
    assert (done.status, "as in 's', 'pair'. Save them as float32" in done.err) == (2, True)
    (tmp_path / "parts").mkdir()
    (tmp_path / "rows.parquet").rename(tmp_path / "parts" / "b.parquet")
    (tmp_path / "parts" / "a.parquet").write_bytes(b"PAR1" + bytes(20_000))
    assert "it is damaged" in refused(cli, tmp_path / "parts", "--scores", "s")


@pytest.mark.parametrize(
    "text",
    [
        '"label" "s"\n"1" 1 0.9\n"2" 0 0.6\n"3" 0 0.1\n"4" 1 0.7\n',
        "label\ts\n1\t1\t0.9\n2\t0\t0.6\n3\t0\t0.1\n4\t1\t0.7\n",
        '"label","s"\n"a",1,0.9\n"b",0,0.6\n"c",0,0.1\n"d",1,0.7\n',
    ],
    ids=["spaces", "tabs", "commas"],
)
def test_rs_row_names_have_no_cell_in_the_header(evaluated, tmp_path, text):
    (tmp_path / "rows.txt").write_text(text)
    assert evaluated(tmp_path / "rows.txt", "--task", "binary", "--scores", "s").value("precision") == 2 / 3


def test_decimal_commas_are_not_taken_for_row_names(cli, tmp_path):
    (tmp_path / "rows.csv").write_text("id,label,s\n1,1,0,9\n2,0,0,2\n")
    assert "one cell for each" in refused(cli, tmp_path / "rows.csv", "--scores", "s")


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_another_script_is_refused_however_late_it_starts(cli, evaluated, tmp_path, suffix):
    rows = pd.DataFrame({"label": 1, "prediction": 1, "city": ["Lyon"] * 3000 + ["Москва"]})
    text = rows.to_csv() if suffix == "csv" else rows.to_json(orient="records", lines=True, force_ascii=False)
    path = tmp_path / f"rows.{suffix}"
    path.write_bytes(text.encode("cp1251"))
    assert "set input.options.encoding" in refused(cli, path, "--slices", "city")
    result = evaluated(path, "--task", "binary", "--slices", "city", "--options", "encoding=windows-1251")
    assert result.value("accuracy", where={"city": "Москва"}) == 1


@pytest.mark.parametrize("entries", ["ROW, null, ROW", "null, ROW", "ROW, 5"])
def test_an_entry_of_a_json_array_that_is_no_row(cli, tmp_path, entries):
    (tmp_path / "rows.json").write_text(f"[{entries}]".replace("ROW", '{"label": 1, "prediction": 1}'))
    assert "holds null or another value that is no object" in refused(cli, tmp_path / "rows.json")


def test_null_among_a_rows_scores(cli, tmp_path):
    (tmp_path / "rows.json").write_text('[{"label": 1, "s": [0.1, null]}, {"label": 0, "s": [0.9, 0.1]}]')
    assert "is null, NaN or infinite, in 1 of 2 rows" in refused(cli, tmp_path / "rows.json", "--scores", "s")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_filter_that_fails_only_on_some_row(cli, spark, tmp_path, suffix):
    rows, path = (
        pd.DataFrame({"label": [1, 0], "prediction": [1, 0], "n": [1, 0]}),
        tmp_path / f"rows.{suffix}",
    )
    getattr(rows, f"to_{suffix}")(path)
    with with_settings(spark, {"spark.sql.ansi.enabled": "true"}):
        message = refused(cli, path, "--filter", "1 / n > 0")
    assert "input.filter '1 / n > 0': Division by zero" in message


def test_a_number_in_a_flag_means_the_name_as_in_python(cli, spark, tmp_path):
    df = frame(spark, y=[0.0, 0.0, 1.0], prediction=[0.0, 1.0, 1.0])
    df.select(nominal("y", "label", vals=["1", "0"]), "prediction").write.parquet(str(tmp_path / "rows"))
    done = cli(
        "evaluate", tmp_path / "rows", "--task", "binary", "--positive", "1", "--output", tmp_path / "runs"
    )
    stored = se.read_results(spark, str(tmp_path / "runs")).evaluation
    assert (stored.value("recall"), stored.settings.class_names, stored.warnings) == (0.5, {}, [])
    assert "positive class: 1" in done.out


def test_a_job_sees_the_indexed_label_that_no_flag_names(cli, spark, tmp_path):
    df = frame(spark, label=[1, 1, 0], y=[0.0, 0.0, 1.0], p=[0.0, 1.0, 1.0])
    df = df.select("label", nominal("y", "indexed", vals=["1", "0"]), nominal("p", "prediction", num_vals=2))
    df.write.parquet(str(tmp_path / "rows"))
    assert "column 'indexed' holds the indices of 'label'" in refused(cli, tmp_path / "rows")


def test_a_warning_is_shown_and_stored(cli, spark, tmp_path):
    frame(spark, label=[1, 0] * 20, prediction=[0, 1] * 20).write.parquet(str(tmp_path / "rows"))
    done = cli("evaluate", tmp_path / "rows", "--task", "binary", "--output", tmp_path / "runs")
    stored = se.read_results(spark, str(tmp_path / "runs")).evaluation
    assert "looks reversed" in stored.warnings[0]
    assert f"Warning: {stored.warnings[0]}" in done.err
