"""Logs a run's metrics, settings and decision to MLflow."""

from __future__ import annotations

import hashlib
import json
import math
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import partial
from typing import Any
from urllib.parse import urlparse

from spark_eval.base.arguments import require_texts
from spark_eval.base.credentials import secrets_in, without_credentials
from spark_eval.base.errors import SparkEvalError
from spark_eval.cross_validation.cross_validation import CrossValidation
from spark_eval.decisions.diagnosis.diagnosis import Diagnosis
from spark_eval.decisions.selection.selection import Selection
from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.slices import overall_rows
from spark_eval.evaluation.views.view import AttachedResult
from spark_eval.store.layout import run_key
from spark_eval.store.run import Run, as_run
from spark_eval.version import __version__

_LONGEST_NAME = 48  # five of these make a key, which MLflow limits to 250 characters
_LONGEST_VALUE = 500
_MAX_CLASSES = 50
_ACTIVE_MODEL_VARIABLES = ("MLFLOW_ACTIVE_MODEL_ID", "_MLFLOW_ACTIVE_MODEL_ID")
_RUN_KEY_TAG = "spark_eval.run_key"


def log_to_mlflow(
    result: Evaluation | CrossValidation | Run,
    selection: Selection | None = None,
    *,
    run_id: str | None = None,
    experiment: str | None = None,
    run_name: str | None = None,
    tags: Mapping[str, str] | None = None,
    tracking_uri: str | None = None,
    **attached: AttachedResult | None,
) -> str:
    """Log metrics, settings and the decision to MLflow.

    They go to the active run if there is one, unless `experiment` or `tracking_uri` asks for a new one.

    Args:
        result: An evaluation or a cross-validation. A `Run` brings its other results.
        selection: The choice that `select` made from it.
        run_id: The id of the run in the result store. A new MLflow run replaces an earlier one of this id.
        experiment: The experiment's name. It is created if need be.
        run_name: The name of a new MLflow run. By default, `run_id`.
        tags: More tags.
        tracking_uri: The server or store. By default, MLflow's own.
        **attached: Other results to log with it: `tuning`, `diagnosis` and `findings`.

    Returns:
        The id of the MLflow run.

    Raises:
        SparkEvalError: If MLflow is not installed, or refuses.

    Example:
        >>> from mlflow import MlflowClient
        >>> result = se.evaluate(df, task="binary", scores=["old", "new"])
        >>> uri = f"sqlite:///{folder}/mlflow.db"
        >>> logged = se.log_to_mlflow(result, experiment="churn", tracking_uri=uri)
        >>> MlflowClient(uri).get_run(logged).data.metrics["new/all/recall"]
        0.75
    """
    require_texts(experiment=experiment, run_name=run_name, tracking_uri=tracking_uri)
    if not isinstance(tags, Mapping | None):
        raise SparkEvalError(f"tags must be a dict, not {tags!r}.")
    run = as_run(result, None, selection=selection, **attached)
    others = [other for other in run.attached.values() if other is not run.result]
    settings = {"evaluate": asdict(run.evaluation.settings)}
    settings |= {other.config_section or other.kind: asdict(other.settings) for other in others}
    all_tags = {**(tags or {}), **_tags(run.selection, run.diagnosis, run_id)}
    key = None if run_id is None else run_key(run_id)
    with _mlflow(tracking_uri) as mlflow, _as_global_uri(mlflow, tracking_uri):
        client, entities, now = mlflow.MlflowClient(tracking_uri), mlflow.entities, int(time.time() * 1000)
        experiment_id = _experiment_id(client, experiment, tracking_uri)
        with _mlflow_run(mlflow, client, experiment_id, run_name or run_id, key) as logged:
            params = _params(settings)
            _require_same_params(client.get_run(logged).data.params, params)
            _without_active_model(
                client.log_batch,
                logged,
                metrics=[
                    entities.Metric(name, value, now, 0) for name, value in _metrics(run.result).items()
                ],
                params=[entities.Param(name, value) for name, value in params.items()],
                tags=[entities.RunTag(name, str(value)) for name, value in all_tags.items()],
            )
            table = run.evaluation.frames["metrics"].drop(columns=["slice_columns", "slice_values"])
            client.log_text(logged, table.to_csv(index=False), "spark_eval/metrics.csv")
            client.log_dict(logged, settings, "spark_eval/settings.json")
            for other in others:
                client.log_text(logged, other.to_pandas().to_csv(index=False), f"spark_eval/{other.kind}.csv")
            if run.selection is not None:
                client.log_dict(logged, run.selection.summary(), "spark_eval/decision.json")
    return str(logged)


def check_tracking(tracking_uri: str | None) -> None:
    """Raise if MLflow is missing, or refuses the store, or cannot reach it. Call it before heavy work."""
    with _mlflow(tracking_uri) as mlflow:
        uri = tracking_uri or mlflow.get_tracking_uri()
        allows_files = getattr(mlflow.environment_variables, "MLFLOW_ALLOW_FILE_STORE", None)
        is_refused = urlparse(uri).scheme in ("", "file") and allows_files and not allows_files.get()
        # Merely opening any other local store would create it.
        if is_refused or uri.startswith(("http", "databricks")):
            mlflow.MlflowClient(tracking_uri).search_experiments(max_results=1)


def _require_same_params(logged: Mapping[str, str], ours: Mapping[str, str]) -> None:
    if changed := [name for name, value in ours.items() if logged.get(name, value) != value]:
        raise SparkEvalError(
            f"Cannot log to MLflow: the run already has another {changed[0]}, and no parameter may change. "
            "Log each result to a run of its own, as within mlflow.start_run(nested=True)."
        )


def _without_active_model(log: Callable[..., Any], *arguments: Any, **keywords: Any) -> None:
    """MLflow 3 would attach every candidate's metrics to the active model, which is set for each thread."""
    from_environment = {name: os.environ.pop(name) for name in _ACTIVE_MODEL_VARIABLES if name in os.environ}
    try:
        with ThreadPoolExecutor(1) as other_thread:
            other_thread.submit(log, *arguments, **keywords).result()
    finally:
        os.environ.update(from_environment)


@contextmanager
def _mlflow(tracking_uri: str | None) -> Iterator[Any]:
    try:
        import mlflow
    except ImportError:
        raise SparkEvalError(
            "Logging to MLflow needs mlflow, which this Python lacks: pip install mlflow."
        ) from None
    try:
        yield mlflow
    except ModuleNotFoundError as error:
        raise SparkEvalError(
            f"Cannot log to MLflow: its store or its artifacts need {error.name}, which this Python lacks. "
            "Install that."
        ) from None
    except SparkEvalError:
        raise
    except Exception as error:  # Each kind of artifact store has exceptions of its own.
        secrets = secrets_in(tracking_uri or mlflow.get_tracking_uri(), {})
        cause = without_credentials(str(error), secrets).rstrip(".")
        raise SparkEvalError(f"Cannot log to MLflow: {cause}. Check tracking_uri and experiment.") from None


@contextmanager
def _as_global_uri(mlflow: Any, tracking_uri: str | None) -> Iterator[None]:
    """MLflow 2 sends artifacts to the server of the global URI, whatever the client was given."""
    before = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
    if tracking_uri in (None, before):
        yield
        return
    mlflow.set_tracking_uri(tracking_uri)
    try:
        yield
    finally:
        mlflow.set_tracking_uri(before)


def _experiment_id(client: Any, name: str | None, tracking_uri: str | None) -> str | None:
    """None leaves the choice to MLflow, which knows of `set_experiment` and of a notebook's experiment."""
    if not (name or tracking_uri):
        return None
    name = name or os.environ.get("MLFLOW_EXPERIMENT_NAME") or "Default"
    if client.get_experiment_by_name(name) is None:
        try:
            client.create_experiment(name)
        except Exception:
            if client.get_experiment_by_name(name) is None:  # else another job has just created it
                raise
    return str(client.get_experiment_by_name(name).experiment_id)


@contextmanager
def _mlflow_run(
    mlflow: Any, client: Any, experiment_id: str | None, name: str | None, key: str | None
) -> Iterator[str]:
    if experiment_id is None and mlflow.active_run() is not None:
        yield mlflow.active_run().info.run_id
        return
    if experiment_id is None and os.environ.get("MLFLOW_RUN_ID"):
        # MLflow resumes that run. It is the caller's, so it is neither marked as ours nor deleted.
        with mlflow.start_run() as resumed:
            yield resumed.info.run_id
        return
    tags = {} if key is None else {_RUN_KEY_TAG: key}
    if experiment_id is None:
        run = mlflow.start_run(run_name=name, tags=tags)
        end = mlflow.end_run
    else:
        run = client.create_run(experiment_id, run_name=name, tags=tags)
        end = partial(client.set_terminated, run.info.run_id)
    try:
        yield run.info.run_id
    except BaseException:
        # A half-logged run would pass for a result. If the server is gone, a retry deletes it.
        with suppress(mlflow.exceptions.MlflowException, OSError):
            end("FAILED")
            client.delete_run(run.info.run_id)
        raise
    end("FINISHED")
    # MLflow does not let a parameter change, so a retry is a new run. Deleting the old one only hides it.
    for earlier in (
        client.search_runs([run.info.experiment_id], f"tags.`{_RUN_KEY_TAG}` = '{key}'") if key else []
    ):
        if earlier.info.start_time < run.info.start_time:
            client.delete_run(earlier.info.run_id)


def _metrics(result: Evaluation | CrossValidation) -> dict[str, float]:
    """The overall slice, keyed as MODEL/DATASET/METRIC.

    Slices may be many, so they go only in the CSV file.
    """
    if isinstance(result, Evaluation):
        rows = overall_rows(result.frames["metrics"])
        figures = [
            (rows["dataset"], "value", ""),
            (rows["dataset"], "lower", "/lower"),
            (rows["dataset"], "upper", "/upper"),
        ]
    else:
        rows = result.frames["summary"]
        figures = [([name] * len(rows), name, "") for name in ("mean", "std", "pooled")]
    with_classes = rows["class"].nunique() <= _MAX_CLASSES
    logged = {}
    for datasets, column, suffix in figures:
        for *names, class_, value in zip(
            rows["model"], datasets, rows["metric"], rows["class"], rows[column], strict=True
        ):
            if math.isfinite(value) and (class_ is None or with_classes):
                path = "/".join(
                    _key_part(name) for name in (*names, *([] if class_ is None else [f"class {class_}"]))
                )
                logged[path + suffix] = float(value)
    return logged


def _key_part(text: str) -> str:
    """A name in the characters that MLflow allows. If it had others, a hash keeps it distinct."""
    if re.fullmatch(rf"[\w-][\w. -]{{0,{_LONGEST_NAME - 1}}}", text):
        return text
    plain = re.sub(r"[^\w-]", "_", text)[: _LONGEST_NAME - 9]
    return f"{plain}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def _params(settings: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    return {
        f"{section}.{name}": (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))[
            :_LONGEST_VALUE
        ]
        for section, values in settings.items()
        for name, value in values.items()
        if value not in (None, [], {}) and name not in ("directions", "rests_on_positives")
    }


def _tags(selection: Selection | None, diagnosis: Diagnosis | None, run_id: str | None) -> dict[str, str]:
    tags = {"version": __version__, "run_id": run_id, "bottleneck": diagnosis and diagnosis.bottleneck}
    if selection is not None:
        promote = json.dumps(selection.promote)
        tags |= {
            "winner": selection.winner,
            "promote": promote,
            "verdict": selection.verdict,
            "reason": selection.reason,
        }
    return {f"spark_eval.{name}": str(value) for name, value in tags.items() if value is not None}
