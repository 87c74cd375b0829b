"""Which forms the values of a text column have: a bit for each, so that one OR over the rows tells."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum

from pyspark.sql import DataFrame

from spark_eval.readers.id_lists import as_plain_lists
from spark_eval.readers.nested_text import without_numpy
from spark_eval.readers.source import Needs
from spark_eval.readers.spellings import (
    CLASS_FORMS,
    ID_FORMS,
    LISTED_CLASS_FORMS,
    NESTED_FORMS,
    NUMBER_FORMS,
    TIME_FORMS,
    Form,
    form_bit,
    trimmed,
)
from spark_eval.spark.columns import literal
from spark_eval.spark.derived_columns import with_derived

_HAS_CLOCK, _NEEDS_TRIMMING = 1 << len(Form), 2 << len(Form)
# Nearly every score. It has the form POINT, which this tells several times faster.
_USUAL_NUMBER = r"^-?\d++\.\d{4,}+\z"


class Role(Enum):
    """What a column is used as, and the forms that are tried on its values."""

    NUMBER = (*NUMBER_FORMS, *NESTED_FORMS)
    CLASS = tuple(CLASS_FORMS)
    CLASS_OR_LIST = (*CLASS_FORMS, *LISTED_CLASS_FORMS, Form.SPARSE)
    IDS = (*NUMBER_FORMS, Form.FLAG, *ID_FORMS)  # lists of them; or else numbers or flags
    TIME = (*TIME_FORMS, *NUMBER_FORMS)
    ANY = (Form.FLAG, *TIME_FORMS, *NUMBER_FORMS)  # whichever type all its values have
    TEXT = ()


@dataclass(frozen=True)
class Survey:
    """Of some values of one column."""

    bits: int

    @property
    def forms(self) -> set[Form]:
        return {form for form in Form if form.bit & self.bits}

    @property
    def has_clock(self) -> bool:
        return bool(self.bits & _HAS_CLOCK)

    @property
    def needs_trimming(self) -> bool:
        return bool(self.bits & _NEEDS_TRIMMING)


def roles_of(needs: Needs, untyped: bool) -> Iterator[tuple[str, Role]]:
    """Of a column's roles, the last here wins."""
    # A typed source's text is as it was meant, unless it must be a quantity.
    of_classes = Role.CLASS_OR_LIST if needs.classes_may_be_lists else Role.CLASS
    by_role = {Role.TEXT: needs.texts, of_classes: needs.classes} if untyped else {}
    by_role |= {Role.TIME: needs.times, Role.NUMBER: needs.numbers, Role.IDS: needs.lists}
    return ((name, role) for role, names in by_role.items() for name in names)


def surveyed(df: DataFrame, roles: Mapping[str, Role], null_value: str | None) -> DataFrame:
    """With each value's bits as `<column>_bits`. The columns have plain names of our own."""
    derived: dict[str, str] = {}
    for raw, role in roles.items():
        usual, text, judged = f"{raw}_is_usual", f"{raw}_text", f"{raw}_judged"
        may_be_usual = Form.POINT in role.value and null_value is None
        derived[usual] = f"{raw} RLIKE {literal(_USUAL_NUMBER)}" if may_be_usual else "false"
        derived[text] = f"IF({usual}, NULL, {trimmed(raw, null_value)})"
        derived[judged] = as_judged(text, role)
        derived[f"{raw}_bits"] = (
            f"IF({usual}, {Form.POINT.bit}L, {form_bit(judged, role.value)}"
            f" | IF(contains({judged}, ':'), {_HAS_CLOCK}L, 0L)"
            f" | IF({raw} <=> {text}, 0L, {_NEEDS_TRIMMING}L))"
        )
    return with_derived(df, len(df.columns), derived)


def as_judged(text: str, role: Role) -> str:
    """The text whose form counts."""
    if role is Role.IDS:
        return as_plain_lists(text)
    if role not in (Role.NUMBER, Role.CLASS_OR_LIST):
        return text
    return f"IF(substring({text}, 1, 1) IN ('[', '{{'), {without_numpy(text)}, {text})"
