"""The formats in which numbers, classes and times appear as text, with SQL that recognizes and
converts them.
"""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum

from spark_eval.spark.columns import literal
from spark_eval.spark.times import parse_time

_SPACES = " \t\r\n\u00a0\u202f\ufeff\0"
_GAP = "[ \u00a0\u202f\u2009'\u2019]"
_EXPONENT = r"(?:[eE][-+]?\d+)?"
_WHOLE = r"(?:0|[1-9]\d{0,17})"
_LEADING = r"[-+]?[1-9]\d{0,2}"  # the digits before a first mark between thousands
_DIGITS = rf"[-+\u2212]?(?:\d{{1,3}}(?:{_GAP}\d{{3}})+|\d*)"  # perhaps with gaps between thousands
_DECIMALS = rf"\d+(?:{_GAP}?%|{_EXPONENT})"
NUMBER_ITEM = rf"(?:[-+]?(?:\d+\.?\d*|\.\d+){_EXPONENT}|(?i:nan|null|none|[-+]?inf(?:inity)?))"
QUOTED = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
CLASS_TEXT = rf"(?:{QUOTED}|[\w.+-]++)"
_ENTRY = rf"\s*+{CLASS_TEXT}\s*+:\s*+{NUMBER_ITEM}\s*+"
_PAIR = rf"\s*+[(\[]\s*+{CLASS_TEXT}\s*+,\s*+{NUMBER_ITEM}\s*+[)\]]\s*+"
ID_TEXT = rf"""{QUOTED}|[^\s,'"\[\](){{}}][^,\[\]{{}}]*+"""
_WHOLE_ID = rf"-?{_WHOLE}(?:\.0*)?"
_WHOLE_ENTRY, _WHOLE_PAIR = (pattern.replace(CLASS_TEXT, f"-?{_WHOLE}") for pattern in (_ENTRY, _PAIR))
_ZERO, _ONE = r"0(?:\.0*)?", r"1(?:\.0*)?"
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MONTH = rf"(?i:(?:{_MONTHS})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?)"
_PAST_12 = r"(?:1[3-9]|2\d|3[01])"
_ZONE = r"(?: ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?))?"
_CLOCK = rf"(?:(?:T|,? +)\d{{1,2}}:\d\d(?::\d\d(?:[.,]\d+)?)?(?:{_GAP}?(?i:[ap]m)|{_ZONE}))?"


class Format(Enum):
    """Each format is a regular expression. Among those that are tried, a value has the first that matches."""

    POINT = rf"(?!{_LEADING}\.\d{{3}}$)(?:{_DIGITS}\.{_DECIMALS}|[-+]?\d+\.{_EXPONENT})"
    WHOLE = rf"[-+]?{_WHOLE}"
    POINT_OR_GROUP = rf"{_LEADING}\.\d{{3}}"  # 1.234
    COMMA_OR_GROUP = rf"{_LEADING},\d{{3}}"  # 1,234
    COMMA = rf"{_DIGITS},{_DECIMALS}"
    CODE = r"[-+]?\d+"  # with a leading zero, or more digits than 64 bits hold
    UNMARKED = (
        rf"[-+]?(?:\d+{_EXPONENT}|(?i:inf(?:inity)?))|(?=.*\d){_DIGITS}(?:{_GAP}?%)?"  # 1e-3, 5%, 1 000
    )
    COMMA_GROUPS = rf"{_LEADING}(?:,\d{{2,3}})*,\d{{3}}(?:\.\d*)?"
    POINT_GROUPS = rf"{_LEADING}(?:\.\d{{3}})+(?:,\d*)?"
    LIST = rf"\[\s*+{NUMBER_ITEM}(?:(?:\s*+,\s*+|\s++){NUMBER_ITEM})*+\s*+\]"
    SPARSE = r"\( *\d{1,4}, *\[[\d, ]*\], *\[[^\[\]]*\] *\)"  # (3,[0],[1.0])
    MAP = rf"\{{{_ENTRY}(?:,{_ENTRY})*+\}}"  # {'cat': 0.7}
    PAIRS = rf"\[{_PAIR}(?:,{_PAIR})*+\]"  # [('cat', 0.7)]
    RECORDS = r"(?s)\[\s*\{.*\}\s*\]"  # [{'label': 'cat', 'score': 0.7}]

    ONE_TEXT = rf"\[\s*{QUOTED}\s*\]"
    ONE_OR_ONE_HOT = rf"\[\s*+(?:{NUMBER_ITEM}|(?:{_ZERO}[,\s]++)*+{_ONE}(?:[,\s]++{_ZERO})*+)\s*+\]"
    ZEROS_AND_ONES = rf"\[\s*+(?:(?:{_ZERO}|{_ONE})(?:[,\s]++|(?=\])))++\]"

    NO_IDS = r"\[\s*\]|\(\)|\{\}|set\(\)"
    WHOLE_IDS = rf"[\[({{]\s*+(?:{_WHOLE_ID}(?:[,\s]++|(?=[\])}}])))++[\])}}]"
    WHOLE_PAIRS = rf"\[{_WHOLE_PAIR}(?:,{_WHOLE_PAIR})*+\]"
    WHOLE_MAP = rf"\{{{_WHOLE_ENTRY}(?:,{_WHOLE_ENTRY})*+\}}"
    # ['a', 'b'], ('a',), {'a'}, NumPy's ['a' 'b'] or Spark's [a, b], but not NumPy's shortened [1 2 ... 9]
    IDS = (
        rf"(?s)(?!.*\s\.\.\.\s)[\[({{]\s*+(?:{QUOTED}[,\s]*+)++[\])}}]"
        rf"|(?!.*\s\.\.\.\s)\[(?:(?:{ID_TEXT})(?:,\s*+|(?=\])))++\]"
    )

    FLAG = "(?i)true|false"
    WHOLE_WITH_ZEROS = rf"[-+]?{_WHOLE}(?:\.0+|,00?)|-?\d\.0+e\+0\d"
    FRACTION = rf"[-+]?(?:0|[1-9]\d*)?[.,]\d+{_EXPONENT}"
    SHEET_ERROR = r"#(?:VALUE!|REF!|DIV/0!|NAME\?|NUM!|NULL!|SPILL!|CALC!|##+)"

    ISO = r"\d{4}-\d\d(?:-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?(?:Z|[-+]\d\d:\d\d)?)?)?)?"
    YEAR_FIRST = rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?{_CLOCK}"
    DAY_FIRST = rf"{_PAST_12}[-/.]\d\d?[-/.]\d{{4}}{_CLOCK}"
    MONTH_FIRST = rf"\d\d?[-/.]{_PAST_12}[-/.]\d{{4}}{_CLOCK}"
    SAME_EITHER_WAY = rf"0?([1-9]|1[012])[-/.]0?\1[-/.]\d{{4}}{_CLOCK}"
    EITHER_FIRST = rf"\d\d?[-/.]\d\d?[-/.]\d{{4}}{_CLOCK}"
    SHORT_YEAR = rf"\d\d?[-/.]\d\d?[-/.]\d\d{_CLOCK}"
    MONTH_NAME = rf"(?:\d\d?\.?[- ]{_MONTH}[- ]\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}}){_CLOCK}"

    MISSING = r"(?i)n/?a|#n/a|<na>|[-+]?nan|nat|null|none|\\N"
    OTHER = "(?s).*"

    @property
    def bit(self) -> int:
        return 1 << list(Format).index(self)

    def fits(self, text: str) -> str:
        fits = _matches(text, self.value)
        return f"{fits} AND {parse_time(text)} IS NOT NULL" if self is Format.ISO else fits


def _from_to(first: Format, last: Format) -> list[Format]:
    return [format_ for format_ in Format if first.bit <= format_.bit <= last.bit]


NUMBER_FORMATS = _from_to(Format.POINT, Format.POINT_GROUPS)
NESTED_FORMATS = _from_to(Format.LIST, Format.RECORDS)
LISTED_CLASS_FORMATS = _from_to(Format.ONE_TEXT, Format.ZEROS_AND_ONES)
ID_FORMATS = [*_from_to(Format.NO_IDS, Format.WHOLE_MAP), Format.MAP, Format.PAIRS, Format.IDS]
CLASS_FORMATS = [Format.WHOLE, *_from_to(Format.FLAG, Format.SHEET_ERROR)]
TIME_FORMATS = _from_to(Format.ISO, Format.MONTH_NAME)


def format_bit(text: str, formats: Iterable[Format]) -> str:
    """SQL for the bit of a value's format.

    It is MISSING or OTHER if none of these matches, and 0 for null.
    """
    branches = " ".join(
        f"WHEN {format_.fits(text)} THEN {format_.bit}" for format_ in [*formats, Format.MISSING]
    )
    return f"(CASE WHEN {text} IS NULL THEN 0 {branches} ELSE {Format.OTHER.bit} END)"


def trimmed(value: str, null_value: str | None) -> str:
    """SQL for the text without surrounding spaces, and null if nothing is left."""
    # Trimming a set of characters is slow, and few values need it. Bytes compare without being decoded.
    start, end = f"CAST({value} AS BINARY)", f"substring(CAST({value} AS BINARY), -1)"
    is_bare = " AND ".join(f"{side} >= X'21' AND {side} < X'7F'" for side in (start, end))
    text = f"IF({is_bare}, {value}, nullif(btrim({value}, {literal(_SPACES)}), ''))"
    return text if null_value is None else f"nullif({text}, {literal(null_value.strip())})"


def number_sql(text: str, formats: set[Format], mark: str) -> str:
    """SQL for the number. Every value is known to be missing, which gives null, or to have one of
    `formats`.
    """
    if formats - {Format.MISSING} == {Format.WHOLE}:
        return f"try_cast({text} AS BIGINT)"
    if mark == ",":
        text = f"replace(replace({text}, '.', ''), ',', '.')"
    elif formats & {Format.COMMA_GROUPS, Format.COMMA_OR_GROUP}:
        text = f"replace({text}, ',', '')"
    plain = replace_sql(replace_sql(replace_sql(text, _GAP, ""), "\u2212", "-"), "%", "e-2")
    number = f"coalesce(try_cast({text} AS DOUBLE), try_cast({plain} AS DOUBLE))"
    return f"nanvl({number}, NULL)" if Format.MISSING in formats else number


def class_number_sql(text: str, formats: set[Format]) -> str:
    if Format.FLAG in formats:
        text = _flags_as_numbers(text)
    if Format.FRACTION in formats:
        return f"nanvl(try_cast(replace({text}, ',', '.') AS DOUBLE), NULL)"
    if Format.WHOLE_WITH_ZEROS in formats:
        text = f"try_cast(replace({text}, ',', '.') AS DECIMAL(38, 18))"
    return f"try_cast({text} AS BIGINT)"


def class_text_sql(text: str, formats: set[Format]) -> str:
    """SQL for text labels, in which TRUE and true, or 1.0 and 1, still get one spelling."""
    if Format.WHOLE_WITH_ZEROS in formats:
        text = replace_sql(text, rf"^(-?{_WHOLE})\.0+$", "$1")
    if Format.FLAG not in formats:
        return text
    if formats & {Format.WHOLE, Format.WHOLE_WITH_ZEROS}:
        return _flags_as_numbers(text)
    return f"IF(lower({text}) IN ('true', 'false'), lower({text}), {text})"


def _flags_as_numbers(text: str) -> str:
    return f"CASE lower({text}) WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE {text} END"


def time_sql(text: str, formats: set[Format], order: str, has_clock: bool) -> str:
    """SQL for a timestamp, or for a date if no value has a time of day. A day that does not exist is null."""
    kind = "TIMESTAMP" if has_clock else "DATE"
    if formats <= {Format.ISO, Format.MISSING}:
        return f"try_cast({text} AS {kind})"
    iso = text
    if Format.MONTH_NAME in formats:
        name = f"lower(regexp_extract({text}, {literal(f'(?i)({_MONTHS})')}, 1))"
        month = f"CAST((instr('{_MONTHS}', {name}) + 3) DIV 4 AS STRING)"
        iso = replace_sql(iso, rf"^{_MONTH} (\d\d?),?", "$1 jan")
        day_name_year = literal(rf"^(\d\d?)\.?[- ]{_MONTH}[- ](\d+)")
        iso = f"""regexp_replace({iso}, {day_name_year}, concat('$2~', {month}, '~$1'))"""
    iso = replace_sql(iso, r"^(\d{4})[/.](\d\d?)[/.]", "$1-$2-")
    year_first = {"dmy": "$3~$2~$1", "mdy": "$3~$1~$2", "ymd": "$1~$2~$3"}[order]
    iso = replace_sql(iso, r"^(\d\d?)[-/.](\d\d?)[-/.](\d+)", year_first)
    if formats & {Format.SHORT_YEAR, Format.MONTH_NAME}:
        iso = replace_sql(replace_sql(iso, r"^(69|[7-9]\d)~", "19$1~"), r"^(\d\d)~", "20$1~")
    iso = f"replace({iso}, '~', '-')"
    if kind == "DATE":
        return parse_time(iso, "DATE")
    iso = replace_sql(iso, r"(?:T|,? +)(?=\d\d?:)", " ")
    iso = replace_sql(replace_sql(iso, r"( \d\d?:\d\d)(?![:\d])", "$1:00"), ",", ".")
    twelve_hour = replace_sql(f"upper({iso})", f"{_GAP}?([AP]M)$", " $1")
    return (
        f"IF({_matches(text, '(?i).*[ap]m')}, try_to_timestamp({twelve_hour}, 'y-M-d h:m:s[.SSSSSS] a'), "
        f"{parse_time(iso)})"
    )


def _matches(text: str, pattern: str) -> str:
    return f"{text} RLIKE {literal(f'^(?:{pattern})$')}"


def replace_sql(text: str, pattern: str, replacement: str) -> str:
    return f"regexp_replace({text}, {literal(pattern)}, {literal(replacement)})"
