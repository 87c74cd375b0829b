"""Lists of items or classes in a cell of text, as Python, NumPy, JSON and Spark print them."""

from __future__ import annotations

from spark_eval.readers.nested_text import pairs_sql, unquoted, without_numpy
from spark_eval.readers.spellings import ID_TEXT, NUMBER_ITEM, QUOTED, Form, replace_sql
from spark_eval.spark.columns import literal

WHOLE_FORMS = {Form.NO_IDS, Form.WHOLE_IDS, Form.WHOLE_PAIRS, Form.WHOLE_MAP}
PAIR_FORMS = {Form.WHOLE_PAIRS, Form.PAIRS}
MAP_FORMS = {Form.WHOLE_MAP, Form.MAP}
_ID = rf"({QUOTED}|-?\d+)"
_WHOLE_ID = r"-?\d+(?:\.0*)?"
_RECORDS = (
    rf"Row\(\w+={_ID}, \w+=({NUMBER_ITEM})\)",
    rf"\{{\s*{QUOTED}\s*:\s*{_ID}\s*,\s*{QUOTED}\s*:\s*({NUMBER_ITEM})\s*\}}(?=\s*[,\]{{])",
)


def as_plain_lists(text: str) -> str:
    """With each record of an id and a number as a pair, as ALS's lists are after toPandas."""
    plain = without_numpy(text)
    for record in _RECORDS:
        plain = replace_sql(plain, record, "($1, $2)")
    plain = replace_sql(plain, r"\)\s+\(", "), (")
    return f"IF(substring({text}, 1, 1) IN ('[', '{{', '('), {plain}, {text})"


def ids_sql(text: str, forms: set[Form], as_text: bool) -> str:
    """An array of ids, or of (label, score) structs. Null for what is missing."""
    kind = "STRING" if as_text else "BIGINT"
    if forms & (PAIR_FORMS | MAP_FORMS):
        pairs = pairs_sql(text, Form.MAP if forms & MAP_FORMS else Form.PAIRS)
        entries = f"try_cast({pairs} AS ARRAY<STRUCT<label: {kind}, score: DOUBLE>>)"
    else:
        inside = replace_sql(text, r"^(?:set\(|[\[({])|[\])}]$", "")
        # NumPy parts its numbers by spaces, and Spark prints texts without quotes, and with their spaces.
        pattern = f"IF({Form.WHOLE_IDS.fits(text)}, {literal(_WHOLE_ID)}, {literal(ID_TEXT)})"
        entry = unquoted("trim(x)") if as_text else "try_cast(try_cast(x AS DECIMAL(38, 0)) AS BIGINT)"
        entries = f"transform(regexp_extract_all({inside}, {pattern}, 0), x -> {entry})"
    return f"IF({Form.MISSING.fits(text)}, NULL, {entries})"
