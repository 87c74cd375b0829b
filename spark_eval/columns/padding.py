"""Ids that only fill a list up to a fixed length, such as the -1 of FAISS."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from pyspark.sql import types as T

from spark_eval.base.classes import as_whole_number
from spark_eval.base.errors import SparkEvalError
from spark_eval.base.values import as_text
from spark_eval.columns.assumptions import Assumption, ScanFacts
from spark_eval.columns.source import InputColumn, RowCheck, SourceColumns
from spark_eval.spark.columns import is_number, is_text, literal

_USUAL_TEXTS = ("-1", "<pad>", "<PAD>", "[PAD]")
_FIX = "Name the id that fills its lists, as in padding=-1. If every id is a real one, pass padding=[]."


def is_no_padding(entry: str, kind: T.DataType, padding: Sequence[Any]) -> str:
    """SQL for whether an entry stays in its list. A null does, so that it is refused."""
    ids: list[Any] = [*map(as_text, padding), ""] if is_text(kind) else list(map(as_whole_number, padding))
    if None in ids:
        raise SparkEvalError(f"padding is {padding[ids.index(None)]!r}, but the lists hold whole numbers.")
    return f"{entry} IS NULL OR {entry} NOT IN ({', '.join(map(literal, ids))})"


def without_padding(array: str, kind: T.DataType, padding: Sequence[Any]) -> str:
    """SQL for the array without these ids, and without the empty text that splitting an empty text gives."""
    if padding and (is_text(kind) or is_number(kind)):
        return f"filter({array}, x -> {is_no_padding('x', kind, padding)})"
    return f"IF(array_contains({array}, ''), array_remove({array}, ''), {array})" if is_text(kind) else array


def refuse_padding(
    source: SourceColumns, given: InputColumn, array: str, kind: T.DataType, role: str
) -> None:
    """For a call without `padding`: refuse lists that have a usual padding id at either end."""
    if not (is_text(kind) or is_number(kind)):
        return
    size = f"size({array})"
    first, last = (f"get({array}, {at})" for at in (0, f"{size} - 1"))
    usual = ", ".join(map(literal, _USUAL_TEXTS)) if is_text(kind) else "-1"
    has_usual, example = f"({first} IN ({usual}) OR {last} IN ({usual}))", f"CAST({array} AS STRING)"
    source.checks.append(
        RowCheck(
            source.derive(has_usual),
            f"{given} looks padded",
            _FIX,
            example=example,
            needs_label=role == "label",
        )
    )
    if is_number(kind):
        at_end = f"{last} <= 0 AND {first} > 1 AND {last} = get({array}, {size} - 2)"
        at_start = f"{first} <= 0 AND {last} > 1 AND {first} = get({array}, 1)"
        # Null in most rows, which costs the aggregate least.
        repeats = source.derive(f"IF({at_end} OR {at_start}, true, NULL)")
        refuse = partial(_refuse_filled, given, repeats, size)
        source.assumptions.append(Assumption(("padding", given.name), refuse, largest=[repeats]))


def _refuse_filled(given: InputColumn, repeats: str, size: str, evidence: ScanFacts) -> None:
    """Zero is a usual id too, and may repeat by chance. So it counts only if all lists have one length."""
    if evidence.largest(repeats):
        sizes = evidence.rows().selectExpr(f"{size} AS entries").where("entries > 0")
        if sizes.selectExpr("min(entries) = max(entries)").collect()[0][0]:
            raise SparkEvalError(
                f"{given} looks padded: its lists have one length, and some end in a repeat of 0 or of a "
                f"negative id, or begin with one. {_FIX}"
            )
