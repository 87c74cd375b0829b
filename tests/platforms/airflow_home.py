"""A real Airflow with SQLite. Its jobs go through the spark-submit of this test's environment."""

import json
import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from tests.conftest import SPARK_SETTINGS
from tests.platforms.programs import ENVIRONMENTS, ROOT, run

AIRFLOW = ENVIRONMENTS / "airflow/bin"
SPARK = Path(sys.executable).parent
# Calls the real spark-submit. If the file `lose` exists, one job seems killed after it has finished.
UNRELIABLE_SUBMIT = """#!/bin/sh
"{spark}/spark-submit" "$@" || exit
case "$*" in *jobs/evaluate.py* | *jobs/monitor.py*) if [ -e "{lose}" ]; then rm "{lose}"; exit 137; fi;; esac
"""


class Airflow:
    def __init__(self, home, project, dags=ROOT / "jobs/dags"):
        self.home, self.lose = home, home / "lose"
        if not (project / "jobs").exists():
            (project / "jobs").symlink_to(ROOT / "jobs")
        (home / "spark-defaults.conf").write_text("".join(f"{k} {v}\n" for k, v in SPARK_SETTINGS.items()))
        (home / "spark-submit").write_text(UNRELIABLE_SUBMIT.format(spark=SPARK, lose=self.lose))
        (home / "spark-submit").chmod(0o755)
        # Airflow gets the wheel that leaves its pyspark-client alone. Spark has nothing but the zip.
        (wheel,) = project.glob("dist/databricks/*.whl")
        run("uv", "pip", "install", "--python", AIRFLOW / "python", "--reinstall-package=spark-eval", wheel)
        self.env = {
            "PATH": os.pathsep.join([str(home), str(SPARK), os.environ["PATH"]]),
            "PYSPARK_PYTHON": sys.executable,
            "SPARK_CONF_DIR": home,
            "AIRFLOW_HOME": home,
            "AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": "local[2]"}),
            "AIRFLOW_VAR_SPARK_EVAL_HOME": project,
            "AIRFLOW__CORE__DAGS_FOLDER": dags,
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY": "1",
            "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "300",
            "AIRFLOW__USAGE_DATA_COLLECTION__ENABLED": "False",
            "SCARF_ANALYTICS": "false",
            "OPENLINEAGE_DISABLED": "true",
            "OTEL_SDK_DISABLED": "true",
        }
        self.command("db", "migrate")

    def command(self, *words, status=0):
        return run(AIRFLOW / "airflow", *words, cwd=self.home, env=self.env, status=status)

    def query(self, sql, *values):
        with closing(sqlite3.connect(self.home / "airflow.db")) as database:
            return database.execute(sql, values).fetchall()
