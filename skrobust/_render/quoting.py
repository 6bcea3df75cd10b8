"""A user's cell in a sentence."""

import math

import numpy as np

from skrobust._render.text import one_line

_WIDEST = 40


def as_shown(cell: object) -> str:
    """Keep six digits of a number, or all before its point. Text is in quotes."""
    if cell is None or (isinstance(cell, float | np.floating) and np.isnan(cell)):
        return "blank"
    if isinstance(cell, float | np.floating):
        return f"{cell:,.0f}" if 1e5 <= math.fabs(cell) < 1e15 else f"{cell:.6g}"
    shown = one_line(cell, _WIDEST)
    return f'"{shown}"' if isinstance(cell, str) else shown.removesuffix(" 00:00:00")
