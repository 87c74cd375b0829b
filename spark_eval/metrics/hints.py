"""The error for a metric that is not there. Its hint never names one that measures something else."""

from __future__ import annotations

import re
from collections.abc import Iterable

from spark_eval.base.errors import SparkEvalError, did_you_mean, unknown

# What other libraries and fields call our metrics, in lower case and without underscores.
_SYNONYMS = {
    "average_precision": "prauc aucpr auprc aupr ap areaunderpr avgprecision",
    "roc_auc": "auc auroc aucroc areaunderroc cstatistic",
    "recall": "sensitivity tpr truepositiverate hitrate",
    "precision": "ppv positivepredictivevalue",
    "specificity": "tnr truenegativerate",
    "false_positive_rate": "fpr fallout",
    "false_negative_rate": "fnr missrate",
    "negative_predictive_value": "npv",
    "accuracy": "acc",
    "error": "errorrate zerooneloss",
    "f1": "fscore fmeasure",
    "mcc": "matthewscorrcoef",
    "kappa": "cohenkappa",
    "log_loss": "crossentropy nll",
    "brier": "brierscoreloss",
    "mse": "meansquarederror",
    "rmse": "rootmeansquarederror",
    "mae": "meanabsoluteerror",
    "mape": "meanabsolutepercentageerror",
    "wape": "wmape",
    "r2": "rsquared",
}
_BY_SYNONYM = {synonym: name for name, synonyms in _SYNONYMS.items() for synonym in synonyms.split()}
# In an abbreviation, one letter makes another metric: mase is no slip for mse.
_ABBREVIATION = re.compile(r"[a-z]{0,3}[aelps]e|\w{1,4}|\w*auc\w*")
_LIKENESS = 0.8


def unknown_metric(kind: str, name: object, known: Iterable[str]) -> SparkEvalError:
    names = list(known)
    return unknown(kind, name, names, _hint(str(name), names))


def _hint(name: str, known: list[str]) -> str:
    if percent := re.fullmatch(r"(\w+_)(\d+\.?\d*)%", name):
        return f" Write the share as a decimal, as in '{percent[1]}{float(percent[2]) / 100!r}'."
    plain = _letters(name).removesuffix("score") or "score"
    synonym = _BY_SYNONYM.get(_letters(name)) or _BY_SYNONYM.get(plain)
    if synonym is not None:
        return f" Did you mean {synonym!r}?" if synonym in known else f" It is called {synonym!r} here."
    for other in known:
        if sorted(_letters(other)) == sorted(plain):
            return f" Did you mean {other!r}?"
    return "" if _ABBREVIATION.fullmatch(name.lower()) else did_you_mean(name, known, _LIKENESS)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
