import os
import sys
from pathlib import Path

import pytest
from pyspark.sql import SparkSession

ANSI = "spark.sql.ansi.enabled"
WORKER_PATH = str(Path(__file__).with_name("worker_path"))
# Tiny jobs repay neither the optimizing compiler, a concurrent collector nor the checking of classes.
QUICK_JAVA = (
    "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC -XX:MetaspaceSize=400m "
    "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
)
SPARK_SETTINGS = {
    "spark.master": "local[2]",
    "spark.driver.memory": "2g",
    "spark.driver.extraJavaOptions": f"{QUICK_JAVA} -Xms1g -Xmn512m",
    "spark.executorEnv.PYTHONPATH": WORKER_PATH,
    "spark.python.daemon.module": "quick_daemon",
    "spark.sql.codegen.cache.maxEntries": "5000",
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.session.timeZone": "UTC",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    # What Spark spends on each query and task, however small. None of these changes a plan.
    "spark.broadcast.checksum": "false",
    "spark.broadcast.compress": "false",
    "spark.buffer.pageSize": "1m",
    "spark.shuffle.checksum.enabled": "false",
    "spark.shuffle.compress": "false",
    "spark.sql.ui.explainMode": "simple",
}


def pytest_addoption(parser):
    parser.addoption(
        "--connect", action="store_true", help="run through a Spark Connect server, with serverless's limits"
    )
    parser.addoption("--server", default=sys.prefix, help="the Python environment to start that server from")


def pytest_collection_modifyitems(config, items):
    """Spark Connect is the same engine behind another client, so it skips tests of arithmetic alone."""
    if config.getoption("--connect"):
        reaching = [
            item
            for item in items
            if ("spark" in item.fixturenames or "platforms" in item.path.parts)
            and not item.get_closest_marker("arithmetic")
        ]
        config.hook.pytest_deselected(items=list(set(items) - set(reaching)))
        items[:] = reaching


@pytest.fixture(scope="session")
def spark(request, tmp_path_factory):
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ["PYSPARK_PYTHON"] = sys.executable
    settings = {**SPARK_SETTINGS, "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse"))}
    if request.config.getoption("--connect"):
        from tests.platforms.serverless import serverless_session

        folder, server = tmp_path_factory.mktemp("connect"), Path(request.config.getoption("--server"))
        with serverless_session(settings, folder, server) as session:
            yield session
    else:
        session = SparkSession.builder.config(map=settings).getOrCreate()
        yield session
        session.stop()


@pytest.fixture(params=["true", "false"], ids=["ansi", "lenient"])
def either_ansi_mode(spark, request):
    before = spark.conf.get(ANSI)
    spark.conf.set(ANSI, request.param)
    yield
    spark.conf.set(ANSI, before)
