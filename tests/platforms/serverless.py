"""A real Spark Connect server on loopback, and a client that refuses what Databricks serverless refuses."""

import functools
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import pytest
from pyspark import cloudpickle
from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession
from pyspark.sql.connect import catalog, conf, dataframe, session
from pyspark.sql.types import StringType

import tests
from tests.conftest import WORKER_PATH
from tests.platforms.programs import free_port

FORBIDDEN = {
    dataframe.DataFrame: [
        *("cache", "persist", "unpersist", "checkpoint", "localCheckpoint", "observe"),
        *("createGlobalTempView", "createOrReplaceGlobalTempView"),
    ],
    catalog.Catalog: ["cacheTable", "uncacheTable", "clearCache", "refreshTable"],
    conf.RuntimeConf: ["set", "unset"],
}
FORBIDDEN_SQL = re.compile(
    r"\s*(SET|RESET|CACHE|UNCACHE|REFRESH|CLEAR|CREATE\s+(OR\s+REPLACE\s+)?GLOBAL)\b", re.IGNORECASE
)
READABLE_SETTINGS = {
    "spark.sql.ansi.enabled",
    "spark.sql.files.maxPartitionBytes",
    "spark.sql.legacy.timeParserPolicy",
    "spark.sql.session.timeZone",
    "spark.sql.shuffle.partitions",
}
START_SECONDS = 300
LOGGING = """
rootLogger = warn, console
appender.console.type = Console
appender.console.name = console
logger.start.name = org.apache.spark.sql.connect.service.SparkConnectServer
logger.start.level = info
"""


@contextmanager
def serverless_session(settings, folder, server):
    # What a notebook defines travels by value, and so must the estimators that tests define.
    cloudpickle.register_pickle_by_value(tests)
    # A client sends its types to workers as pickles, and 3.5's lacks what the newer server's look for.
    vars(StringType()).setdefault("collation", "UTF8_BINARY")
    with _server(settings, folder, server) as port, pytest.MonkeyPatch.context() as patch:
        spark = SparkSession.builder.remote(f"sc://127.0.0.1:{port}").getOrCreate()
        # By default, each call to a server that has died waits ten minutes. 3.5's client has no such switch.
        with suppress(ImportError):
            from pyspark.sql.connect.client.retries import DefaultPolicy

            spark.client.set_retry_policies([DefaultPolicy(max_retries=4)])
        _restrict(patch)
        yield spark
        spark.stop()


@contextmanager
def _server(settings, folder, python_environment):
    """It runs outside the checkout, so its workers see only what that environment has installed."""
    (home,), log = python_environment.glob("lib/*/site-packages/pyspark"), folder / "server.log"
    settings = {
        **settings,
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": free_port(),
        # If the port is taken in the meantime, the server moves on to the next, and logs which.
        "spark.connect.grpc.port.maxRetries": 20,
    }
    command = [
        home / "bin/spark-submit",
        "--class",
        "org.apache.spark.sql.connect.service.SparkConnectServer",
    ]
    command += [word for name, value in settings.items() for word in ("--conf", f"{name}={value}")]
    environment = {**os.environ, "SPARK_HOME": str(home), "SPARK_CONF_DIR": str(folder)}
    environment["PYTHONPATH"] = WORKER_PATH
    environment["PYSPARK_PYTHON"] = str(python_environment / "bin/python")
    (folder / "log4j2.properties").write_text(LOGGING)
    with log.open("wb") as output:
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
    try:
        yield _port_when_started(server, log)
    finally:
        server.terminate()
        try:
            server.wait(60)
        finally:
            server.kill()


def _port_when_started(server, log):
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        if started := re.search(r"Spark Connect server started at: \S+:(\d+)\s", log.read_text()):
            return int(started[1])
        time.sleep(0.2)
    pytest.fail(f"The Connect server did not start:\n{log.read_text()[-4000:]}")


def _restrict(patch):
    for owner, names in FORBIDDEN.items():
        for name in set(names) & set(dir(owner)):  # older clients lack some
            _check_before(patch, owner, name, functools.partial(_forbid, name))
    _check_before(patch, session.SparkSession, "sql", _check_sql)
    _check_before(patch, conf.RuntimeConf, "get", _check_setting)


def _check_before(patch, owner, name, check):
    """Tests may still set the scene, and PySpark may read its own settings."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def checked(self, *arguments, **keywords):
        caller = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
        if caller != "tests" and (caller, name) != ("pyspark", "get"):
            check(*arguments, **keywords)
        return original(self, *arguments, **keywords)

    patch.setattr(owner, name, checked)


def _forbid(what, *_, **__):
    # Not an Exception, so that no handler in the code under test can hide it.
    pytest.fail(f"Serverless does not allow {what}")


def _check_sql(sqlQuery, *_, **__):
    if FORBIDDEN_SQL.match(sqlQuery):
        _forbid(sqlQuery)


def _check_setting(key, *_, **__):
    if key not in READABLE_SETTINGS:
        raise AnalysisException(f"[CONFIG_NOT_AVAILABLE] Configuration {key} is not available.")
