import os
import shutil
import site
import subprocess
import sys
import venv
from dataclasses import dataclass
from pathlib import Path

import pyspark
import pytest

from spark_eval.cli.console import INTERRUPTED
from spark_eval.cli.main import run
from tests.conftest import QUICK_JAVA
from tests.platforms.faults import work
from tests.platforms.faults.processes import Process
from tests.platforms.programs import ROOT

DRIVER = Path(__file__).with_name("driver.py")
SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.files.minPartitionNum": work.FILES,
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    "spark.eventLog.enabled": "true",
    "spark.eventLog.dir": ".",
    "spark.eventLog.compress": "false",
    "spark.eventLog.rolling.enabled": "false",
}


@dataclass(frozen=True)
class Installation:
    """A Spark and a Python with the package's dependencies, and beside them the package as a zip."""

    home: Path
    python: Path
    package: Path

    @property
    def environment(self):
        inherited = {name: value for name, value in os.environ.items() if "SPARK" not in name}
        return inherited | {
            "SPARK_HOME": self.home,
            "SPARK_LOCAL_IP": "127.0.0.1",
            "PYSPARK_PYTHON": self.python,
            "PYTHONPATH": "",
            "JAVA_TOOL_OPTIONS": f"{QUICK_JAVA} -Xmn128m",
        }


@pytest.fixture(scope="session")
def installation(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installation")
    # A local cluster keeps its executors' files in Spark's home, so that must not be the shared one.
    (folder / "spark").mkdir()
    for name in ("bin", "jars"):
        (folder / "spark" / name).symlink_to(Path(pyspark.__file__).with_name(name))
    # A folder named in a .pth file gives its packages, but not those that it has in editable mode.
    venv.create(folder / "python", symlinks=True)
    (packages,) = folder.glob("python/lib/*/site-packages")
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    package = shutil.make_archive(folder / "spark_eval", "zip", ROOT, "spark_eval")
    made = Installation(folder / "spark", folder / "python/bin/python", Path(package))
    tried = subprocess.run(
        [made.python, "-c", "import spark_eval"], cwd=folder, env=made.environment, capture_output=True
    )
    assert b"No module named 'spark_eval'" in tried.stderr
    return made


class Job(Process):
    """See driver.py."""

    def pauses(self):
        return self.reaches((self.folder / "paused").exists)

    def wait_for_pause(self):
        self.wait_for((self.folder / "paused").exists)

    def go_on(self):
        (self.folder / "go").touch()

    def spring_trap(self):
        """Go on from the pause until a task hangs. Gives the pid of that task's Python worker."""
        self.wait_for_pause()
        (self.folder / "armed").touch()
        self.go_on()
        self.wait_for((self.folder / "trapped").exists)
        return int((self.folder / "trapped").read_text())


@pytest.fixture
def start(tmp_path_factory):
    """Starts a process in a new folder, which also takes its temporary files. None outlives the test."""
    started = []

    def call(command, environment):
        folder = tmp_path_factory.mktemp("process")
        started.append(Job(command, folder, {**environment, "SPARK_LOCAL_DIRS": folder}))
        return started[-1]

    yield call
    for process in reversed(started):
        process.kill()


@pytest.fixture
def submit(start, installation):
    """Starts a job with spark-submit, in a JVM of its own. Its event log is in its folder."""

    def call(argv, pause_at="never", master="local[2]", settings=None, environment=None):
        settings = {**SETTINGS, **(settings or {})}
        command = [installation.home / "bin/spark-submit", "--master", master]
        command += [word for name, value in settings.items() for word in ("--conf", f"{name}={value}")]
        command += ["--py-files", installation.package, *_driver(argv, pause_at)]
        return start(command, installation.environment | (environment or {}))

    return call


@pytest.fixture
def attach(start, spark):
    """Starts a job whose Python driver is a process of its own, but which borrows the tests' warm JVM."""
    gateway = spark.sparkContext._gateway.gateway_parameters
    environment = os.environ | {
        "JOIN_RUNNING_SPARK": "yes",
        "PYSPARK_GATEWAY_PORT": gateway.port,
        "PYSPARK_GATEWAY_SECRET": gateway.auth_token,
        "PYTHONPATH": ROOT,
    }

    def call(argv, pause_at="never", under=()):
        return start([*under, sys.executable, *_driver(argv, pause_at)], environment)

    return call


def _driver(argv, pause_at):
    return [DRIVER, pause_at, ROOT / "jobs" / f"{argv[0].replace('-', '_')}.py", *argv[1:]]


@pytest.fixture(scope="session")
def jvm(spark):
    """The pid of the JVM that this process started."""
    return spark.sparkContext._gateway.proc.pid


@pytest.fixture
def job(spark, capfd):
    """Runs a job in this process, and gives what it and the JVM printed."""

    def call(argv, status=0):
        capfd.readouterr()
        found = run([str(word) for word in argv])
        if found == INTERRUPTED:
            raise KeyboardInterrupt
        printed = "".join(capfd.readouterr())
        assert found == status, printed
        return printed

    return call


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    return work.write_table(tmp_path_factory.mktemp("table"), work.ROWS)


@pytest.fixture(scope="session")
def finished_store(spark, table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    for run_id in ("other", "nightly"):
        assert run([str(word) for word in work.evaluation(table, folder, run_id, work.OLD)]) == 0
    return folder


@pytest.fixture(scope="session")
def finished_split(spark, table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    assert run([str(word) for word in work.split(table, folder, work.OLD_PARTS)]) == 0
    return folder


@pytest.fixture
def store(finished_store, tmp_path):
    """Holds the runs `other` and `nightly`, both at the threshold OLD."""
    return shutil.copytree(finished_store, tmp_path / "store")


@pytest.fixture
def parts(finished_split, tmp_path):
    """Holds a finished split into OLD_PARTS."""
    return shutil.copytree(finished_split, tmp_path / "parts")
