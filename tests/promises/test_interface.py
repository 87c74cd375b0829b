"""A program written against any release keeps working: its names, arguments, flags and config keys stay."""

import json
from importlib import import_module
from pathlib import Path

import pytest

import spark_eval as se
from tests.promises.interface import interface

RELEASES = {path.stem: json.loads(path.read_text()) for path in Path(__file__).parent.glob("released_*.json")}
TODAY = interface()


@pytest.fixture(params=RELEASES)
def released(request):
    return RELEASES[request.param]


def breaks(before, now):
    """What a call that fitted the first signature could trip over in the second."""
    # An argument that was required may gain a default.
    now = [one.partition("=")[0] if one.partition("=")[0] in before else one for one in now]
    positional = before[: before.index("*")] if "*" in before else before
    moved = [] if now[: len(positional)] == positional else ["the positional arguments"]
    gone = [parameter for parameter in before if parameter not in now and parameter != "*"]
    required = [parameter for parameter in now if parameter not in (*before, "*") and "=" not in parameter]
    return moved + gone + required


@pytest.mark.parametrize(
    ("now", "is_broken"),
    [
        (["df", "seed=0", "more=1", "*", "key=None"], False),
        (["df", "seed=0", "key=None"], False),
        (["df", "more=1", "seed=0", "*", "key=None"], True),
        (["df", "seed=1", "*", "key=None"], True),
        (["df", "seed=0"], True),
        (["df", "seed=0", "*", "key=None", "time"], True),
    ],
)
def test_a_break_is_told_from_an_addition(now, is_broken):
    assert bool(breaks(["df", "seed=0", "*", "key=None"], now)) == is_broken


def test_every_name_and_argument_stays(released):
    assert released["python"].keys() <= TODAY["python"].keys()
    found = {name: breaks(before, TODAY["python"][name]) for name, before in released["python"].items()}
    assert {name: broken for name, broken in found.items() if broken} == {}


def test_keywords_that_were_passed_on_to_evaluate_stay(released):
    """Two functions took these as `**keywords`, so their released signatures do not list them."""
    of_evaluate = {one.partition("=")[0]: one for one in released["python"]["evaluate"][1:] if one != "*"}
    assert set(of_evaluate.values()) - set(TODAY["python"]["tune_threshold"]) == {"task=None"}
    assert "task='binary'" in TODAY["python"]["tune_threshold"]
    made_by_it = {"predictions", "scores", "classes", "model_column", "dataset_column", "truth", "unmatched"}
    kept = {written for name, written in of_evaluate.items() if name not in made_by_it}
    assert kept <= set(TODAY["python"]["cross_validate"])


@pytest.mark.parametrize("part", ["flags", "config"])
def test_every_flag_and_config_key_stays(released, part):
    gone = [
        (owner, name)
        for owner, names in released[part].items()
        for name in names
        if name not in TODAY[part][owner]
    ]
    assert gone == []


def test_the_entry_point_stays(capsys):
    assert (
        'spark-eval = "spark_eval.cli.main:main"'
        in (Path(__file__).parents[2] / "pyproject.toml").read_text()
    )
    assert import_module("spark_eval.cli.main").main(["--version"]) is None
    assert capsys.readouterr().out == f"spark-eval {se.__version__}\n"


def test_the_error_and_the_warning_keep_their_base_classes():
    assert issubclass(se.SparkEvalError, ValueError)
    assert issubclass(se.SparkEvalWarning, UserWarning)
