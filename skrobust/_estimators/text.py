"""Users' text, made safe to show."""

import re
from collections.abc import Sequence
from html import escape
from typing import Any

_LONGEST_NAME = 24
_PLAIN = re.compile(r"[\w.+/-]+|label \d+ = [01]")


def one_line(text: Any, limit: int = 2000) -> str:
    """Spell out line breaks and all other unseen characters, and cut a long text."""
    shown = "".join(
        letter if letter.isprintable() else ascii(letter)[1:-1]
        for letter in str(text)[: limit + 1]
    )
    # Both ends, since long names often differ only in the last letters.
    if len(shown) <= limit:
        return shown
    end = one_line(str(text)[-(limit // 3) :], 4 * limit)[-(limit // 3) :]
    return f"{shown[: limit - 3 - len(end)]}...{end}"


def as_name(text: Any) -> str:
    """Return a short name, in quotes unless it is one word."""
    shown = one_line(text, _LONGEST_NAME).replace('"', "'")
    return shown if _PLAIN.fullmatch(shown) else f'"{shown}"'


def html_tag(name: str, text: Any) -> str:
    # Notebooks typeset what stands between two dollar signs of one text node.
    return f"<{name}>{escape(one_line(text)).replace('$', '<span>$</span>')}</{name}>"


def html_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    lines = ["".join(html_tag("th", cell) for cell in header)]
    lines += ["".join(html_tag("td", cell) for cell in row) for row in rows]
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f"<table>{body}</table>" if rows else ""
