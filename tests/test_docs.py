"""The manual's Python examples run, its links lead somewhere, and it names every metric."""

import re
from pathlib import Path

import pytest

import spark_eval as se
from spark_eval.metrics import registry
from spark_eval.tasks.task import task_named, task_names

ROOT = Path(__file__).parents[1]
PAGES = {
    page.name: page
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
}
EXAMPLES = {
    name: re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S) for name, page in PAGES.items()
}
# Its example needs the MLflow extra, which only the platform tests install.
del EXAMPLES["mlflow.md"]


@pytest.mark.parametrize("page", [name for name, blocks in EXAMPLES.items() if blocks])
def test_examples_run(spark, page, tmp_path, monkeypatch):
    flights = spark.read.parquet(str(ROOT / "spark_eval/data/flights.parquet"))
    namespace = {"spark": spark, "se": se, "flights": flights}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_DEFINITIONS", list(registry._DEFINITIONS))  # An example adds a metric.
    for block in EXAMPLES[page]:
        exec(compile(block, page, "exec"), namespace)
    assert re.search(r"^assert ", "".join(EXAMPLES[page]), re.M), "the examples claim nothing about a result"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    page, broken = PAGES[name], []
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        path = page.parent / target if target else page
        if not path.exists() or (anchor and anchor not in anchors(path)):
            broken.append(f"{target}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme = PAGES["README.md"].read_text()
    assert [name for name, page in PAGES.items() if f"({page.relative_to(ROOT)}" not in readme] == [
        "README.md"
    ]


@pytest.mark.parametrize("name", ["architecture.md", "extending.md"])
def test_the_files_that_a_page_names_exist(name):
    paths = re.findall(r"\b\w+/[\w/]+\.py\b", PAGES[name].read_text())
    assert paths
    assert [
        path for path in paths if not any((top / path).exists() for top in (ROOT, ROOT / "spark_eval"))
    ] == []


def test_every_metric_is_described():
    text = "".join(
        PAGES[f"{page}.md"].read_text() for page in ("metrics", "ranking", "forecasting", "multilabel")
    )
    names = {
        re.sub(r"^(precision|recall|f1)_(?=macro|micro|weighted)", "_", name)
        for task in task_names()
        for name in task_named(task).metric_names
    }
    assert [name for name in names if f"`{name}`" not in text] == []
