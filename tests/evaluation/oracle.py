"""Every metric by scikit-learn or SciPy, on pandas rows. None where the mathematics defines no value."""

import warnings
from decimal import Decimal
from functools import partial

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sk

COSTS = {1: {0: 5.0}, 0: {1: 0.5, 0: 0.1}}
AT_CUTS = ["precision_top_0.3", "recall_top_7", "lift_top_0.25", "recall_at_fpr_0.2"]
AT_CUTS += ["recall_at_precision_0.75", "precision_at_recall_0.6"]


def share_in_top(score, w, depth):
    """How much of each row is flagged. The tie at the cut is shared evenly."""
    above, level = (
        np.array([w[compare(score, s)].sum() for s in score]) for compare in (np.greater, np.equal)
    )
    return np.clip((depth - above) / np.where(level > 0, level, 1), 0, 1)


def at_cut(name, y, score, w, own=1.0):
    """By trying every threshold. `w` places the cut, and `own` times `w` weighs the value."""
    kind, number = name.rsplit("_", 1)
    x, v = float(number), w * own

    def share(part, whole):
        return part.sum() / whole.sum() if whole.sum() > 0 else None

    if kind.endswith("top"):
        depth = x * w.sum() if "." in number else x
        if depth > w.sum():
            return None
        flagged = share_in_top(score, w, depth)
        precision, recall = share(v * flagged * y, v * flagged), share(v * flagged * y, v * y)
        lift = None if None in (precision, recall) else precision / share(v * y, v)
        return {"precision_top": precision, "recall_top": recall, "lift_top": lift}[kind]
    options = []
    for flagged in (score >= threshold for threshold in [np.inf, *sorted(set(score), reverse=True)]):
        precision, recall = share(w * flagged * y, w * flagged), share(w * flagged * y, w * y)
        rate = share(w * flagged * (1 - y), w * (1 - y))
        if kind == "precision_at_recall" and (recall or 0) >= x - 1e-12:
            options.append((round(precision, 12), share(v * flagged * y, v * flagged)))
        elif kind == "recall_at_precision" and (precision or 0) >= x - 1e-12:
            options.append((recall, share(v * flagged * y, v * y)))
        elif kind == "recall_at_fpr" and rate is not None and rate <= x + 1e-12:
            options.append((recall or 0, share(v * flagged * y, v * y)))
    return max(options, key=lambda option: option[0], default=(None, None))[1]


def binary(y, score, w, threshold=0.5):
    p = (score >= threshold).astype(int)
    positives, negatives, flagged = w[y == 1].sum(), w[y == 0].sum(), w[p == 1].sum()
    both = positives > 0 and negatives > 0
    kw = {"sample_weight": w}
    tn, fp, fn, tp = sk.confusion_matrix(y, p, labels=[0, 1]).ravel()
    class_weight = w / np.where(y == 1, positives or 1, negatives or 1)
    bins = np.searchsorted(np.linspace(0, 1, 11)[1:-1], score)
    formulas = shared(y, p, w) | {
        "precision": lambda: flagged and sk.precision_score(y, p, **kw),
        "recall": lambda: positives and sk.recall_score(y, p, **kw),
        "f1": lambda: positives + flagged and sk.f1_score(y, p, **kw),
        "f0.5": lambda: positives + flagged and sk.fbeta_score(y, p, beta=0.5, **kw),
        "specificity": lambda: negatives and sk.recall_score(y, p, pos_label=0, **kw),
        "false_positive_rate": lambda: negatives and 1 - sk.recall_score(y, p, pos_label=0, **kw),
        "false_negative_rate": lambda: 1 - sk.recall_score(y, p, **kw) if positives else None,
        "negative_predictive_value": lambda: (
            sk.precision_score(y, p, pos_label=0, **kw) if w[p == 0].sum() else None
        ),
        "selection_rate": lambda: np.average(p, weights=w),
        "gini": lambda: 2 * sk.roc_auc_score(y, score, **kw) - 1 if both else None,
        "partial_auc_0.3": lambda: sk.roc_auc_score(y, score, max_fpr=0.3, **kw) if both else None,
        **{name: partial(at_cut, name, y, score, w) for name in AT_CUTS},
        "true_positives": lambda: tp,
        "false_positives": lambda: fp,
        "false_negatives": lambda: fn,
        "true_negatives": lambda: tn,
        "false_positives_per_day": lambda: fp / 4,
        "log_loss": lambda: sk.log_loss(y, score, labels=[0, 1], **kw),
        "balanced_log_loss": lambda: sk.log_loss(y, score, labels=[0, 1], sample_weight=class_weight),
        "brier": lambda: sk.brier_score_loss(y, score, pos_label=1, **kw),
        "ece": lambda: np.abs(np.bincount(bins, w * (y - score))).sum() / w.sum(),
        "roc_auc": lambda: sk.roc_auc_score(y, score, **kw),
        "average_precision": lambda: sk.average_precision_score(y, score, **kw),
        "ks": lambda: np.abs(np.subtract(*sk.roc_curve(y, score, drop_intermediate=False, **kw)[:2])).max(),
    }
    defined = {
        **dict.fromkeys(["recall", "average_precision"], positives > 0),
        **dict.fromkeys(["f1", "f0.5"], positives + flagged > 0),
        **dict.fromkeys(["specificity", "false_positive_rate"], negatives > 0),
        **dict.fromkeys(["roc_auc", "ks"], both),
        "precision": flagged > 0,
    }
    found = run(
        {name: formula if defined.get(name, True) else lambda: None for name, formula in formulas.items()}
    )
    if both and (w == 1).all():
        assert found["ks"] == pytest.approx(stats.ks_2samp(score[y == 1], score[y == 0], method="asymp")[0])
    return found


def shared(y, p, w):
    kw = {"sample_weight": w}
    labels, predictions = set(y[w > 0]), set(p[w > 0])
    cost = [COSTS.get(a, {}).get(b, float(a != b)) for a, b in zip(y, p, strict=True)]
    return {
        "accuracy": lambda: sk.accuracy_score(y, p, **kw),
        "error": lambda: sk.zero_one_loss(y, p, **kw),
        "balanced_accuracy": lambda: sk.balanced_accuracy_score(y, p, **kw),
        "mcc": lambda: sk.matthews_corrcoef(y, p, **kw) if min(len(labels), len(predictions)) > 1 else None,
        "kappa": lambda: sk.cohen_kappa_score(y, p, **kw) if len(labels | predictions) > 1 else None,
        "expected_cost": lambda: np.average(cost, weights=w),
    }


def multiclass(y, scores, w):
    p, classes, kw = scores.argmax(axis=1), list(range(scores.shape[1])), {"sample_weight": w}
    formulas = shared(y, p, w) | {
        "log_loss": lambda: sk.log_loss(y, scores, labels=classes, **kw),
        "brier": lambda: np.average(((scores - np.eye(len(classes))[y]) ** 2).sum(axis=1), weights=w),
        "top_2_accuracy": lambda: sk.top_k_accuracy_score(y, scores, k=2, labels=classes, **kw),
        "roc_auc_macro": lambda: (
            np.mean([sk.roc_auc_score(y == k, scores[:, k], **kw) for k in set(y)])
            if len(set(y)) > 1
            else None
        ),
    }
    found = run(formulas)
    for average in ("macro", "micro", "weighted"):
        values = sk.precision_recall_fscore_support(y, p, average=average, zero_division=0, **kw)
        found |= {f"{name}_{average}": value for name, value in zip(PER_CLASS, values, strict=False)}
    per_class = sk.precision_recall_fscore_support(y, p, labels=classes, zero_division=np.nan, **kw)
    for name, values in zip(PER_CLASS, per_class, strict=False):
        found |= {f"{name}[{k}]": None if np.isnan(value) else value for k, value in enumerate(values)}
    return found


PER_CLASS = ("precision", "recall", "f1")


def regression(y, p, w):
    kw, varies = {"sample_weight": w}, len(set(y[w > 0])) > 1
    order, sizes = np.argsort(np.abs(y - p)), np.abs(y) + np.abs(p)
    errors, below = np.abs(y - p)[order], np.cumsum(w[order]) / w.sum()
    return run(
        {
            "mse": lambda: sk.mean_squared_error(y, p, **kw),
            "rmse": lambda: sk.root_mean_squared_error(y, p, **kw),
            "mae": lambda: sk.mean_absolute_error(y, p, **kw),
            "r2": lambda: sk.r2_score(y, p, **kw) if varies else None,
            "explained_variance": lambda: sk.explained_variance_score(y, p, **kw) if varies else None,
            "mean_residual": lambda: np.average(y - p, weights=w),
            "max_error": lambda: sk.max_error(y[w > 0], p[w > 0]),
            "mape": lambda: sk.mean_absolute_percentage_error(y, p, **kw) if y[w > 0].all() else None,
            "wape": lambda: (w * np.abs(y - p)).sum() / (w * np.abs(y)).sum() if y[w > 0].any() else None,
            "smape": lambda: np.average(2 * np.abs(y - p) / np.where(sizes, sizes, 1), weights=w),
            "rmsle": partial(in_domain, sk.root_mean_squared_log_error, y, p, w),
            "poisson_deviance": partial(deviance, y, p, w, 1),
            "tweedie_deviance_1.5": partial(deviance, y, p, w, 1.5),
            "pinball_0.9": lambda: sk.mean_pinball_loss(y, p, alpha=0.9, **kw),
            # Versions of scikit-learn disagree on a weighted median. Whole weights mean repeated rows.
            "median_absolute_error": lambda: (
                np.median(np.repeat(np.abs(y - p), w.astype(int)))
                if (w % 1 == 0).all()
                else errors[np.argmax(below >= 0.5)]
            ),
        }
    )


def deviance(y, p, w, power):
    """With 28 digits, since scikit-learn keeps only five for labels near a million with small errors."""
    rough = in_domain(sk.mean_tweedie_deviance, y, p, w, power=power)
    if rough is None:
        return None

    one, two = 1 - Decimal(power), 2 - Decimal(power)

    def half(y, p):
        if power == 1:
            return (y * (y / p).ln() if y else 0) - y + p
        if power == 2:
            return (p / y).ln() + y / p - 1
        return max(y, Decimal(0)) ** two / (one * two) - y * p**one / one + p**two / two

    halves = [half(Decimal(float(a)), Decimal(float(b))) for a, b in zip(y[w > 0], p[w > 0], strict=True)]
    exact = 2 * np.average(np.array(halves, dtype=float), weights=w[w > 0])
    assert exact == pytest.approx(rough, rel=1e-3, abs=1e-9)
    return exact


def in_domain(metric, y, p, w, **keywords):
    try:
        return metric(y[w > 0], p[w > 0], sample_weight=w[w > 0], **keywords)
    except ValueError:
        return None


def run(formulas):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {name: formula() for name, formula in formulas.items()}


def metric_names(values):
    return list(dict.fromkeys(name.split("[")[0] for name in values))


def assert_matches(result, rows, oracle, dataset_column=None):
    """Check every value of a result. `oracle` takes a model's name and the pandas rows of one slice."""
    expected = {}
    for dataset, own in rows.groupby(dataset_column) if dataset_column else [("all", rows)]:
        groups = [("overall", own)]
        for columns in result.settings.slices:
            names = [
                ", ".join(f"{c}={v}" for c, v in zip(columns, row, strict=True))
                for row in own[columns].to_numpy()
            ]
            groups += own.groupby(np.char.replace(np.char.replace(names, "=None", "=null"), "=nan", "=null"))
        for name, group in groups:
            for model in result.settings.models:
                expected |= {(model, dataset, name, metric): v for metric, v in oracle(model, group).items()}
    table = result.frames["metrics"]
    assert table["note"][table["value"].isna()].notna().all()
    found = {
        (model, dataset, name, metric if class_ is None else f"{metric}[{class_}]"): None
        if np.isnan(value)
        else value
        for model, dataset, name, metric, class_, value in table[
            ["model", "dataset", "slice", "metric", "class", "value"]
        ].to_numpy()
    }
    assert found.keys() == expected.keys()
    wrong = {
        key: (found[key], want)
        for key, want in expected.items()
        if found[key] != (None if want is None else pytest.approx(want, 1e-9, 1e-11))
    }
    assert not wrong
