"""Clear errors for packages that are imported only on use, and that a cluster may therefore lack."""

from __future__ import annotations

import importlib.util
import re

from spark_eval.base.errors import SparkEvalError

_DISTRIBUTIONS = {
    "yaml": "PyYAML",
    "charset_normalizer": "charset-normalizer",
    "jinja2": "Jinja2",
    "sklearn": "scikit-learn",
    "pydantic": "'pydantic>=2.5'",
}
_MISSING = re.compile(r"ModuleNotFoundError: No module named '(\w+)")


def require_package(module: str, purpose: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise SparkEvalError(
            f"{purpose} needs {module}, which this Python lacks: pip install {_distribution(module)}."
        )


def require_job_packages() -> None:
    for module in ("yaml", "pydantic"):
        require_package(module, "A spark-eval job")
    version = importlib.import_module("pydantic").VERSION
    if tuple(int(number) for number in re.findall(r"\d+", version)[:2]) < (2, 5):
        raise SparkEvalError(
            f"A spark-eval job needs a newer pydantic than {version}: pip install 'pydantic>=2.5'."
        )


def require_report_packages() -> None:
    for module in ("jinja2", "matplotlib"):
        require_package(module, "A report")


def missing_on_workers(error: Exception) -> SparkEvalError | None:
    """A clear error if `error` is a Spark task's failure to import a package, or else None."""
    match = _MISSING.search(str(error))
    return match and SparkEvalError(
        f"Spark's Python workers cannot import {match[1]}: pip install {_distribution(match[1])} on every "
        "node, or point PYSPARK_PYTHON at a Python that has it."
    )


def _distribution(module: str) -> str:
    return _DISTRIBUTIONS.get(module, module)
