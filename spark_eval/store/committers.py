"""The setting of S3A's committers under which writing one run to a catalog table would delete the others.

The store and the split job override it for their own writes. An INSERT statement cannot.
"""

from __future__ import annotations

from pyspark.sql import SparkSession

from spark_eval.core.columns import quoted
from spark_eval.core.errors import SparkEvalError
from spark_eval.core.paths import split_url

_COMMITTER, _ON_CONFLICT = "committer.name", "committer.staging.conflict-mode"


def require_only_partition_replaced(spark: SparkSession, table: str, location: str) -> None:
    scheme, rest = split_url(location) or ("", "")
    if scheme != "s3a":
        return
    bucket = rest.lstrip("/").partition("/")[0].rpartition("@")[2]
    committers = _settings(spark, bucket, _COMMITTER).values()
    replacing = [key for key, mode in _settings(spark, bucket, _ON_CONFLICT).items() if mode == "replace"]
    if replacing and {"directory", "staging"} & set(committers):
        raise SparkEvalError(
            f"Will not write the table {table}: with {replacing[0]}=replace, S3A's directory committer "
            "would delete its other runs. Set that to append, or use another committer."
        )


def _settings(spark: SparkSession, bucket: str, name: str) -> dict[str, str]:
    """For all buckets and for this one, since which of them wins depends on where each was set."""
    keys = [f"fs.s3a.{name}", f"fs.s3a.bucket.{bucket}.{name}"]
    # Unlike spark.conf, SET also looks in Hadoop's own configuration files.
    return {key: spark.sql(f"SET {quoted(key)}").collect()[0][1].strip().lower() for key in keys}
