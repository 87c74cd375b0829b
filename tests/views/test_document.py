"""The report's sections, its safety, and its file."""

import io
import re
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import spark_eval as se
from tests.decisions.built import evaluation, value
from tests.views.examples import (
    ODD_NAMES,
    binary,
    chosen,
    crowd,
    figure_texts,
    history,
    multiclass,
    of_class,
    parsed,
    rows_of,
    section,
    text,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
TINY = evaluation([value("日本", "f1", 0.5)])


def whole_report(result):
    choice = chosen(result)
    diagnosis = se.diagnose(result, "f1", model=choice.winner)
    return se.report(result, choice, diagnosis=diagnosis, history=history(result, 3))


@pytest.fixture(scope="module")
def html():
    return whole_report(binary())


@pytest.fixture(scope="module")
def page(html):
    return parsed(html)


def test_each_link_leads_to_a_section_and_no_id_repeats(html, page):
    every_id = [element.get("id") for element in page.iter() if "id" in element.attrib]
    of_charts = [element.get("id") for chart in page.iter("svg") for element in chart.iter()]
    assert len(set(every_id)) == len(every_id)
    ids = [name for name in every_id if name not in of_charts]
    assert ids == [
        "what-was-evaluated",
        "leaderboard",
        "constraints",
        "what-to-fix-next",
        "disparity",
        "worst-slices",
        "confusion",
        "curves",
        "trend",
    ]
    links = re.findall(r'(?:href=|src=|url\()"?([^")]*)', html)
    assert links[: len(ids)] == [f"#{name}" for name in ids]
    assert set(links) <= {f"#{name}" for name in every_id}
    assert len(page.findall(".//svg")) == 7
    assert not re.search(r"@import|https?:|<script", html)


def test_tables_hold_the_values_of_the_result(page):
    metrics, datasets = map(rows_of, section(page, "leaderboard").iter("table"))
    assert metrics[1] == ["new", "0.800 0.790 to 0.810", "5"]
    assert [head.split()[0] for head in datasets[0]] == ["model", "train", "dev", "test"]
    assert [found.split()[0] for found in datasets[1]] == ["new", "0.850", "0.800", "0.600"]
    assert {text(best).split()[0] for best in of_class(page, "se-best")} == {"0.900", "0.950", "0.700"}
    assert rows_of(section(page, "constraints").find(".//table"))[3] == ["slow", "fails 40"]
    assert rows_of(of_class(page, "se-matrix")[0])[2:] == [
        ["0", "891 99%", "9 1%"],
        ["1", "20 20%", "80 80%"],
    ]
    assert "Remedy: a bigger dev set" in text(section(page, "what-to-fix-next"))


def test_only_a_gap_beyond_noise_makes_a_slice_weak(page):
    slices = section(page, "worst-slices")
    assert "beyond noise, in 1 of 2 tested slices by city" in text(slices)
    every, setbacks = map(rows_of, slices.iter("table"))
    assert [row[0] for row in every[1:]] == ["city=Oslo", "city=Rome"]
    assert setbacks[1:] == [["city=Oslo", "200", "0.500", "0.600", "-0.100 -0.110 to -0.090"]]


def test_names_are_shown_as_typed_in_the_page_and_in_every_figure():
    script, dollars, hidden, column = ODD_NAMES
    page = parsed(whole_report(binary(old=hidden, new=dollars, slow=script, column=column)))
    assert page.find(".//script") is None
    assert text(page.find(".//h1")) == f"Ship {dollars}"
    for name in ("leaderboard", "constraints", "curves", "trend"):
        assert {script, dollars, f"{hidden} (baseline)"} <= set(figure_texts(section(page, name)))
    assert f"{column}=Oslo" in figure_texts(section(page, "worst-slices"))
    assert f"f1 of {dollars}" in figure_texts(section(page, "what-to-fix-next"))

    page = parsed(se.report(multiclass(ODD_NAMES)))
    assert set(ODD_NAMES) <= set(figure_texts(section(page, "curves")))
    assert rows_of(of_class(page, "se-matrix")[0])[1][1:] == ODD_NAMES


def test_20_models_and_1000_slices_show_the_top_and_say_what_is_left_out():
    result = crowd()
    html = se.report(result, se.select(result, maximize="f1", subject_to="f1 > 0.3 for each store"))
    page = parsed(html)
    assert len(html.encode()) < 1_000_000
    assert len(rows_of(page.find(".//table"))) == 1 + 20
    slices = section(page, "worst-slices")
    # Clopper and Pearson's upper bound at 2.5% / 1,000, on F / (2 - F), for the trials behind each interval.
    f1, tail = 0.9 - np.arange(1000) / 2000, 0.025 / 1000
    share, lower, upper = (f / (2 - f) for f in (f1, f1 - 0.0502, f1 + 0.0502))
    end, growth = np.where(share < 0.5, upper, lower), stats.t.ppf(tail, 63) / stats.t.ppf(0.025, 63)
    trials = end * (1 - end) * (stats.norm.ppf(tail) / growth / (end - share)) ** 2
    confirmed = (stats.beta.isf(tail, share * trials + 1, (1 - share) * trials) < 0.9 / 1.1).sum()
    assert f"beyond noise, in {confirmed} of 1,000 tested slices" in text(slices)
    assert "990 more slices are not shown" in text(slices)
    assert [name for name in figure_texts(slices) if "store=" in name] == [
        f"store={999 - j}" for j in range(10)
    ]
    assert "14 more models are not shown" in text(section(page, "curves"))
    assert f"{result.settings.baseline} (baseline)" in figure_texts(section(page, "curves"))


def test_100_classes_keep_those_with_the_most_mistakes_and_every_row():
    page = parsed(se.report(multiclass([f"c{at}" for at in range(100)])))
    matrix = rows_of(of_class(page, "se-matrix")[0])
    assert matrix[1][1:] == [*(f"c{at}" for at in range(99, 89, -1)), "90 others"]
    assert (
        sum(int(count.split()[0].replace(",", "")) for row in matrix[2:] for count in row[1:])
        == 10_000 + 5050
    )
    assert "%" not in matrix[-1][-1]
    assert rows_of(section(page, "confusion").findall(".//table")[-1])[1] == ["c99", "c0", "100", "50.0%"]
    assert rows_of(section(page, "classes").find(".//table"))[1] == ["c99", "200", "0.500"]
    assert "90 more classes are not shown" in text(section(page, "classes"))
    assert "94 more classes are not shown" in text(section(page, "curves"))


def test_more_models_than_fit_are_counted():
    result = evaluation([value(f"m{at}", "f1", at / 100) for at in range(45)], baseline="m0")
    page = parsed(se.report(result, se.select(result, maximize="f1")))
    rows = rows_of(page.find(".//table"))
    assert (len(rows), rows[-1][0]) == (31, "m0 baseline")
    assert "15 more models are not shown" in text(page)


@pytest.mark.parametrize(
    "numbers", [(0.0, 0.0), (1e-30, 2e-30), (1e300, 1.0), (float("inf"), 1.0), (None, 1.0)]
)
def test_extreme_values_give_sound_figures(numbers):
    rows = [
        value(model, "mse", number, where=where)
        for model, number in zip("ab", numbers, strict=True)
        for where in (None, {"city": None})
    ]
    result = evaluation(rows, task="regression", baseline="a")
    html = se.report(result, se.select(result, minimize="mse", subject_to="mse < 5 for each city"))
    shapes = [path.get("d") for path in parsed(html).iter("path")]
    assert shapes
    assert not re.search("nan|inf", "".join(shapes))


def test_the_trend_keeps_the_newest_runs_and_needs_two():
    result = binary()
    trend = section(parsed(se.report(result, history=history(result, 70))), "trend")
    assert "10 more earlier runs are not shown" in text(trend)
    assert "2024-03-10" in figure_texts(trend)  # the 70th day
    assert "Only one stored run has f1" in se.report(result, history=history(result, 1))
    assert "No stored run has f1" in se.report(result, history=history(TINY, 2))


def test_a_users_matplotlib_settings_neither_change_nor_matter(html):
    theirs = {"text.usetex": True, "text.color": "white", "axes.facecolor": "black", "font.size": 30}
    with matplotlib.rc_context(theirs | {"figure.autolayout": True, "svg.fonttype": "path"}):
        before = dict(dict.items(matplotlib.rcParams))
        page = parsed(whole_report(binary()))
        assert dict(dict.items(matplotlib.rcParams)) == before
    assert figure_texts(page) == figure_texts(parsed(html))
    assert "#ffffff" not in {found.get("fill") for found in page.iter("text")}
    assert whole_report(binary()) == html


def test_it_works_from_a_zip_and_loads_its_libraries_only_on_use(tmp_path):
    root = Path(se.__file__).parent.parent
    ignored = shutil.ignore_patterns("__pycache__", "*.parquet")
    shutil.copytree(root / "spark_eval", tmp_path / "source" / "spark_eval", ignore=ignored)
    archive = shutil.make_archive(tmp_path / "package", "zip", tmp_path / "source")
    code = f"""
import sys
sys.path[:0] = [{archive!r}, {str(root)!r}]
import spark_eval as se
from tests.decisions.built import evaluation, value
assert ".zip" in se.__file__ and not {{"jinja2", "matplotlib"}} & set(sys.modules)
se.report(evaluation([value("a", "f1", 0.5)]), path="report.html")
assert "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert parsed((tmp_path / "report.html").read_text(encoding="utf-8")).find(".//svg") is not None


def test_the_file_is_what_is_returned(tmp_path):
    file = tmp_path / "new" / "report.html"
    assert se.report(TINY, path=file) == file.read_text(encoding="utf-8")
    file.write_text("old")
    assert se.report(TINY, None, f"file://{file}") == file.read_text(encoding="utf-8")
    assert list(file.parent.iterdir()) == [file]


def test_a_failed_write_keeps_the_previous_report(tmp_path, monkeypatch):
    def fill_the_disk(path, content):
        path.touch()
        raise OSError(28, "No space left on device")

    file = tmp_path / "report.html"
    file.write_text("old")
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(se.SparkEvalError, match="No space left"):
        se.report(TINY, path=file)
    assert [found.read_text() for found in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"result": pd.DataFrame()}, "result must come from evaluate"),
        ({"selection": "report.html"}, "Name the file with path="),
        ({"diagnosis": TINY}, "diagnosis must come from diagnose"),
        ({"history": "results"}, "history must come from read_history"),
        ({"history": TINY.frames["metrics"]}, "lacks 'run_id', 'finished_at'"),
        ({"path": "."}, "is a folder"),
        ({"path": "new/"}, "is a folder"),
        ({"path": ""}, "path must name a file"),
        ({"path": io.StringIO()}, "path must name a file"),
        ({"path": "dbfs:/reports/a.html"}, "driver's disk"),
    ],
)
def test_bad_arguments_are_named_and_nothing_is_written(keywords, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(se.SparkEvalError, match=message):
        se.report(**{"result": TINY, "path": "report.html", **keywords})
    assert not list(tmp_path.iterdir())


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    with pytest.raises(se.SparkEvalError, match="pip install Jinja2"):
        se.report(TINY)
    assert TINY._repr_html_() is None
