"""Numbers as reports and audits show them."""

from decimal import ROUND_CEILING, Context, Decimal

import numpy as np

_MOST_DIGITS = 6


def rounded(value: float, digits: int = 3) -> str:
    """Show three digits, and prices or counts without an exponent."""
    value = float(f"{value:.{digits}g}")
    for size, word in ((1e12, "trillion"), (1e9, "billion"), (1e6, "million")):
        if max(size, 1e7) <= abs(value) < 1e15:
            return f"{value / size:g} {word}"
    return f"{value:,.9g}" if 1e3 <= abs(value) < 1e7 else f"{value:g}"


def rounded_apart(one: float, other: float) -> tuple[str, str]:
    """Show two numbers with digits enough to tell them apart, within reason."""
    for digits in range(3, _MOST_DIGITS + 1):
        if (shown := rounded(one, digits)) != rounded(other, digits):
            return shown, rounded(other, digits)
    return rounded(one), rounded(other)


def percent(share: float) -> str:
    return f"{share:,.1%}" if share >= 0.001 or not share else f"{100 * share:.1g}%"


def as_loss(name: str, value: float) -> str:
    return percent(value) if name == "error rate" else rounded(value)


def rounded_up(value: float, percent: bool = False) -> str:
    """Show a bound to three digits, and never as less than it is."""
    shown = Context(prec=3, rounding=ROUND_CEILING).create_decimal(repr(float(value)))
    if percent:
        return f"{float(100 * shown):g}%"
    return rounded(float(shown))


def rounded_down(value: float, percent: bool = False) -> str:
    """Show a lower bound, or a certified distance, never as more than it is."""
    return rounded_up(-value, percent).removeprefix("-")


def confidence_of(t: float) -> str:
    """Show 1 - t in per cent, never as more than it is."""
    failing = Context(prec=3, rounding=ROUND_CEILING).create_decimal(repr(t))
    return f"{(100 * (Decimal(1) - failing)).normalize():f}%"


def as_date(seconds: float) -> str:
    """Show a time since 1970, without the hour if that is midnight."""
    return str(np.datetime64(int(seconds), "s")).removesuffix("T00:00:00")
