"""How numbers, classes and times are spelled in text, as SQL that tells a value's shape or converts it."""

from __future__ import annotations

from enum import IntFlag, auto

from spark_eval.core.columns import literal


class Shape(IntFlag):
    MISSING = auto()
    OTHER = auto()
    # Numbers
    WHOLE = auto()
    ZERO_LED = auto()
    LONG = auto()
    """More digits than 64 bits hold."""
    UNMARKED = auto()
    """1e-3, inf, 5% and 1 000: no decimal mark, but no plain whole number either."""
    POINT = auto()
    COMMA = auto()
    POINT_OR_GROUP = auto()
    """1.234"""
    COMMA_OR_GROUP = auto()
    """1,234"""
    COMMA_GROUPS = auto()
    POINT_GROUPS = auto()
    DRESSED = auto()
    """Comes with another shape, for a number that has spaces, a per cent sign or a typeset minus."""
    LIST = auto()
    # Classes
    FLAG = auto()
    WHOLE_WITH_ZEROS = auto()
    SHEET_ERROR = auto()
    # Times
    ISO = auto()
    YEAR_FIRST = auto()
    DAY_FIRST = auto()
    MONTH_FIRST = auto()
    EITHER_FIRST = auto()
    SAME_EITHER_WAY = auto()
    SHORT_YEAR = auto()
    MONTH_NAME = auto()
    CLOCK = auto()
    """Comes with another shape, for a date that has a time of day."""


_SPACES = " \t\r\n\u00a0\u202f\ufeff\0"
_MISSING = r"(?i)n/?a|#n/a|<na>|[-+]?nan|nat|null|none|\\N"

_EXPONENT = r"(?:[eE][-+]?\d+)?"
_GAP = "[ \u00a0\u202f\u2009'\u2019]"
_PLAIN = rf"(?:[-+]?(?:\d+\.?\d*|\.\d+){_EXPONENT}|(?i:nan|null|none|[-+]?inf(?:inity)?))"
_NUMBERS = {
    Shape.POINT: rf"(?![1-9]\d{{0,2}}\.\d{{3}}$)(?:\d+\.\d*|\.\d+){_EXPONENT}",
    Shape.WHOLE: r"(?:0|[1-9]\d{0,17})",
    Shape.POINT_OR_GROUP: r"[1-9]\d{0,2}\.\d{3}",
    Shape.COMMA_OR_GROUP: r"[1-9]\d{0,2},\d{3}",
    Shape.COMMA: rf"\d*,\d+{_EXPONENT}",
    Shape.ZERO_LED: r"0\d+",
    Shape.LONG: r"\d+",
    Shape.UNMARKED: rf"(?:\d+{_EXPONENT}|(?i:inf(?:inity)?))",
    Shape.COMMA_GROUPS: r"[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}(?:\.\d*)?",
    Shape.POINT_GROUPS: r"[1-9]\d{0,2}(?:\.\d{3})+(?:,\d*)?",
}
_DRESSED = rf"[-+\u2212]?(?:\d{{1,3}}(?:{_GAP}\d{{3}})+|\d*)"
_DRESSED_NUMBERS = {
    Shape.UNMARKED: rf"(?=.*\d){_DRESSED}(?:{_GAP}?%)?",
    Shape.POINT: rf"{_DRESSED}\.\d+(?:{_GAP}?%|{_EXPONENT})",
    Shape.COMMA: rf"{_DRESSED},\d+(?:{_GAP}?%|{_EXPONENT})",
}
_LIST = rf"\[\s*+{_PLAIN}(?:(?:\s*+,\s*+|\s++){_PLAIN})*+\s*+\]"
_BETWEEN_ITEMS = r"[,\s]+"

_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MONTH = rf"(?i:(?:{_MONTHS})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?)"
_DAY_NAME_YEAR = rf"^(\d\d?)\.?[- ]{_MONTH}[- ](\d+)"
_ZONE = r"(?: ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?))?"
_CLOCK = rf"(?:(?:T|,? +)\d{{1,2}}:\d\d(?::\d\d(?:[.,]\d+)?)?(?:{_GAP}?(?i:[ap]m)|{_ZONE}))?"
_ISO = r"\d{4}-\d\d(?:-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?(?:Z|[-+]\d\d:\d\d)?)?)?)?"
_PAST_12 = r"(?:1[3-9]|2\d|3[01])"
_DATES = {
    Shape.YEAR_FIRST: r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    Shape.DAY_FIRST: rf"{_PAST_12}[-/.]\d\d?[-/.]\d{{4}}",
    Shape.MONTH_FIRST: rf"\d\d?[-/.]{_PAST_12}[-/.]\d{{4}}",
    Shape.SAME_EITHER_WAY: r"0?([1-9]|1[012])[-/.]0?\1[-/.]\d{4}",
    Shape.EITHER_FIRST: r"\d\d?[-/.]\d\d?[-/.]\d{4}",
    Shape.SHORT_YEAR: r"\d\d?[-/.]\d\d?[-/.]\d\d",
    Shape.MONTH_NAME: rf"(?:\d\d?\.?[- ]{_MONTH}[- ]\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}})",
}


def trimmed(value: str, null_value: str | None) -> str:
    """The text without spaces around it, and null when nothing is left."""
    # Trimming a set of characters is slow, and few values need it.
    is_bare = f"ascii({value}) BETWEEN 33 AND 126 AND ascii(substring({value}, -1)) BETWEEN 33 AND 126"
    text = f"IF({is_bare}, {value}, nullif(btrim({value}, {literal(_SPACES)}), ''))"
    return text if null_value is None else f"nullif({text}, {literal(null_value.strip())})"


def is_missing(text: str) -> str:
    return _is(text, _MISSING)


def number_shape(text: str) -> str:
    shapes = [(_is(text, f"[-+]?{pattern}"), shape) for shape, pattern in _NUMBERS.items()]
    shapes += [(_is(text, pattern), shape | Shape.DRESSED) for shape, pattern in _DRESSED_NUMBERS.items()]
    return _first_shape(text, [*shapes, (_is(text, _LIST), Shape.LIST)])


def class_shape(text: str) -> str:
    patterns = {
        Shape.WHOLE: f"[-+]?{_NUMBERS[Shape.WHOLE]}",
        Shape.FLAG: "(?i)true|false",
        Shape.WHOLE_WITH_ZEROS: rf"[-+]?{_NUMBERS[Shape.WHOLE]}(?:\.0+|,00?)|-?\d\.0+e\+0\d",
        Shape.POINT: rf"[-+]?(?:0|[1-9]\d*)?[.,]\d+{_EXPONENT}",
        Shape.SHEET_ERROR: r"#(?:VALUE!|REF!|DIV/0!|NAME\?|NUM!|NULL!|SPILL!|CALC!|##+)",
    }
    return _first_shape(text, [(_is(text, pattern), shape) for shape, pattern in patterns.items()])


def time_shape(text: str) -> str:
    shapes = [(f"{_is(text, _ISO)} AND try_cast({text} AS TIMESTAMP) IS NOT NULL", Shape.ISO)]
    shapes += [(_is(text, pattern + _CLOCK), shape) for shape, pattern in _DATES.items()]
    clock = f"IF(contains({text}, ':'), {int(Shape.CLOCK)}, 0)"
    return f"({_first_shape(text, shapes, otherwise=number_shape(text))} | {clock})"


def as_number(text: str, shapes: Shape, mark: str) -> str:
    """Null for what is missing. Every other value has been seen to have one of `shapes`."""
    if not shapes & ~(Shape.WHOLE | Shape.MISSING) and shapes & Shape.WHOLE:
        return f"try_cast({text} AS BIGINT)"
    if shapes & Shape.DRESSED:
        text = _replace(_replace(_replace(text, _GAP, ""), "\u2212", "-"), "%", "e-2")
    if mark == ",":
        text = f"replace(replace({text}, '.', ''), ',', '.')"
    elif shapes & (Shape.COMMA_GROUPS | Shape.COMMA_OR_GROUP):
        text = f"replace({text}, ',', '')"
    number = f"try_cast({text} AS DOUBLE)"
    return f"nanvl({number}, NULL)" if shapes & Shape.MISSING else number


def as_list(text: str) -> str:
    inside = _replace(text, r"^\[\s*|\s*\]$", "")
    items = f"split({inside}, {literal(_BETWEEN_ITEMS)})"
    return f"IF(startswith({text}, '['), transform({items}, item -> try_cast(item AS DOUBLE)), NULL)"


def as_class_number(text: str, shapes: Shape) -> str:
    if shapes & Shape.FLAG:
        text = f"CASE lower({text}) WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE {text} END"
    if shapes & Shape.POINT:
        return f"nanvl(try_cast(replace({text}, ',', '.') AS DOUBLE), NULL)"
    if shapes & Shape.WHOLE_WITH_ZEROS:
        text = f"try_cast(replace({text}, ',', '.') AS DECIMAL(38, 18))"
    return f"try_cast({text} AS BIGINT)"


def as_class_text(text: str, shapes: Shape) -> str:
    """Text labels, among which TRUE, true, 1.0 and 1 still have one spelling."""
    if shapes & Shape.WHOLE_WITH_ZEROS:
        text = _replace(text, rf"^(-?{_NUMBERS[Shape.WHOLE]})\.0+$", "$1")
    if not shapes & Shape.FLAG:
        return text
    true, false = ("1", "0") if shapes & (Shape.WHOLE | Shape.WHOLE_WITH_ZEROS) else ("true", "false")
    return f"CASE lower({text}) WHEN 'true' THEN '{true}' WHEN 'false' THEN '{false}' ELSE {text} END"


def as_time(text: str, shapes: Shape, order: str) -> str:
    """A timestamp, or a date if no value has a time of day. Null for a day that does not exist."""
    kind = "TIMESTAMP" if shapes & Shape.CLOCK else "DATE"
    if not shapes & ~(Shape.ISO | Shape.CLOCK | Shape.MISSING):
        return f"try_cast({text} AS {kind})"
    iso = text
    if shapes & Shape.MONTH_NAME:
        name = f"lower(regexp_extract({text}, {literal(f'(?i)({_MONTHS})')}, 1))"
        month = f"CAST((instr('{_MONTHS}', {name}) + 3) DIV 4 AS STRING)"
        iso = _replace(iso, rf"^{_MONTH} (\d\d?),?", "$1 jan")
        iso = f"""regexp_replace({iso}, {literal(_DAY_NAME_YEAR)}, concat('$2~', {month}, '~$1'))"""
    iso = _replace(iso, r"^(\d{4})[/.](\d\d?)[/.]", "$1-$2-")
    year_first = {"dmy": "$3~$2~$1", "mdy": "$3~$1~$2", "ymd": "$1~$2~$3"}[order]
    iso = _replace(iso, r"^(\d\d?)[-/.](\d\d?)[-/.](\d+)", year_first)
    if shapes & (Shape.SHORT_YEAR | Shape.MONTH_NAME):
        iso = _replace(_replace(iso, r"^(69|[7-9]\d)~", "19$1~"), r"^(\d\d)~", "20$1~")
    iso = f"replace({iso}, '~', '-')"
    if kind == "DATE":
        return f"try_cast({iso} AS DATE)"
    iso = _replace(iso, r"(?:T|,? +)(?=\d\d?:)", " ")
    iso = _replace(_replace(iso, r"( \d\d?:\d\d)(?![:\d])", "$1:00"), ",", ".")
    twelve_hour = _replace(f"upper({iso})", f"{_GAP}?([AP]M)$", " $1")
    return (
        f"IF({_is(text, '(?i).*[ap]m')}, try_to_timestamp({twelve_hour}, 'y-M-d h:m:s[.SSSSSS] a'), "
        f"try_cast({iso} AS TIMESTAMP))"
    )


def _is(text: str, pattern: str) -> str:
    return f"{text} RLIKE {literal(f'^(?:{pattern})$')}"


def _replace(text: str, pattern: str, replacement: str) -> str:
    return f"regexp_replace({text}, {literal(pattern)}, {literal(replacement)})"


def _first_shape(text: str, shapes: list[tuple[str, Shape]], otherwise: str | None = None) -> str:
    if otherwise is None:
        otherwise = f"IF({is_missing(text)}, {int(Shape.MISSING)}, {int(Shape.OTHER)})"
    branches = " ".join(f"WHEN {condition} THEN {int(shape)}" for condition, shape in shapes)
    return f"(CASE WHEN {text} IS NULL THEN 0 {branches} ELSE {otherwise} END)"
