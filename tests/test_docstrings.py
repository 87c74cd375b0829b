"""Each public function documents every argument, and has an example that gives what it shows."""

import doctest
import inspect
import re

import pytest

import spark_eval as se

FUNCTIONS = [name for name in se.__all__ if inspect.isfunction(getattr(se, name)) or name == "Metric"]
# MLflow is an extra, so tests/platforms/test_mlflow.py runs that example.
RUN_HERE = [name for name in FUNCTIONS if name != "log_to_mlflow"]
METHODS = [
    f"{name}.{member}"
    for name in se.__all__
    if isinstance(getattr(se, name), type)
    for member, _ in inspect.getmembers(getattr(se, name), inspect.isfunction)
    if not member.startswith("_")
]


def undocumented(function):
    section = re.search(r"^Args:\n(.*?)(?:\n\n|\Z)", inspect.getdoc(function) or "", re.M | re.S)
    heads = re.findall(r"^    ([\w, *]+):", section[1], re.M) if section else []
    described = {name.strip("* ") for head in heads for name in head.split(",")}
    return described ^ (set(inspect.signature(function).parameters) - {"self"})


def run_example(function, names):
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(function), names, function.__name__, None, 0)
    failed, tried = doctest.DocTestRunner(verbose=False).run(example, clear_globs=False)
    assert (failed, tried > 0) == (0, True)
    return example.globs


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_documents_every_argument(name):
    function = getattr(se, name)
    assert undocumented(function) == set()
    sections = ["Raises:", "Example:"] if name == "Metric" else ["Returns:", "Raises:", "Example:"]
    assert [section for section in sections if section not in function.__doc__] == []


@pytest.mark.parametrize("name", METHODS)
def test_a_method_documents_every_argument(name):
    owner, _, member = name.partition(".")
    method = getattr(getattr(se, owner), member)
    assert method.__doc__
    assert undocumented(method) == set()


@pytest.mark.parametrize("name", RUN_HERE)
def test_an_example_gives_what_it_shows(spark, name, tmp_path):
    names = run_example(se, {"spark": spark, "folder": str(tmp_path)})
    run_example(getattr(se, name), names)
