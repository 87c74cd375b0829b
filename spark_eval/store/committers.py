"""The setting of S3A's committers under which writing one run to a catalog table would delete the others.

The store and the split job override it for their own writes. An INSERT statement cannot.
"""

from __future__ import annotations

import re

from pyspark.sql import SparkSession

from spark_eval.core.errors import SparkEvalError
from spark_eval.core.paths import split_url
from spark_eval.core.sessions import settings_of

_COMMITTER, _ON_CONFLICT = "committer.name", "committer.staging.conflict-mode"
_FACTORY = "mapreduce.outputcommitter.factory"
_OVER_WHOLE_TREE = re.compile(r"directory|staging|.*\.(?:directory)?stagingcommitterfactory")


def require_only_partition_replaced(spark: SparkSession, table: str, location: str) -> None:
    scheme, rest = split_url(location) or ("", "")
    if scheme not in ("s3", "s3a", "s3n"):
        return
    bucket = rest.lstrip("/").partition("/")[0].rpartition("@")[2]
    modes = settings_of(spark, _s3a_keys(bucket, _ON_CONFLICT))
    replacing = [key for key, mode in modes.items() if mode == "replace"]
    keys = [*_s3a_keys(bucket, _COMMITTER), f"{_FACTORY}.class", f"{_FACTORY}.scheme.{scheme}"]
    if replacing and any(map(_OVER_WHOLE_TREE.fullmatch, settings_of(spark, keys).values())):
        raise SparkEvalError(
            f"Will not write the table {table}: with {replacing[0]}=replace, S3A's directory committer "
            "would delete its other runs. Set that to append, or use another committer."
        )


def _s3a_keys(bucket: str, name: str) -> list[str]:
    """For all buckets and for this one, since which of them wins depends on where each was set."""
    return [f"fs.s3a.{name}", f"fs.s3a.bucket.{bucket}.{name}"]
