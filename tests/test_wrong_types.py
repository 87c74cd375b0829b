"""Every keyword of every public function refuses a value of the wrong type, and is named in the error."""

import inspect

import pytest
from pyspark.sql import functions as F
from sklearn.dummy import DummyClassifier

import spark_eval as se

FUNCTIONS = [
    name for name in se.__all__ if inspect.isfunction(getattr(se, name)) or name in ("Metric", "Slice")
]
# The keywords for which a Column is right.
TAKING_COLUMNS = {"weight", "where"}


@pytest.fixture(scope="module")
def calls(spark, tmp_path_factory):
    """For each function: keywords with which it works, and what some further keywords need beside them."""
    folder = tmp_path_factory.mktemp("stores")
    df = spark.range(8).selectExpr(
        "id",
        "id % 2 AS label",
        "id / 8 AS s",
        "id div 4 AS prediction",
        "date_add('2024-06-01', int(id)) AS day",
    )
    df = df.selectExpr("*", "IF(id < 4, 'train', 'dev') AS part", "array(id) AS items")
    result = se.evaluate(df, "binary", scores="s", dataset_column="part")
    periods = se.evaluate_periods(df, "binary", scores="s", time="day", every="week")
    se.write_results(folder / "runs", result, selection=se.select(result, maximize="f1", dataset="dev"))
    se.write_periods(folder / "days", periods)

    binary = {"df": df, "task": "binary", "scores": "s"}
    lists = {"label": "items", "predictions": "items", "scores": None}
    forecast = {"task": "forecast", "scores": None, "time": "day", "history": df, "series": "id"}
    of_tasks = dict.fromkeys(["query", "item", "padding"], lists | {"task": "ranking"})
    of_tasks |= dict.fromkeys(["series", "cutoff", "history", "season", "step", "quantiles"], forecast)
    of_tasks |= {"multi_hot": lists | {"task": "multilabel"}, "dataset": {"dataset_column": "part"}}
    of_tasks |= {"truth": {"key": "id"}, "minimize": {"maximize": None}, "bins": {"stratify": "s"}}
    of_tasks |= {"cutoffs": {"parts": ["train", "test"], "folds": None}}
    in_parts, smote = {"df": df, "dataset_column": "part"}, {"method": "smote", "features": "s"}
    return of_tasks | dict.fromkeys(["neighbors", "block_size", "output_column"], smote), {
        "Metric": {"name": "mine", "like": "f1"},
        "Slice": {"column": "s"},
        "audit_split": {"df": df, "split_column": "part", "time": "day"},
        "check_destination": {"spark": spark, "path": folder / "new"},
        "class_weights": in_parts,
        "confusion_matrix": {"df": df},
        "cross_validate": {
            "df": df,
            "estimators": DummyClassifier(),
            "task": "binary",
            "features": "s",
            "folds": 2,
        },
        "diagnose": {"result": result},
        "evaluate": binary,
        "evaluate_periods": binary | {"time": "day"},
        "find_slices": binary,
        "kfold": {"df": df, "folds": 2},
        "leave_one_out": {"df": df, "key": "id"},
        "log_to_mlflow": {"result": result},
        "monitor": {"periods": periods, "subject_to": "f1 > 0"},
        "rank_changes": {"result": result, "metric": "f1", "other_metric": "recall", "dataset": "dev"},
        "read_decision": {"path": folder / "runs"},
        "read_history": {"spark": spark, "path": folder / "runs"},
        "read_periods": {"spark": spark, "path": folder / "days"},
        "read_results": {"spark": spark, "path": folder / "runs"},
        "rebalance": in_parts,
        "report": {"result": result, "path": folder / "report.html"},
        "residuals": {"df": df},
        "select": {"result": result, "maximize": "f1", "dataset": "dev"},
        "split": {"df": df},
        "split_by_time": {"df": df, "time": "day"},
        "time_folds": {"df": df, "folds": 2, "time": "day"},
        "tune_threshold": binary | {"maximize": "f1"},
        "worst_rows": binary,
        "write_periods": {"path": folder / "more days", "periods": periods},
        "write_results": {"path": folder / "more runs", "result": result},
    }


@pytest.mark.filterwarnings("ignore::spark_eval.SparkEvalWarning")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_keyword_is_named(calls, name):
    function, (beside, working), faults = getattr(se, name), calls, []
    parameters = inspect.signature(function).parameters
    for keyword in (key for key, parameter in parameters.items() if parameter.kind != parameter.VAR_KEYWORD):
        needed = {key: value for key, value in beside.get(keyword, {}).items() if key in parameters}
        for wrong in [object(), *([] if keyword in TAKING_COLUMNS else [F.col("s")])]:
            try:
                function(**working[name] | needed | {keyword: wrong})
                faults.append((keyword, type(wrong).__name__, "was accepted"))
            except Exception as error:
                if not (isinstance(error, se.SparkEvalError) and keyword in str(error)):
                    faults.append((keyword, type(wrong).__name__, repr(error)[:150]))
    assert not faults, "\n".join(map(str, faults))
