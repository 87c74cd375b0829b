"""Evaluations made from chosen numbers, so that decisions can be tested without Spark."""

from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.schemas import EVALUATION_SCHEMAS, FLAGS, EvaluationSettings
from spark_eval.evaluation.slices import slice_name
from spark_eval.metrics.registry import direction_of


def place(dataset="all", where=None):
    columns, values = tuple(where or {}), tuple((where or {}).values())
    name = slice_name(columns, values)
    return {"dataset": dataset, "slice": name, "slice_columns": columns, "slice_values": values}


def value(model, metric, number, dataset="all", where=None, class_=None, interval=(None, None), **more):
    """A row of the metrics table. `paired` bounds its difference from the baseline."""
    row = {"model": model, "metric": metric, "value": number, "class": class_, "rows": 1000, "support": 1000}
    return {**row, **place(dataset, where), "lower": interval[0], "upper": interval[1], **more}


def cell(model, actual, predicted, count, dataset="all", where=None):
    counted = {"actual": actual, "predicted": predicted, "count": count, "weight": count}
    return {"model": model, **place(dataset, where), **counted}


def evaluation(values, cells=(), spark=None, **settings):
    def distinct(column):
        return list(dict.fromkeys(row[column] for row in values))

    defaults = {
        "task": "binary",
        "label": "y",
        "positive": "1",
        "models": distinct("model"),
        "datasets": distinct("dataset"),
        "directions": {metric: direction_of(metric) for metric in distinct("metric")},
        "slices": [list(columns) for columns in distinct("slice_columns") if columns],
        "rests_on_positives": ["precision", "recall", "f1"],
    }
    paired = [
        row | dict(zip(("lower", "upper"), row.get("paired", (None, None)), strict=True)) for row in values
    ]
    rows = {"metrics": values, "confusion": cells, "comparison": paired}
    frames = {name: layout.from_rows(rows.get(name, ())) for name, layout in EVALUATION_SCHEMAS.items()}
    frames["flags"] = FLAGS.from_rows(dict.fromkeys(FLAGS.kinds, False) | row for row in values)
    return Evaluation(EvaluationSettings(**defaults | settings), frames, spark=spark)


def by_model(selection, column):
    table = selection.to_pandas()
    return dict(zip(table["model"], table[column], strict=True))
