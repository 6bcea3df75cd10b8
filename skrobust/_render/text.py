"""Plain text, in which users' names cannot pass for anything else."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

WIDTH = 88
_LONGEST_NAME = 24
_PLAIN = re.compile(r"[\w.+/-]+|label \d+ = [01]")


class Grid(NamedTuple):
    """A table as it is shown."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def one_line(text: object, limit: int = 2000) -> str:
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


def as_name(text: object) -> str:
    """Return a short name, in quotes unless it is one word."""
    shown = one_line(text, _LONGEST_NAME).replace('"', "'")
    return shown if _PLAIN.fullmatch(shown) else f'"{shown}"'


def bullets(sentences: Iterable[str]) -> list[str]:
    """A name in quotes is never broken, so that no part of it starts a line."""
    wrapper = textwrap.TextWrapper(WIDTH, "- ", "  ", break_on_hyphens=False)
    glued = (
        re.sub('"[^"]{,30}"', lambda name: name[0].replace(" ", "\0"), one_line(text))
        for text in sentences
    )
    return [wrapper.fill(text).replace("\0", " ") for text in glued]


def aligned(rows: Sequence[Sequence[str]], indent: str = "  ") -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [(indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in rows]
