"""How numbers, classes and times are spelled in text, as SQL that tells a value's form or converts it."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum

from spark_eval.spark.columns import literal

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
_WHOLE_ENTRY, _WHOLE_PAIR = (one.replace(CLASS_TEXT, f"-?{_WHOLE}") for one in (_ENTRY, _PAIR))
_ZERO, _ONE = r"0(?:\.0*)?", r"1(?:\.0*)?"
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MONTH = rf"(?i:(?:{_MONTHS})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?)"
_PAST_12 = r"(?:1[3-9]|2\d|3[01])"
_ZONE = r"(?: ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?))?"
_CLOCK = rf"(?:(?:T|,? +)\d{{1,2}}:\d\d(?::\d\d(?:[.,]\d+)?)?(?:{_GAP}?(?i:[ap]m)|{_ZONE}))?"


class Form(Enum):
    """The candidate formats, as regular expressions. Of those tried, a value has the first that fits."""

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
        return 1 << list(Form).index(self)

    def fits(self, text: str) -> str:
        fits = _matches(text, self.value)
        return f"{fits} AND try_cast({text} AS TIMESTAMP) IS NOT NULL" if self is Form.ISO else fits


def _from_to(first: Form, last: Form) -> list[Form]:
    return [form for form in Form if first.bit <= form.bit <= last.bit]


NUMBER_FORMS = _from_to(Form.POINT, Form.POINT_GROUPS)
NESTED_FORMS = _from_to(Form.LIST, Form.RECORDS)
LISTED_CLASS_FORMS = _from_to(Form.ONE_TEXT, Form.ZEROS_AND_ONES)
ID_FORMS = [*_from_to(Form.NO_IDS, Form.WHOLE_MAP), Form.MAP, Form.PAIRS, Form.IDS]
CLASS_FORMS = [Form.WHOLE, *_from_to(Form.FLAG, Form.SHEET_ERROR)]
TIME_FORMS = _from_to(Form.ISO, Form.MONTH_NAME)


def form_bit(text: str, forms: Iterable[Form]) -> str:
    """SQL for the bit of a value's form, which is MISSING or OTHER if none of these fits; 0 for null."""
    branches = " ".join(f"WHEN {form.fits(text)} THEN {form.bit}" for form in [*forms, Form.MISSING])
    return f"(CASE WHEN {text} IS NULL THEN 0 {branches} ELSE {Form.OTHER.bit} END)"


def trimmed(value: str, null_value: str | None) -> str:
    """The text without spaces around it, and null when nothing is left."""
    # Trimming a set of characters is slow, and few values need it. Bytes compare without being decoded.
    start, end = f"CAST({value} AS BINARY)", f"substring(CAST({value} AS BINARY), -1)"
    is_bare = " AND ".join(f"{side} >= X'21' AND {side} < X'7F'" for side in (start, end))
    text = f"IF({is_bare}, {value}, nullif(btrim({value}, {literal(_SPACES)}), ''))"
    return text if null_value is None else f"nullif({text}, {literal(null_value.strip())})"


def number_sql(text: str, forms: set[Form], mark: str) -> str:
    """Null for what is missing. Every other value has been seen to have one of `forms`."""
    if forms - {Form.MISSING} == {Form.WHOLE}:
        return f"try_cast({text} AS BIGINT)"
    if mark == ",":
        text = f"replace(replace({text}, '.', ''), ',', '.')"
    elif forms & {Form.COMMA_GROUPS, Form.COMMA_OR_GROUP}:
        text = f"replace({text}, ',', '')"
    plain = replace_sql(replace_sql(replace_sql(text, _GAP, ""), "\u2212", "-"), "%", "e-2")
    number = f"coalesce(try_cast({text} AS DOUBLE), try_cast({plain} AS DOUBLE))"
    return f"nanvl({number}, NULL)" if Form.MISSING in forms else number


def class_number_sql(text: str, forms: set[Form]) -> str:
    if Form.FLAG in forms:
        text = _flags_as_numbers(text)
    if Form.FRACTION in forms:
        return f"nanvl(try_cast(replace({text}, ',', '.') AS DOUBLE), NULL)"
    if Form.WHOLE_WITH_ZEROS in forms:
        text = f"try_cast(replace({text}, ',', '.') AS DECIMAL(38, 18))"
    return f"try_cast({text} AS BIGINT)"


def class_text_sql(text: str, forms: set[Form]) -> str:
    """Text labels, among which TRUE, true, 1.0 and 1 still have one spelling."""
    if Form.WHOLE_WITH_ZEROS in forms:
        text = replace_sql(text, rf"^(-?{_WHOLE})\.0+$", "$1")
    if Form.FLAG not in forms:
        return text
    if forms & {Form.WHOLE, Form.WHOLE_WITH_ZEROS}:
        return _flags_as_numbers(text)
    return f"IF(lower({text}) IN ('true', 'false'), lower({text}), {text})"


def _flags_as_numbers(text: str) -> str:
    return f"CASE lower({text}) WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE {text} END"


def time_sql(text: str, forms: set[Form], order: str, has_clock: bool) -> str:
    """A timestamp, or a date if no value has a time of day. Null for a day that does not exist."""
    kind = "TIMESTAMP" if has_clock else "DATE"
    if forms <= {Form.ISO, Form.MISSING}:
        return f"try_cast({text} AS {kind})"
    iso = text
    if Form.MONTH_NAME in forms:
        name = f"lower(regexp_extract({text}, {literal(f'(?i)({_MONTHS})')}, 1))"
        month = f"CAST((instr('{_MONTHS}', {name}) + 3) DIV 4 AS STRING)"
        iso = replace_sql(iso, rf"^{_MONTH} (\d\d?),?", "$1 jan")
        day_name_year = literal(rf"^(\d\d?)\.?[- ]{_MONTH}[- ](\d+)")
        iso = f"""regexp_replace({iso}, {day_name_year}, concat('$2~', {month}, '~$1'))"""
    iso = replace_sql(iso, r"^(\d{4})[/.](\d\d?)[/.]", "$1-$2-")
    year_first = {"dmy": "$3~$2~$1", "mdy": "$3~$1~$2", "ymd": "$1~$2~$3"}[order]
    iso = replace_sql(iso, r"^(\d\d?)[-/.](\d\d?)[-/.](\d+)", year_first)
    if forms & {Form.SHORT_YEAR, Form.MONTH_NAME}:
        iso = replace_sql(replace_sql(iso, r"^(69|[7-9]\d)~", "19$1~"), r"^(\d\d)~", "20$1~")
    iso = f"replace({iso}, '~', '-')"
    if kind == "DATE":
        return f"try_cast({iso} AS DATE)"
    iso = replace_sql(iso, r"(?:T|,? +)(?=\d\d?:)", " ")
    iso = replace_sql(replace_sql(iso, r"( \d\d?:\d\d)(?![:\d])", "$1:00"), ",", ".")
    twelve_hour = replace_sql(f"upper({iso})", f"{_GAP}?([AP]M)$", " $1")
    return (
        f"IF({_matches(text, '(?i).*[ap]m')}, try_to_timestamp({twelve_hour}, 'y-M-d h:m:s[.SSSSSS] a'), "
        f"try_cast({iso} AS TIMESTAMP))"
    )


def _matches(text: str, pattern: str) -> str:
    return f"{text} RLIKE {literal(f'^(?:{pattern})$')}"


def replace_sql(text: str, pattern: str, replacement: str) -> str:
    return f"regexp_replace({text}, {literal(pattern)}, {literal(replacement)})"
