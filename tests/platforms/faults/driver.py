"""Runs a launcher from jobs/ as it is, but holds still at one point so that a test can strike there.

    driver.py POINT LAUNCHER ARGUMENT...

POINT is the start of a stage's message, `write N` for just before the Nth of Spark's writes, or `never`.
The driver then makes the file `paused` and waits for the file `go`. A job that filters on `trap(id = 7)` has
a task that hangs at that row once the file `armed` exists, and leaves its Python worker's pid in `trapped`.
"""

import itertools
import os
import runpy
import sys
import threading
import time
from pathlib import Path

from pyspark import SparkContext
from pyspark.java_gateway import launch_gateway
from pyspark.sql import DataFrameWriter, SparkSession

import spark_eval
from spark_eval.spark.progress import logger


def pause(folder):
    (folder / "paused").touch()
    while not (folder / "go").exists():
        time.sleep(0.01)


def pause_at_stage(folder, start):
    def hear(record):
        if record.getMessage().startswith(start):
            pause(folder)
        return True

    logger.addFilter(hear)


def pause_at_write(folder, number):
    """The writes before it take turns, so that none goes on in the JVM after this process is killed."""
    turn, numbers = threading.Lock(), itertools.count(1)

    def counted(write):
        def in_turn(*arguments, **keywords):
            with turn:
                own = next(numbers)
                if own < number:
                    return write(*arguments, **keywords)
                if own == number:
                    pause(folder)
            return write(*arguments, **keywords)

        return in_turn

    for name in ("parquet", "text"):
        setattr(DataFrameWriter, name, counted(getattr(DataFrameWriter, name)))


def set_trap(folder):
    def trap(is_the_row):
        if is_the_row and (folder / "armed").exists():
            (folder / "armed").write_text(str(os.getpid()))
            (folder / "armed").rename(folder / "trapped")
            time.sleep(3600)
        return True

    SparkSession.builder.getOrCreate().udf.register("trap", trap, "boolean")


def join_running_spark():
    gateway = launch_gateway()
    running = gateway.jvm.JavaSparkContext(gateway.jvm.org.apache.spark.SparkContext.getOrCreate())
    SparkContext(running.master(), running.appName(), gateway=gateway, jsc=running)


if __name__ == "__main__":
    folder, point = Path.cwd(), sys.argv[1]
    print(f"The package is {spark_eval.__file__}", flush=True)
    if "JOIN_RUNNING_SPARK" in os.environ:
        join_running_spark()
    if any(word.startswith("trap(") for word in sys.argv):
        set_trap(folder)
    if point.startswith("write "):
        pause_at_write(folder, int(point.split()[1]))
    else:
        pause_at_stage(folder, point)
    sys.argv = sys.argv[2:]
    runpy.run_path(sys.argv[0], run_name="__main__")
