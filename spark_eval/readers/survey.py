"""Finds which formats occur in a text column. Each format is a bit, so one bitwise OR over the rows tells."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum

from pyspark.sql import DataFrame

from spark_eval.readers.nested_text import as_plain_lists, without_numpy
from spark_eval.readers.value_formats import (
    CLASS_FORMATS,
    ID_FORMATS,
    LISTED_CLASS_FORMATS,
    NESTED_FORMATS,
    NUMBER_FORMATS,
    TIME_FORMATS,
    Format,
    format_bit,
    trimmed,
)
from spark_eval.spark.columns import literal
from spark_eval.spark.derived_columns import with_derived

_HAS_CLOCK, _NEEDS_TRIMMING = 1 << len(Format), 2 << len(Format)
# This matches nearly every score, several times faster than the full pattern of the format POINT.
_USUAL_NUMBER = r"^-?\d++\.\d{4,}+\z"


class Role(Enum):
    """What a column is used as. The value lists the formats that are tried on it."""

    NUMBER = (*NUMBER_FORMATS, *NESTED_FORMATS)
    CLASS = tuple(CLASS_FORMATS)
    CLASS_OR_LIST = (*CLASS_FORMATS, *LISTED_CLASS_FORMATS, Format.SPARSE)
    IDS = (*NUMBER_FORMATS, Format.FLAG, *ID_FORMATS)  # lists of them; or else numbers or flags
    TIME = (*TIME_FORMATS, *NUMBER_FORMATS)
    ANY = (Format.FLAG, *TIME_FORMATS, *NUMBER_FORMATS)  # whichever type all its values have
    TEXT = ()


@dataclass(frozen=True)
class Survey:
    """The formats that were seen in one column."""

    bits: int

    @property
    def formats(self) -> set[Format]:
        return {format_ for format_ in Format if format_.bit & self.bits}

    @property
    def has_clock(self) -> bool:
        return bool(self.bits & _HAS_CLOCK)

    @property
    def needs_trimming(self) -> bool:
        return bool(self.bits & _NEEDS_TRIMMING)


def surveyed(df: DataFrame, roles: Mapping[str, Role], null_value: str | None) -> DataFrame:
    """Add each value's format bits as `<column>_bits`. The column names are ours, and need no quoting."""
    derived: dict[str, str] = {}
    for raw, role in roles.items():
        usual, text, judged = f"{raw}_is_usual", f"{raw}_text", f"{raw}_judged"
        may_be_usual = Format.POINT in role.value and null_value is None
        derived[usual] = f"{raw} RLIKE {literal(_USUAL_NUMBER)}" if may_be_usual else "false"
        derived[text] = f"IF({usual}, NULL, {trimmed(raw, null_value)})"
        derived[judged] = text_to_match(text, role)
        derived[f"{raw}_bits"] = (
            f"IF({usual}, {Format.POINT.bit}L, {format_bit(judged, role.value)}"
            f" | IF(contains({judged}, ':'), {_HAS_CLOCK}L, 0L)"
            f" | IF({raw} <=> {text}, 0L, {_NEEDS_TRIMMING}L))"
        )
    return with_derived(df, len(df.columns), derived)


def text_to_match(text: str, role: Role) -> str:
    """SQL for the text that the formats are matched against, without NumPy's wrappers."""
    if role is Role.IDS:
        return as_plain_lists(text)
    if role not in (Role.NUMBER, Role.CLASS_OR_LIST):
        return text
    return f"IF(substring({text}, 1, 1) IN ('[', '{{'), {without_numpy(text)}, {text})"
