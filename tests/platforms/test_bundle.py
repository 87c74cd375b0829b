"""conf/databricks.yml against databricks-sdk's data classes. No client is made, and no host is reached."""

import re

import pytest
import yaml
from databricks.sdk.service.jobs import JobSettings

from tests.platforms.programs import ROOT

TEXT = (ROOT / "conf/databricks.yml").read_text()


@pytest.fixture
def bundle():
    return yaml.safe_load(TEXT)


@pytest.fixture
def job(bundle):
    return bundle["resources"]["jobs"]["choose_model"]


def test_the_sdk_knows_every_key_of_the_job(job):
    assert JobSettings.from_dict(job).as_dict() == job
    job["tasks"][0]["python_wheel_task"]["entrypoint"] = "misspelt"
    assert JobSettings.from_dict(job).as_dict() != job


def test_every_variable_is_declared_and_used(bundle):
    assert set(re.findall(r"\$\{var\.(\w+)\}", TEXT)) == set(bundle["variables"])


def test_the_task_gets_the_wheel_that_make_dist_builds_for_databricks(bundle, job, dist):
    (task,), (environment,) = job["tasks"], job["environments"]
    assert task["environment_key"] == environment["environment_key"]
    (pattern,) = environment["spec"]["dependencies"]
    assert bundle["artifacts"]["spark_eval"]["files"] == [{"source": pattern}]
    (wheel,) = dist.parent.glob(pattern.removeprefix("../"))
    assert wheel.parent.name == "databricks"
    assert wheel.name.startswith(task["python_wheel_task"]["package_name"] + "-")
