"""The one import that points upward: a result reaches the views that show it."""

from __future__ import annotations

from typing import Any

from spark_eval.core.errors import printable_lines


def as_plain_text(result: object) -> str:
    return printable_lines(_views().text_of(result))


def as_html(result: object) -> str | None:
    """For a notebook's cell. None makes it fall back on the result's repr."""
    html: str | None = _views().html_of(result)
    return html


def as_figure(result: object, kind: str, **options: Any) -> Any:
    return _views().figure_of(result, kind, **options)


def _views() -> Any:
    from spark_eval.reporting import display

    return display
