"""The oldest stack, which runs this file, against the newest, which it starts."""

import json

import pytest

from tests.platforms import stacks
from tests.platforms.programs import ENVIRONMENTS, run


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("stacks")


@pytest.fixture(scope="module")
def stored_by_oldest(spark, folder):
    return stacks.store_run(spark, folder / "oldest")


@pytest.fixture(scope="module")
def newest(stored_by_oldest, folder):
    python = ENVIRONMENTS / "platforms/bin/python"
    run(python, "-m", "tests.platforms.stacks", folder / "oldest", folder)
    return json.loads((folder / "found.json").read_text())


def test_the_stacks_are_the_ones_claimed(spark, newest):
    assert (spark.version[:4], stacks.versions()["pandas"][:4]) == ("3.5.", "1.5.")
    assert int(newest["versions"]["pyspark"].split(".")[0]) >= 4
    assert int(newest["versions"]["pandas"].split(".")[0]) >= 2


def test_split_assignments_are_equal(spark, newest):
    found = stacks.assignments(spark)
    assert all(len(set(parts)) >= 3 for parts in found.values())
    assert found == newest["assignments"]


def test_a_run_stored_by_the_oldest_opens_in_the_newest(stored_by_oldest, newest):
    assert all(stored_by_oldest.values())
    assert newest["opened"] == stored_by_oldest


def test_a_run_stored_by_the_newest_opens_in_the_oldest(spark, newest, folder):
    assert all(newest["stored"].values())
    assert stacks.open_run(spark, folder / "store") == newest["stored"]
