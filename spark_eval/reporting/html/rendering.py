"""Blocks into HTML."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from importlib import resources
from typing import Any

from jinja2 import Environment, FunctionLoader, StrictUndefined

from spark_eval.reporting.content.blocks import Heading, Section
from spark_eval.version import __version__


def document(
    title: str, heading: Heading, about: Sequence[str], opening: object, sections: Sequence[Section]
) -> str:
    return _render(
        "document.html", title=title, heading=heading, about=about, opening=opening, sections=sections
    )


def fragment(blocks: Sequence[object], about: Sequence[str] = (), heading: Heading | None = None) -> str:
    """For a notebook's cell. Its styles reach nothing outside it."""
    return _render("fragment.html", blocks=blocks, heading=heading, about=about)


def _render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(version=__version__, **values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FunctionLoader(_source),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment


def _source(name: str) -> str:
    """Through importlib.resources, since under --py-files the package is a zip."""
    return (resources.files("spark_eval.reporting.html") / "templates" / name).read_text(encoding="utf-8")
