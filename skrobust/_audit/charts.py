"""An audit's chart, as inline SVG."""

import math
from collections import Counter
from html import escape
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from skrobust._estimators.text import as_name

_WIDTH, _HEIGHT = 640, 400
_LEFT, _RIGHT, _TOP, _BOTTOM = 80, 615, 30, 350
_BELIEVED, _FLAGGED = "#5b8db8", "#c5281c"
_MOST_DOTS, _MOST_BARS, _BAR = 1000, 10, 26
# Values that reach so many times farther than the predictions get a logarithmic axis.
_WIDE = 4


class _Axis(NamedTuple):
    """Linear within `unit` of zero and logarithmic beyond, or linear throughout."""

    low: float
    high: float
    unit: float | None

    @classmethod
    def of(cls, values: NDArray, usual: NDArray) -> Self:
        low, high = float(values.min()), float(values.max())
        if low == high:
            return cls(low - (abs(low) or 1), high + (abs(high) or 1), None)
        is_wide = np.abs(values).max() > _WIDE * np.abs(usual).max()
        unit = float(np.quantile(np.abs(values[values != 0]), 0.01))
        return cls(low, high, unit if is_wide else None)

    def place(self, values: NDArray, start: float, end: float) -> NDArray:
        values = np.r_[self.low, self.high, values]
        low, high, *rest = np.arcsinh(values / self.unit) if self.unit else values
        return start + (end - start) * (
            0.02 + 0.96 * (np.array(rest) - low) / (high - low)
        )

    def ticks(self) -> NDArray:
        if self.unit:
            first = math.ceil(math.log10(self.unit))
            last = math.floor(math.log10(max(-self.low, self.high)))
            powers = 10.0 ** np.arange(first, last + 1, max((last - first) // 4, 1))
            ticks = np.r_[-powers, 0, powers]
        else:
            power = 10 ** math.floor(math.log10((self.high - self.low) / 6))
            step = power * next(
                n for n in (1, 2, 5, 10, 20) if 6 * n * power >= self.high - self.low
            )
            ticks = step * (math.ceil(self.low / step) + np.arange(7))
        return ticks[(self.low <= ticks) & (ticks <= self.high)]


def scatter(predictions: NDArray, recorded: NDArray, flagged: NDArray) -> str:
    """Draw each recorded target against what the other rows predict for it."""
    judged = ~np.isnan(recorded)
    expected = predictions[judged]
    across, up = _Axis.of(expected, expected), _Axis.of(recorded[judged], expected)
    if up.unit and across.low > 0:
        across = across._replace(
            unit=up.unit if across.high > 10 * across.low else None
        )
    parts = []
    for tick, x in zip(
        across.ticks(), across.place(across.ticks(), _LEFT, _RIGHT), strict=True
    ):
        parts += [_grid(x, _TOP, x, _BOTTOM), _text(x, _BOTTOM + 18, _tick(tick))]
    for tick, y in zip(up.ticks(), up.place(up.ticks(), _BOTTOM, _TOP), strict=True):
        parts += [
            _grid(_LEFT, y, _RIGHT, y),
            _text(_LEFT - 6, y + 4, _tick(tick), "end"),
        ]
    for name, marked, colour, opacity, left in [
        ("believed", judged & ~flagged, _BELIEVED, 0.45, _RIGHT - 250),
        ("flagged", flagged, _FLAGGED, 0.85, _RIGHT - 115),
    ]:
        rows = np.flatnonzero(marked)
        rows = rows[:: math.ceil(len(rows) / _MOST_DOTS) or 1]
        xs = np.r_[left, across.place(predictions[rows], _LEFT, _RIGHT)]
        ys = np.r_[12, up.place(recorded[rows], _BOTTOM, _TOP)]
        dots = map('<circle cx="{:.1f}" cy="{:.1f}" r="2.6"/>'.format, xs, ys)
        parts.append(f'<g fill="{colour}" fill-opacity="{opacity}">{"".join(dots)}</g>')
        parts.append(_text(left + 8, 16, f"{name} ({marked.sum():,})", "start"))
    parts.append(
        _text((_LEFT + _RIGHT) / 2, _HEIGHT - 8, "Expected from the other rows")
    )
    parts.append(
        _text(0, 16, "Recorded, on a log scale" if up.unit else "Recorded", "start")
    )
    return _svg("Recorded against expected values", _HEIGHT, parts)


def confusions(recorded: NDArray, suggested: NDArray) -> str:
    """Draw how many flagged rows go from each class to each other, commonest first."""
    pairs = Counter(zip(recorded, suggested, strict=True)).most_common(_MOST_BARS)
    title = "Flagged rows, by recorded and suggested label"
    parts = [_text(0, 16, title if pairs else "No row is flagged.", "start")]
    names = [" \N{RIGHTWARDS ARROW} ".join(map(as_name, pair)) for pair, _ in pairs]
    left = 10 + 7.5 * max(map(len, names), default=0)
    for rank, (name, (_, count)) in enumerate(zip(names, pairs, strict=True)):
        y, length = _TOP + _BAR * rank, (_WIDTH - left - 60) * count / pairs[0][1]
        parts += [
            _text(left - 8, y + 14, name, "end"),
            f'<rect x="{left}" y="{y}" width="{length:.1f}" height="19" '
            f'fill="{_FLAGGED}"/>',
            _text(left + length + 6, y + 14, f"{count:,}", "start"),
        ]
    return _svg(title, _TOP + _BAR * len(pairs), parts)


def _tick(value: float) -> str:
    return f"{value + 0:,.7g}"


def _grid(x1: float, y1: float, x2: float, y2: float) -> str:
    return f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="#8884"/>'


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    # Notebooks typeset what stands between two dollar signs of one text node.
    safe = escape(text).replace("$", "<tspan>$</tspan>")
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{safe}</text>'


def _svg(label: str, height: int, parts: list[str]) -> str:
    return (
        f'<svg role="img" aria-label="{label}" viewBox="0 0 {_WIDTH} {height}" '
        f'style="width:100%;max-width:{_WIDTH}px;display:block" font-size="13" '
        f'font-family="sans-serif" fill="currentColor">{"".join(parts)}</svg>'
    )
