"""Checks the default features: some cannot be searched, some identify people, and some only restate the
label.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from spark_eval.base.errors import listing
from spark_eval.error_analysis.features import BinnedFeature, bins_of, edges_of
from spark_eval.error_analysis.sampling import Sample
from spark_eval.statistics.arrays import Array

_ROWS_COMPARED = 20_000
_FEW_VALUES = 20
# The share of the variation that one must explain of the other. Many values may well go closely together.
_RESTATES_FEW, _RESTATES_MANY = 0.9, 0.99
_PERSON = "user|customer|client|patient|account|employee|member|person"
_PERSONAL_NAME = re.compile(
    rf"^name$|\b(?:{_PERSON}|first|last|full|sur) ?name$"
    rf"|\b(?:{_PERSON}|e ?mail|phone|address|ip|ssn|passport|iban)(?: ?(?:id|key|no|number))?$"
)
_EMAIL = re.compile(r"\w@\w[\w-]*\.\w")


def searchable(features: Sequence[BinnedFeature], are_default: bool) -> tuple[list[BinnedFeature], list[str]]:
    """The features to search, and notes on the others.

    A named one stays, since its nulls may mark a slice.
    """
    personal = [feature for feature in features if are_default and _identifies_people(feature)]
    features = [feature for feature in features if feature not in personal]
    columns = [feature for feature in features if not feature.feature.is_part]
    constant = [column for column in columns if column.is_constant]
    id_like = [column for column in columns if column.is_id_like and not column.is_constant]
    notes = []
    if personal:
        notes.append(f"Skipped, since it may identify people: {_names(personal)}. features= can name it.")
    if constant:
        notes.append(f"Skipped as constant in the rows that were searched: {_names(constant)}.")
    if id_like and are_default:
        notes.append(f"Skipped as id-like, since values seldom repeat: {_names(id_like)}.")
    elif texts := [feature for feature in id_like if feature.levels is not None]:
        notes.append(f"No value is common enough to be a slice in {_names(texts)}.")
    skipped = [
        feature
        for feature in id_like
        if are_default or (feature.levels is not None and feature.present == len(feature.bins))
    ]
    return [feature for feature in features if not (feature.is_constant or feature in skipped)], notes


def _identifies_people(binned: BinnedFeature) -> bool:
    """By its name, or because a value that a finding could quote is an e-mail address."""
    if binned.feature.kind not in ("text", "whole", "number") or binned.is_id_like:
        return False
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", binned.feature.column.name).strip().lower()
    is_named_so = bool(_PERSONAL_NAME.search(words)) and binned.distinct > 2  # and no flag, as is_member is
    return is_named_so or any(_EMAIL.search(str(level)) for level in binned.levels or ())


def restatements(features: Sequence[BinnedFeature], sample: Sample, label_is_class: bool) -> Iterator[str]:
    """Warn of features that nearly equal the label, the prediction or the loss.

    Their slices explain nothing.
    """
    columns = {**sample.outcomes, "loss": pa.chunked_array([sample.losses.loss])}
    targets = {
        f"the {name}": _in_bins(column, label_is_class and name in ("label", "prediction"))
        for name, column in columns.items()
    }
    left = [feature for feature in features if not feature.feature.is_part]
    for what, target in targets.items():
        restating = [
            feature
            for feature in left
            if _go_together((feature.bins[:_ROWS_COMPARED], feature.levels is None), target)
        ]
        left = [feature for feature in left if feature not in restating]
        if restating:
            yield (
                f"The default features include {_names(restating)}, which may only restate {what}. A "
                "finding on such a column may say nothing of the cause. Leave it out by naming the others "
                "in features=."
            )


def _names(features: Sequence[BinnedFeature]) -> str:
    return listing(feature.feature.title for feature in features)


def _in_bins(column: pa.ChunkedArray, is_class: bool) -> tuple[Array, bool]:
    """Each row's bin, and whether the bins have an order."""
    values = column.slice(0, _ROWS_COMPARED).to_numpy()
    if is_class:
        return np.unique(values, return_inverse=True)[1], False
    numbers = values.astype(float)
    return bins_of(numbers, edges_of(numbers)[0]), True


def _go_together(first: tuple[Array, bool], second: tuple[Array, bool]) -> bool:
    """Whether either of two binned columns nearly determines the other."""
    codes = [np.cumsum(np.bincount(bins) > 0)[bins] - 1 for bins, _ in (first, second)]
    shape = [int(code.max()) + 1 for code in codes]
    table = np.bincount(codes[0] * shape[1] + codes[1], minlength=shape[0] * shape[1]).reshape(shape)
    return _rows_decide_columns(table, second[1]) or _rows_decide_columns(table.T, first[1])


def _rows_decide_columns(table: Array, are_ordered: bool) -> bool:
    """Whether a contingency table's rows nearly determine its columns.

    It goes by the explained variance of the ranks, or for few or unordered values by Goodman and Kruskal's
    tau.
    """
    sizes, totals, count = table.sum(axis=1), table.sum(axis=0), int(table.sum())
    are_few = len(totals) <= _FEW_VALUES
    if are_ordered and not are_few:
        ranks = np.cumsum(totals) - totals / 2 - count / 2
        whole = (totals * ranks**2).sum()
        left = whole - ((table * ranks).sum(axis=1) ** 2 / sizes).sum()
    else:
        whole, left = count - (totals**2).sum() / count, count - ((table**2).sum(axis=1) / sizes).sum()
    # Each row of the table explains a little by chance.
    allowed = (1 - (_RESTATES_FEW if are_few else _RESTATES_MANY)) * (count - len(sizes)) / count
    return bool(left < allowed * whole)
