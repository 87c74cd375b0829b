"""Lists, maps and vectors in a cell of text, as Python, NumPy, JSON and Spark print them."""

from __future__ import annotations

from spark_eval.base.classes import CLASS_FIELDS, SCORE_FIELDS
from spark_eval.readers.spellings import CLASS_TEXT, NUMBER_ITEM, Form, replace_sql
from spark_eval.spark.columns import literal

_PAIR = rf"[(\[]\s*({CLASS_TEXT})\s*,\s*({NUMBER_ITEM})\s*[)\]]"
_ENTRY = rf"[{{,]\s*({CLASS_TEXT})\s*:\s*({NUMBER_ITEM})\s*(?=[,}}])"


def without_numpy(text: str) -> str:
    """NumPy 2 prints a number within a list as np.float64(0.7)."""
    return replace_sql(text, r"""np\.\w+\(('[^']*'|"[^"]*"|[^()]*)\)""", "$1")


def numbers_sql(text: str, forms: set[Form]) -> str:
    """An array of doubles; null for what is missing."""
    dense = f"IF(startswith({text}, '['), {_array(text)}, NULL)"
    if Form.SPARSE not in forms:
        return dense
    size, indices, values = (
        f"regexp_extract({text}, {literal(r'^[(] *([0-9]+), *(.*?]), *(.*])')}, {group})"
        for group in (1, 2, 3)
    )
    stored = f"get({_array(values)}, int(array_position({_array(indices)}, i)) - 1)"
    sparse = f"transform(sequence(0, try_cast({size} AS INT) - 1), i -> coalesce({stored}, 0D))"
    return f"IF(startswith({text}, '('), {sparse}, {dense})"


def pairs_sql(text: str, form: Form) -> str:
    """An array of (label, score) structs."""
    if form is Form.RECORDS:
        label, score = (
            f"coalesce({', '.join(f'try_element_at(item, {literal(name)})' for name in names)})"
            for names in (CLASS_FIELDS, SCORE_FIELDS)
        )
        records = f"from_json({text}, 'ARRAY<MAP<STRING, STRING>>')"
        return f"transform({records}, item -> {_pair(label, score)})"
    pattern = literal(_ENTRY if form is Form.MAP else _PAIR)
    labels, scores = (f"regexp_extract_all({text}, {pattern}, {group})" for group in (1, 2))
    return f"zip_with({labels}, {scores}, (item, number) -> {_pair(unquoted('item'), 'number')})"


def only_text_sql(text: str) -> str:
    """The one text in a list, such as ['cat']."""
    inside = unquoted(replace_sql(text, r"^\[\s*|\s*\]$", ""))
    return f"IF(startswith({text}, '['), {inside}, NULL)"


def unquoted(text: str) -> str:
    """With escapes, such as JSON's for letters beyond ASCII, undone."""
    as_json = f"get(from_json(concat('[', {text}, ']'), 'ARRAY<STRING>'), 0)"
    inner = f"IF(contains({text}, chr(92)), {as_json}, substring({text}, 2, length({text}) - 2))"
    return f"IF(ascii({text}) IN (34, 39), {inner}, {text})"


def _array(text: str) -> str:
    inside, between = replace_sql(text, r"^\[\s*|\s*\]$", ""), literal(r"[,\s]+")
    return f"transform(split({inside}, {between}), item -> try_cast(item AS DOUBLE))"


def _pair(label: str, score: str) -> str:
    return f"named_struct('label', {label}, 'score', try_cast({score} AS DOUBLE))"
