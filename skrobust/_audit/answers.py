"""What people answer to a finding, and the refusal of what cannot be applied."""

from typing import NamedTuple

from skrobust._table.parse.spelling import as_code

TICKS = {"✓", "✔", "☑", "✅", "√"}
_YES = {"yes", "y", "x", "1", "ok", "okay", "accept", "accepted", *TICKS}
_YES |= {"ja", "oui", "si", "sí", "sì", "sim", "tak"}
_NO = {"no", "n", "0", "-", "reject", "rejected", "keep", "nein", "non", "nee", "não"}
_PROBLEMS_SHOWN = 10


class Correction(NamedTuple):
    """A new value for a cell, by position. None is a blank."""

    row: int
    column: int
    value: object
    #: Where the user can find it, as in "Findings!F7".
    source: str
    #: By hand, and so maybe not as the column spells it.
    is_typed: bool


def word(answer: object) -> str:
    """Return an answer without its case, its padding and an emoji's variant mark."""
    text = "" if answer is None else str(answer).strip().rstrip(".!\ufe0f")
    return as_code(text.casefold())


def is_accepted(answer: object) -> bool | None:
    """Return None if the answer is neither a yes nor a no. No answer is a no."""
    if word(answer) in _YES:
        return True
    return False if word(answer) in _NO or not word(answer) else None


def refuse(problems: list[str]) -> None:
    """Raise for all the problems at once, if there are any."""
    if problems:
        lines = [f"- {problem}" for problem in problems[:_PROBLEMS_SHOWN]]
        if (n_more := len(problems) - _PROBLEMS_SHOWN) > 0:
            lines.append(f"- And {n_more:,} more.")
        raise ValueError("\n".join(["No correction was applied:", *lines]))
