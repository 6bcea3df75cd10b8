"""The Jinja templates. Every value that they print is made one line, and escaped."""

import re
from functools import cache
from typing import TYPE_CHECKING

from markupsafe import Markup, escape

from skrobust._render.text import one_line

if TYPE_CHECKING:
    from jinja2 import Environment


def render(template: str, **values: object) -> str:
    html = _environment().get_template(template).render(values)
    # Line breaks only lay the templates out, and a notebook may read them as Markdown.
    return re.sub(r"\n\s*", "", html)


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("skrobust._render"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
    )
    environment.filters["text"] = _as_text
    return environment


def _as_text(value: object, tag: str = "span") -> Markup:
    if isinstance(value, Markup):
        return value
    # Notebooks typeset what stands between two dollar signs of one text node.
    return escape(one_line(value)).replace("$", Markup(f"<{tag}>$</{tag}>"))
