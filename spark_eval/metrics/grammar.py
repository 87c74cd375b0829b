"""The parser of constraints and objectives, such as `recall >= 0.6 for each carrier`."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, NoReturn

from spark_eval.base.errors import SparkEvalError
from spark_eval.metrics.constraints import Constraint

MAX_LENGTH = 2000
_OPERATORS = {"<": "<", "<=": "<=", "≤": "<=", ">": ">", ">=": ">=", "≥": ">="}
_QUOTES = "'\"`"
_TOKEN = re.compile(
    r"""(?P<quoted>'(?:[^']|'')*'|"(?:[^"]|"")*"|`(?:[^`]|``)*`)"""
    r"|(?P<sign>[<>=≤≥]+|!=|[\[\],])"
    r"|(?P<word>(?:[^\s<>=≤≥\[\],!]|!(?!=))+)"
)


_NUMBER = r"(?P<digits>(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]+)?) ?(?P<percent>%)?"
_PLAIN_BOUND = re.compile(rf"(?P<sign>[+-])? ?{_NUMBER}")
_RELATIVE_BOUND = re.compile(
    r"(?:(?P<before>[^*a-df-z]+?) ?\* ?)?(?P<reference>baseline|overall|reference)"
    r"(?: ?\* ?(?P<after>[0-9.]+(?:e[+-]?[0-9]+)? ?%?))? ?(?P<added>[+-].*)?"
)
_ABSOLUTE = re.compile(r"abs ?\((?P<metric>.+)\)", re.IGNORECASE)
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_EXAMPLES = (
    "Write it like 'latency_ms < 100', 'recall >= 60% for each carrier' or "
    "'precision >= baseline - 0.01 where country = DE', with quotes around an odd name or value."
)


def parse_constraints(subject_to: str | Sequence[str] | None, over_time: bool = False) -> list[Constraint]:
    """Parse the `subject_to` keyword, which is one constraint or a list. Repeats are dropped."""
    if subject_to is None:
        return []
    texts = subject_to if isinstance(subject_to, list | tuple) else [subject_to]
    return list(dict.fromkeys(parse_constraint(text, over_time) for text in texts))


def parse_constraint(text: object, over_time: bool = False) -> Constraint:
    """Parse one constraint. `over_time` allows a bound that names `reference`, as only `monitor` does."""
    if not isinstance(text, str):
        raise SparkEvalError(f"Each constraint in subject_to must be text, not {text!r}. {_EXAMPLES}")
    parser = _ConstraintParser(text, "constraint", _EXAMPLES)
    constraint = parser.constraint()
    if constraint.against_reference and not over_time:
        parser.fail(
            "reference means earlier periods, which only monitor has; here the bound may name baseline"
        )
    return constraint


def parse_metric(text: object, keyword: str) -> tuple[str, str | None]:
    """Parse `f1` or `recall[cat]` into a metric and its class, if it has one."""
    advice = "Name one metric, such as 'f1', or 'recall[cat]' for one class."
    if not isinstance(text, str):
        raise SparkEvalError(f"{keyword} cannot be {text!r}. {advice}")
    parser = _ConstraintParser(text, keyword, advice)
    metric = parser.metric()
    parser.end()
    return metric


class _Token(NamedTuple):
    kind: str  # quoted, sign, word or end
    text: str
    start: int


class _ConstraintParser:
    """A recursive descent parser. Each method consumes the tokens of the part that it is named for."""

    def __init__(self, text: str, what: str, advice: str) -> None:
        if len(text) > MAX_LENGTH:
            raise SparkEvalError(f"The {what} {text[:40]!r}... is longer than {MAX_LENGTH:,} characters.")
        self.text, self.what, self.advice = text.strip(), what, advice
        self.tokens = [_Token(str(m.lastgroup), m.group(), m.start()) for m in _TOKEN.finditer(self.text)]
        self.tokens.append(_Token("end", "", len(self.text)))
        self.position = 0

    def constraint(self) -> Constraint:
        other_end, spread = self.start_of_range(), self.spread()
        is_quoted = self.next.kind == "quoted"
        metric, class_ = self.metric(until=() if spread is None else ("across",))
        across = [] if spread is None else self.across()
        operator = self.operator()
        factor, reference, number = self.bound()
        if not is_quoted and (absolute := _ABSOLUTE.fullmatch(metric)):
            if other_end is not None or operator.startswith(">") or reference is not None or number <= 0:
                self.fail("abs() takes < or <= and a number above 0, as in 'abs(mean_residual) <= 0.3'")
            metric, other_end = absolute["metric"].strip(), (_MIRRORED[operator], -number)
        ceiling = None
        if other_end is not None:
            ceiling, (operator, number) = sorted([other_end, (operator, number)])
            if reference is not None or not (ceiling[0][0] + operator[0] == "<>" and number < ceiling[1]):
                self.fail("a range lies between two numbers, as in '0.1 <= selection_rate <= 0.2'")
        for_each, for_each_class = self.for_each()
        where, classes = self.where()
        self.end()
        if class_ is not None:
            classes.append(class_)
        if len(classes) > (0 if for_each_class else 1):
            self.fail("it says more than once which class is meant")
        columns = [name.lower() for name in (*across, *for_each, *(name for name, _ in where))]
        if len(set(columns)) < len(columns):
            self.fail("it names a column twice")
        if reference == "overall" and (across or not columns):
            self.fail(
                "overall bounds the values of slices, so it needs 'for each' or 'where', and no 'across'"
            )
        if spread == "ratio" and reference is None and not 0 <= number <= 1:
            self.fail("a ratio is the smallest value over the largest, so its bound must be from 0 to 1")
        return Constraint(
            self.text,
            metric,
            operator,
            number,
            against_baseline=reference == "baseline",
            for_each=tuple(for_each),
            where=tuple(where),
            for_each_class=for_each_class,
            class_=classes[0] if classes else None,
            against_overall=reference == "overall",
            against_reference=reference == "reference",
            factor=factor,
            spread=spread,
            across=tuple(across),
            ceiling=ceiling,
        )

    def start_of_range(self) -> tuple[str, float] | None:
        """The `0.1 <=` of `0.1 <= selection_rate <= 0.2`, turned around to (">=", 0.1). None if no range."""
        start, written = self.position, self.words(until=())
        plain = written.lower().replace("\N{MINUS SIGN}", "-")
        if _PLAIN_BOUND.fullmatch(plain) and sum(token.text in _OPERATORS for token in self.tokens) > 1:
            return _MIRRORED[self.operator()], self.number(plain, written)
        self.position = start
        return None

    def spread(self) -> Literal["gap", "ratio"] | None:
        words = [token.text.lower() for token in self.tokens[self.position : self.position + 2]]
        if words not in (["gap", "of"], ["ratio", "of"]):
            return None
        self.position += 2
        return "gap" if words[0] == "gap" else "ratio"

    def across(self) -> list[str]:
        if not self.take("across"):
            self.expected("'across'")
        columns = [self.name("a column", until=("and", "for", "where"))]
        while self.take(",") or self.take("and"):
            columns.append(self.name("a column", until=("and", "for", "where")))
        return columns

    def metric(self, until: tuple[str, ...] = ()) -> tuple[str, str | None]:
        name = self.name("a metric", until)
        if not self.take("["):
            return name, None
        class_ = self.name("a class")
        if not self.take("]"):
            self.expected("']'")
        return name, class_

    def operator(self) -> str:
        for spelling, operator in _OPERATORS.items():
            if self.take(spelling):
                return operator
        self.expected("one of <, <=, > and >=")

    def bound(self) -> tuple[float, str | None, float]:
        """The factor, the name of the reference that it multiplies (or None), and the number that
        is added.
        """
        written = self.words(until=("for", "where"))
        if self.next.text == ",":
            self.fail("a number takes a decimal point and no comma, and each constraint is a list entry")
        plain = written.lower().replace("\N{MINUS SIGN}", "-").replace("\N{MULTIPLICATION SIGN}", "*")
        plain = " ".join(plain.split())
        relative = _RELATIVE_BOUND.fullmatch(plain)
        if relative is None or (relative["before"] and relative["after"]):
            return 1.0, None, self.number(plain, written)
        factor = self.number((relative["before"] or relative["after"] or "1").strip(), written)
        if factor <= 0:
            self.fail(f"the factor of {relative['reference']} must be above 0")
        return factor, relative["reference"], self.number(relative["added"] or "0", written)

    def number(self, text: str, bound: str) -> float:
        match = _PLAIN_BOUND.fullmatch(text)
        if match is None:
            self.fail(
                "the bound must be a number, a percentage, or baseline, overall or reference with perhaps a "
                f"factor and plus or minus a number, not {bound or self.next.text!r}"
            )
        number = float(match["digits"]) / (100 if match["percent"] else 1)
        if not math.isfinite(number):
            self.fail(f"the bound {bound!r} is too large")
        return -number if match["sign"] == "-" else number

    def for_each(self) -> tuple[list[str], bool]:
        columns: list[str] = []
        each_class = False
        more = self.take("for")
        if more and not self.take("each"):
            self.expected("'each'")
        while more:
            name = self.name_unless("class", "a column", until=("where", "and"))
            if name is None:
                each_class = True
            else:
                columns.append(name)
            more = self.take(",") or self.take("and")
        return columns, each_class

    def where(self) -> tuple[list[tuple[str, str | None]], list[str]]:
        pairs, classes = [], []
        more = self.take("where")
        while more:
            name = self.name_unless("class", "a column")
            if not (self.take("=") or self.take("==")):
                self.expected("'='")
            if name is None:
                classes.append(self.name("a class", until=("and",)))
            else:
                pairs.append((name, self.name_unless("null", "a value", until=("and",))))
            more = self.take(",") or self.take("and")
        return pairs, classes

    def name_unless(self, keyword: str, role: str, until: tuple[str, ...] = ()) -> str | None:
        """A name, or None if it is `keyword`. In quotes, the keyword is a name like any other."""
        bare = self.next.kind == "word"
        name = self.name(role, until)
        return None if bare and name.lower() == keyword else name

    def name(self, role: str, until: tuple[str, ...] = ()) -> str:
        token = self.next
        if token.kind == "quoted":
            self.position += 1
            return token.text[1:-1].replace(token.text[0] * 2, token.text[0])
        if token.kind == "word" and token.text[0] in _QUOTES:
            self.fail(f"the quote before {token.text[1:]!r} is never closed")
        return self.words(until) or self.expected(role)

    def words(self, until: tuple[str, ...]) -> str:
        """Unquoted words as they were written, up to a sign, a quote or one of the keywords in `until`."""
        start = self.next.start
        while self.next.kind == "word" and self.next.text.lower() not in until:
            self.position += 1
        return self.text[start : self.next.start].strip()

    @property
    def next(self) -> _Token:
        return self.tokens[self.position]

    def take(self, text: str) -> bool:
        """Consume the next token if it is this text, and return whether it was."""
        is_match = self.next.text.lower() == text
        if is_match:
            self.position += 1
        return is_match

    def end(self) -> None:
        if self.next.kind != "end":
            self.expected("the end")

    def expected(self, what: str) -> NoReturn:
        rest = self.text[self.next.start :]
        self.fail(f"expected {what} at {repr(rest) if rest else 'the end'}")

    def fail(self, cause: str) -> NoReturn:
        raise SparkEvalError(f"Cannot read the {self.what} {self.text!r}: {cause}. {self.advice}")
