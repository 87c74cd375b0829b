"""The job's Spark session.

Our local settings apply only if the job starts Spark itself, and the user has set none.
"""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO

import pyspark
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from spark_eval.base.errors import SparkEvalError
from spark_eval.spark.progress import stage
from spark_eval.spark.sessions import has_local_paths, is_cluster, is_connect, remember_session

LOCAL_DEFAULTS = {
    "spark.driver.memory": "2g",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.sql.shuffle.partitions": str(max(2, 2 * (os.cpu_count() or 1))),
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    # PySpark otherwise asks the JVM to record the call site of every expression.
    "spark.python.sql.dataFrameDebugging.enabled": "false",
}
_OLDEST_SPARK = (3, 5)
_SIGNS_OF_A_CLUSTER = ("DATABRICKS_RUNTIME_VERSION", "HADOOP_CONF_DIR")
_GET_JAVA = (
    "install Java 17 or 21 (apt install openjdk-17-jre-headless, or brew install openjdk@17) "
    "or point JAVA_HOME at one."
)


def was_submitted() -> bool:
    """Whether spark-submit started the JVM, and then this process."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


class Session:
    """Starts Spark on first use, so that a bad config is refused at once."""

    def __init__(self, verbose: bool = False) -> None:
        self.verbose = verbose
        self._spark: SparkSession | None = None
        self._must_stop = False
        self.after_failure: list[Callable[[], None]] = []
        """Checks that cost a pass over the rows.

        They run after Spark fails, to look for the user's mistake.
        """

    @property
    def spark(self) -> SparkSession:
        return self.start()

    def start(self, local_settings: Mapping[str, str] | None = None) -> SparkSession:
        if self._spark is None:
            _require_supported(pyspark.__version__)
            self._spark = self._running() or self._remote() or self._new(local_settings or {})
            _require_supported(self._spark.version)
        return self._spark

    @property
    def shares_our_disk(self) -> bool:
        """Whether a plain path means the same folder to Spark and to this process."""
        if is_connect(self.spark) or any(name in os.environ for name in _SIGNS_OF_A_CLUSTER):
            return False
        return not is_cluster(self.spark) and has_local_paths(self.spark)

    @property
    def would_start_locally(self) -> bool:
        """Whether Spark has not started yet, and no setting could give it a filesystem other than the local
        one.
        """
        if self._spark is not None or was_submitted() or _has_own_settings():
            return False
        if any(name in os.environ for name in (*_SIGNS_OF_A_CLUSTER, "SPARK_REMOTE", "YARN_CONF_DIR")):
            return False
        is_set_up = any((_settings_folder() / name).exists() for name in ("core-site.xml", "spark-env.sh"))
        return not is_set_up and self._running() is None

    def close(self) -> None:
        if self._spark is not None and self._must_stop:
            remember_session(None)
            self._spark.stop()

    def _running(self) -> SparkSession | None:
        context = getattr(getattr(pyspark, "SparkContext", None), "_active_spark_context", None)
        # Unlike getActiveSession, this finds a session that another thread started.
        with suppress(PySparkException):
            return SparkSession.active()
        if context is not None or "DATABRICKS_RUNTIME_VERSION" in os.environ:
            return SparkSession.builder.getOrCreate()
        return None

    def _remote(self) -> SparkSession | None:
        if "SPARK_REMOTE" not in os.environ:
            return None
        if not all(importlib.util.find_spec(name) for name in ("grpc", "grpc_status")):
            raise SparkEvalError(
                "SPARK_REMOTE is set, but Spark Connect's client is not installed: "
                f"pip install 'pyspark[connect]=={pyspark.__version__}'."
            )
        stage("Connecting to Spark")
        self._must_stop = True  # stopping it ends our session on the server, and nothing else
        return SparkSession.builder.getOrCreate()

    def _new(self, local_settings: Mapping[str, str]) -> SparkSession:
        self._must_stop = True
        if was_submitted():
            return SparkSession.builder.getOrCreate()
        _require_java()
        stage("Starting Spark")
        builder = SparkSession.builder.appName("spark-eval")
        if not _has_own_settings():
            os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
            memory = os.environ.get("SPARK_DRIVER_MEMORY", LOCAL_DEFAULTS["spark.driver.memory"])
            builder = builder.config(map={**LOCAL_DEFAULTS, "spark.driver.memory": memory, **local_settings})
        with tempfile.TemporaryFile() as log:
            try:
                with nullcontext() if self.verbose else _stderr_to(log):
                    return builder.getOrCreate()
            except Exception as error:
                log.seek(0)
                raise _failed_start(log.read().decode(errors="replace") or str(error)) from None


def _settings_folder() -> Path:
    home = Path(os.environ.get("SPARK_HOME") or Path(pyspark.__file__).parent)
    return Path(os.environ.get("SPARK_CONF_DIR") or home / "conf")


def _has_own_settings() -> bool:
    """Whether the user has configured Spark, perhaps for a cluster, where our local defaults would
    do harm.
    """
    defaults = _settings_folder() / "spark-defaults.conf"
    return defaults.exists() or any(name in os.environ for name in ("PYSPARK_SUBMIT_ARGS", "MASTER"))


@contextmanager
def _stderr_to(log: IO[bytes]) -> Iterator[None]:
    """A JVM started in this block keeps the file as its stderr, so its log never reaches the terminal."""
    sys.stderr.flush()
    terminal = os.dup(2)
    os.dup2(log.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(terminal, 2)
        os.close(terminal)


def _require_supported(version: str) -> None:
    if tuple(int(number) for number in re.findall(r"\d+", version)[:2]) < _OLDEST_SPARK:
        raise SparkEvalError(
            f"spark-eval needs Spark 3.5 or newer, and this is {version}: use a newer cluster, "
            "or pip install --upgrade pyspark."
        )


def _require_java() -> None:
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=os.path.join(home, "bin") if home else None):
        where = f" in JAVA_HOME ({home})" if home else ""
        raise SparkEvalError(f"Spark needs Java, and none was found{where}: {_GET_JAVA}")


def _failed_start(log: str) -> Exception:
    if re.search("UnsupportedClassVersionError|getSubject is|Unable to locate a Java Runtime", log):
        return SparkEvalError(f"Spark {pyspark.__version__} does not run on the Java here: {_GET_JAVA}")
    log = re.sub(r"\r[^\r\n]*?, [\d:]+ *\r?", "", log)  # our own status line, which went there too
    lines = [line for line in log.splitlines() if line.strip() and not line.startswith("\t")]
    return RuntimeError("Spark did not start. The end of its log:\n" + "\n".join(lines[-8:]))
