"""Spark 3.5 with Hadoop's real S3A connector. Every client has dummy keys, and knows only the loopback."""

import os
import sys
import threading
from pathlib import Path

import pyspark
import pytest
from pyspark.sql import SparkSession

from tests.conftest import SPARK_SETTINGS
from tests.platforms.programs import ENVIRONMENTS, run
from tests.platforms.s3.bucket import Bucket

S3A = {
    "endpoint.region": "us-east-1",
    "path.style.access": "true",
    "connection.ssl.enabled": "false",
    "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
    "access.key": "dummy",
    "secret.key": "dummy",
    # By default S3A sits out a fault for minutes.
    "attempts.maximum": "0",
    "retry.limit": "1",
    "retry.interval": "1ms",
    "retry.throttle.limit": "1",
    "retry.throttle.interval": "1ms",
}
AWS = {
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_MAX_ATTEMPTS": "1",
}


@pytest.fixture(scope="session")
def bucket():
    os.environ.update(AWS)
    made = Bucket()
    os.environ["AWS_ENDPOINT_URL"] = os.environ["AWS_ENDPOINT_URL_S3"] = made.endpoint
    threading.Thread(target=made.server.serve_forever, daemon=True).start()
    yield made
    made.server.shutdown()


@pytest.fixture(scope="session")
def spark(bucket, tmp_path_factory):
    os.environ["PYSPARK_PYTHON"] = sys.executable
    folder, jars = tmp_path_factory.mktemp("spark"), Path(pyspark.__file__).with_name("jars")
    # Spark brings a Java compiler of its own, so no JDK is needed.
    compiler = ["java", "-cp", jars / "*", "org.codehaus.commons.compiler.samples.CompilerDemo"]
    class_path = os.pathsep.join(map(str, jars.glob("*.jar")))
    run(
        *compiler, "-classpath", class_path, "-d", folder, Path(__file__).with_name("PathCommitProtocol.java")
    )
    s3a = S3A | {"endpoint": bucket.endpoint, "buffer.dir": str(folder / "buffer")}
    s3a["committer.staging.tmp.path"] = str(folder / "staging")
    settings = SPARK_SETTINGS | {f"spark.hadoop.fs.s3a.{name}": value for name, value in s3a.items()}
    settings["spark.driver.extraClassPath"] = f"{ENVIRONMENTS}/s3a/*{os.pathsep}{folder}"
    settings["spark.sql.warehouse.dir"] = str(folder / "warehouse")
    session = SparkSession.builder.config(map=settings).getOrCreate()
    yield session
    session.stop()
