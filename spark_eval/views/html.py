"""Renders blocks as HTML. `templates/blocks.html` has a macro for each kind of block."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

from spark_eval.version import __version__
from spark_eval.views.blocks import Block, Page


class PageHeading(NamedTuple):
    """The user's own words above a report."""

    title: str | None = None
    description: str | None = None


def render_document(page: Page, heading: PageHeading) -> str:
    title = heading.title or str(page.opening.headline)
    return _render("document.html", title=title, heading=heading, **page._asdict())


def render_cell(blocks: Sequence[Block], heading: PageHeading | None = None) -> str:
    """A fragment for a notebook's cell. Its styles apply to nothing outside it."""
    return _render("fragment.html", blocks=blocks, heading=heading)


def _render(template: str, **values: Any) -> str:
    return str(_environment().get_template(template).render(version=__version__, **values))


@cache
def _environment() -> Any:

    from jinja2 import Environment, FunctionLoader, StrictUndefined

    # Templates are read through importlib.resources, since under --py-files the package is a zip file.
    templates = resources.files("spark_eval.views") / "templates"
    environment = Environment(
        loader=FunctionLoader(lambda name: (templates / name).read_text(encoding="utf-8")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment
