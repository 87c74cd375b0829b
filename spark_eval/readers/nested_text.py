"""SQL that parses lists, maps and vectors in a text cell, as Python, NumPy, JSON and Spark print them."""

from __future__ import annotations

import re

from spark_eval.base.classes import CLASS_FIELDS, SCORE_FIELDS
from spark_eval.readers.value_formats import CLASS_TEXT, ID_TEXT, NUMBER_ITEM, QUOTED, Format, replace_sql
from spark_eval.spark.columns import literal

_PAIR = rf"[(\[]\s*({CLASS_TEXT})\s*,\s*({NUMBER_ITEM})\s*[)\]]"
_ENTRY = rf"[{{,]\s*({CLASS_TEXT})\s*:\s*({NUMBER_ITEM})\s*(?=[,}}])"
WHOLE_FORMATS = {Format.NO_IDS, Format.WHOLE_IDS, Format.WHOLE_PAIRS, Format.WHOLE_MAP}
PAIR_FORMATS = {Format.WHOLE_PAIRS, Format.PAIRS}
MAP_FORMATS = {Format.WHOLE_MAP, Format.MAP}
_ID = rf"({QUOTED}|-?\d+)"
_WHOLE_ID = r"-?\d+(?:\.0*)?"
_RECORDS = (
    rf"Row\(\w+={_ID}, \w+=({NUMBER_ITEM})\)",
    rf"\{{\s*{QUOTED}\s*:\s*{_ID}\s*,\s*{QUOTED}\s*:\s*({NUMBER_ITEM})\s*\}}(?=\s*[,\]{{])",
)


def without_numpy(text: str) -> str:
    """Unwrap the np.float64(0.7) that NumPy 2 prints for a number inside a list."""
    return replace_sql(text, r"""np\.\w+\(('[^']*'|"[^"]*"|[^()]*)\)""", "$1")


def numbers_sql(text: str, formats: set[Format]) -> str:
    """An array of doubles; null for what is missing."""
    dense = f"IF(startswith({text}, '['), {_array(text)}, NULL)"
    if Format.SPARSE not in formats:
        return dense
    size, indices, values = (
        f"regexp_extract({text}, {literal(r'^[(] *([0-9]+), *(.*?]), *(.*])')}, {group})"
        for group in (1, 2, 3)
    )
    stored = f"get({_array(values)}, int(array_position({_array(indices)}, i)) - 1)"
    sparse = f"transform(sequence(0, try_cast({size} AS INT) - 1), i -> coalesce({stored}, 0D))"
    return f"IF(startswith({text}, '('), {sparse}, {dense})"


def pairs_sql(text: str, format_: Format) -> str:
    """An array of (label, score) structs."""
    if format_ is Format.RECORDS:
        label, score = (
            f"coalesce({', '.join(f'try_element_at(item, {literal(name)})' for name in names)})"
            for names in (CLASS_FIELDS, SCORE_FIELDS)
        )
        records = f"from_json({text}, 'ARRAY<MAP<STRING, STRING>>')"
        return f"transform({records}, item -> {_pair(label, score)})"
    pattern = literal(_ENTRY if format_ is Format.MAP else _PAIR)
    labels, scores = (f"regexp_extract_all({text}, {pattern}, {group})" for group in (1, 2))
    return f"zip_with({labels}, {scores}, (item, number) -> {_pair(unquoted('item'), 'number')})"


def only_text_sql(text: str) -> str:
    """The one text in a list, such as ['cat']."""
    inside = unquoted(replace_sql(text, r"^\[\s*|\s*\]$", ""))
    return f"IF(startswith({text}, '['), {inside}, NULL)"


def unquoted(text: str) -> str:
    """SQL for a text without its quotes, and with escapes such as JSON's undone."""
    as_json = f"get(from_json(concat('[', {text}, ']'), 'ARRAY<STRING>'), 0)"
    inner = f"IF(contains({text}, chr(92)), {as_json}, substring({text}, 2, length({text}) - 2))"
    return f"IF(ascii({text}) IN (34, 39), {inner}, {text})"


def _array(text: str) -> str:
    inside, between = replace_sql(text, r"^\[\s*|\s*\]$", ""), literal(r"[,\s]+")
    return f"transform(split({inside}, {between}), item -> try_cast(item AS DOUBLE))"


def _pair(label: str, score: str) -> str:
    return f"named_struct('label', {label}, 'score', try_cast({score} AS DOUBLE))"


def as_plain_lists(text: str) -> str:
    """Rewrite records of an id and a number as pairs.

    ALS's recommendations are such records after toPandas.
    """
    plain = without_numpy(text)
    for record in _RECORDS:
        plain = replace_sql(plain, record, "($1, $2)")
    plain = replace_sql(plain, r"\)\s+\(", "), (")
    return f"IF(substring({text}, 1, 1) IN ('[', '{{', '('), {plain}, {text})"


def separated_as_list(text: str, separator: str) -> str:
    """Rewrite `a|b` as `["a","b"]`, and no text as `[]`. A list or a word for a missing value stays."""
    pieces = f"split(coalesce({text}, ''), {literal(re.escape(separator))})"
    items = f"array_remove(transform({pieces}, x -> trim(x)), '')"
    whole = f"concat('[', array_join({items}, ', '), ']')"
    # An id such as 0101 must stay text.
    are_whole = f"forall({items}, x -> {Format.WHOLE.fits('x')} AND NOT startswith(x, '+'))"
    stays = f"{Format.MISSING.fits(text)} OR startswith({text}, '[') AND endswith({text}, ']')"
    return f"CASE WHEN {stays} THEN {text} WHEN {are_whole} THEN {whole} ELSE to_json({items}) END"


def ids_sql(text: str, formats: set[Format], as_text: bool) -> str:
    """An array of ids, or of (label, score) structs. Null for what is missing."""
    kind = "STRING" if as_text else "BIGINT"
    if formats & (PAIR_FORMATS | MAP_FORMATS):
        pairs = pairs_sql(text, Format.MAP if formats & MAP_FORMATS else Format.PAIRS)
        entries = f"try_cast({pairs} AS ARRAY<STRUCT<label: {kind}, score: DOUBLE>>)"
    else:
        inside = replace_sql(text, r"^(?:set\(|[\[({])|[\])}]$", "")
        # NumPy separates numbers by spaces. Spark prints texts without quotes, so those may contain spaces.
        pattern = f"IF({Format.WHOLE_IDS.fits(text)}, {literal(_WHOLE_ID)}, {literal(ID_TEXT)})"
        entry = unquoted("trim(x)") if as_text else "try_cast(try_cast(x AS DECIMAL(38, 0)) AS BIGINT)"
        entries = f"transform(regexp_extract_all({inside}, {pattern}, 0), x -> {entry})"
    return f"IF({Format.MISSING.fits(text)}, NULL, {entries})"
