"""The package as users get it: built, then installed in a new environment outside the checkout."""

import shutil
import sys
import zipfile
from importlib.metadata import PathDistribution

import pandas as pd
import pytest

import spark_eval as se
from tests.platforms.programs import FLIGHTS, ROOT, run


@pytest.fixture
def wheel(dist):
    (found,) = dist.glob("*.whl")
    return found


@pytest.fixture
def git_url(tmp_path):
    """A repository of the working tree's package, less whatever git ignores."""
    repository = tmp_path / "repository"
    shutil.copytree(ROOT / "spark_eval", repository / "spark_eval")
    for file in [ROOT / ".gitignore", ROOT / "pyproject.toml", ROOT / "README.md", *ROOT.glob("LICENSE*")]:
        shutil.copy(file, repository)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], ["commit", "--message", "Snapshot"]):
        run(*git, *step, cwd=repository)
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_the_demo_runs_with_only_the_declared_dependencies(request, source, tmp_path):
    environment = tmp_path / "environment"
    run("uv", "venv", "--python", sys.executable, environment)
    pinned = ["--constraint", ROOT / "requirements/platforms.lock"]
    run("uv", "pip", "install", "--python", environment, *pinned, request.getfixturevalue(source))
    printed = run(
        environment / "bin/spark-eval",
        "demo",
        cwd=tmp_path,
        env={"PYSPARK_PYTHON": environment / "bin/python"},
    )

    assert se.read_decision(tmp_path / "out/demo")["winner"] in printed
    overall = pd.read_parquet(tmp_path / "out/demo/metrics").query("slice == 'overall'")
    rows = pd.read_parquet(FLIGHTS)["split"].value_counts()
    assert overall.groupby("dataset")["rows"].max().to_dict() == rows.to_dict()
    assert list(environment.glob("lib/*/site-packages/spark_eval/py.typed"))


def requirements(wheel):
    (folder,) = (path for path in zipfile.Path(wheel).iterdir() if path.name.endswith(".dist-info"))
    return set(PathDistribution(folder).requires)


def package_files(archive):
    with zipfile.ZipFile(archive) as opened:
        return {name for name in opened.namelist() if ".dist-info/" not in name and not name.endswith("/")}


def test_the_wheel_for_databricks_differs_only_in_not_requiring_pyspark(dist, wheel):
    (for_databricks,) = dist.glob("databricks/*.whl")
    assert requirements(for_databricks) == requirements(wheel) - {"pyspark[sql]>=3.5"} != requirements(wheel)
    assert package_files(for_databricks) == package_files(wheel)


def test_the_wheel_and_the_zip_hold_the_whole_package_and_nothing_else(dist, wheel):
    files = (path for path in (ROOT / "spark_eval").rglob("*") if "__pycache__" not in path.parts)
    expected = {path.relative_to(ROOT).as_posix() for path in files if path.is_file()}
    assert "spark_eval/py.typed" in expected
    assert package_files(wheel) == package_files(dist / "spark_eval.zip") == expected
