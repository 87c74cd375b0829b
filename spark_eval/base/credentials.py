"""Find the credentials in options and URLs, and keep them out of messages."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from urllib.parse import quote, quote_plus, unquote

HIDDEN = "***"

_SECRET_NAME = (
    r"pass(?:word|wd|phrase|code)|(?<![a-z])pass(?![a-z])|pwd|secret|token|credential|signature"
    r"|(?<![a-z])(?:sig|sas|auth|key)(?![a-z])|authorization|jaas|user[._-]?info|connection[._-]?string"
    r"|(?:access|account|api|private|shared|encryption|license|session)[._-]?key"
)
_IS_SECRET = re.compile(_SECRET_NAME, re.IGNORECASE)
# Each pattern's group `secret` is the part to hide. A password may itself hold / and @.
_IN_URLS = [
    re.compile(r"://[^\s/:@]*:(?!\d+(?:[/;?]|$))(?P<secret>\S+)@"),
    re.compile(r"\bhttps?://(?P<secret>[^\s/:@]+)@", re.IGNORECASE),
    re.compile(r"\bjdbc:oracle:\w+:[^\s/@]+/(?P<secret>\S+)@", re.IGNORECASE),
    re.compile(
        rf"[?&;:,(][\w.-]{{0,60}}?(?:{_SECRET_NAME})[\w.-]{{0,60}}="
        r"""(?P<secret>\{[^}]*\}|"[^"]*"|'[^']*'|[^\s&;'"]+)""",
        re.IGNORECASE,
    ),
]
_ASSIGNED = re.compile(
    rf"""(?:{_SECRET_NAME})[\w.-]{{0,60}}\s*=\s*(?:"([^"]+)"|'([^']+)'|\{{([^}}]+)\}}|([^&;]+))""",
    re.IGNORECASE,
)
# The name before a password is often the id of an access key.
_USER_OF_PASSWORD = re.compile(rf"(?<=://)[^\s/@:]*:(?={re.escape(HIDDEN)}@)")
_SHORTEST_ANYWHERE = 6


def secrets_in(path: str | None, options: Mapping[str, str]) -> set[str]:
    """Every credential in a path and its options, in each spelling that a library might echo it in."""
    values = [str(value) for value in options.values()]
    secrets = {str(value) for key, value in options.items() if _IS_SECRET.search(key)}
    for text in [path or "", *values]:
        secrets |= {match["secret"] for pattern in _IN_URLS for match in pattern.finditer(text)}
    for key, value in options.items():
        if key.lower() not in ("query", "dbtable", "path"):
            secrets |= {"".join(groups) for groups in _ASSIGNED.findall(str(value))}
    spellings = (str, unquote, quote, quote_plus, lambda s: quote(s, safe=""), lambda s: repr(s)[1:-1])
    return {spell(secret) for secret in secrets if secret.strip() for spell in spellings}


def without_credentials(text: str, secrets: Iterable[str] = ()) -> str:
    """The text with these secrets hidden, along with any credentials in its URLs."""
    for secret in sorted(secrets, key=len, reverse=True):
        # A short secret would otherwise eat the letters of ordinary words.
        whole_word = len(secret) < _SHORTEST_ANYWHERE
        pattern = rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])" if whole_word else re.escape(secret)
        text = re.sub(pattern, HIDDEN, text)
    for in_url in _IN_URLS:
        text = in_url.sub(_without_secret, text)
    return _USER_OF_PASSWORD.sub("", text)


def _without_secret(match: re.Match[str]) -> str:
    start, end = match.span("secret")
    return match.string[match.start() : start] + HIDDEN + match.string[end : match.end()]
