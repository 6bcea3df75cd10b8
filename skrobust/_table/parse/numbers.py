"""Numbers, typed or written as text."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from skrobust._table.parse.cells import (
    Column,
    Kind,
    Numeral,
    UnreadableCell,
    quote,
    stray,
)

BOOLEANS = {"true": 1, "false": 0}
_SYMBOL = r"[$¢-¥\u20a0-\u20bf฿]"
_CURRENCY = (
    rf"[A-Z]{{0,2}}{_SYMBOL}|(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|MXN|SEK|NOK"
    r"|DKK|PLN|CZK|RUB|ZAR|Rs\.?|Rp\.?|kr\.?|zł)"
)
_WRITTEN = re.compile(
    rf"(?P<sign>[-+]?) ?(?P<currency>{_CURRENCY})? ?(?P<inner_sign>[-+]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<exponent>[eE][-+]?\d+)?"
    r"(?P<minus>(?:-(?!\w))?)"
    rf"(?: ?(?P<suffix>(?:[^\W\d_]|[%‰°/\"]|{_SYMBOL})"
    r"[^\d,()]{0,15}?(?:(?<=m)[23])?))?"
)
_ACCOUNTING = re.compile(rf"({_CURRENCY})? ?\((.+)\)(.*)")
# By decimal mark. Groups of two before the last one are India's lakhs and crores.
_DIGITS = {
    mark: re.compile(
        rf"(\d*|(?!0)\d{{1,3}}([{group}' ])(\d{{3}}\2)*\d{{3}}"
        rf"|(?!0)\d\d?(,\d\d)+,\d{{3}}(?!,){lakhs})([{mark}]\d*)?"
    )
    for mark, group, lakhs in [(".", ",", ""), (",", ".", "(?!)")]
}
# Typographic signs, and the full-width ones of East Asian keyboards.
_PLAIN_SIGNS = str.maketrans(
    "\u2212\u2013\u2019\uff0d\uff0b\uff0e\uff0c\uff05\uffe5", "--'-+.,%¥"
)
_SAME_DIGITS = str.maketrans("23456789", "11111111")
_LONGEST = 64
# A cell without one of these is on another scale than a cell with it.
_MULTIPLIER = re.compile(r"%|‰|k|m|mn|b|bn|thousand|million|billion|lakh|crore|cr")
# Two of these in a column are mixed units, where two other words make a category.
_UNIT = re.compile(
    rf"{_MULTIPLIER.pattern}|{_CURRENCY}|[kcmµ]?m[23²³]?|[kmµ]?g|[cdm]?l|[kmgt]i?b"
    r"|[kmg]?(wh?|hz|pa)|mi|mile|ft|feet|in|inch|yd|lbs?|oz|t|ton|gal|cc|b?hp|°[cf]?"
    r"|sq\.? ?(ft|m)|acre|ha|km/h|kmph|kph|mph|m/s|kmpl|km/kg|mpg|bar|psi|k?cal|kj"
    r"|ms|s|sec|second|min|minute|h|hrs?|hour|day|week|month|year|yrs?",
    re.IGNORECASE,
)
_WRAPPED_DECIMAL = re.compile(r"(\D{1,12})\d[\d,.]{0,20}[.,]\d+(\D{0,12})")
# These make a rank or a time of day.
_NOT_UNITS = {"st", "nd", "rd", "th", "am", "pm", "a.m", "p.m"}


class _Written(NamedTuple):
    """A cell's value under each decimal mark that can read it, and its unit."""

    readings: dict[str, float]
    unit: str


@dataclass(frozen=True)
class NumberFormat:
    """How a column spells its numbers.

    `decimal` is "" if training did not show the mark. `unit` is dropped, so "12%" is
    12. A `remark` is a word that only some cells carry, as in "2.0 Turbo".
    """

    kind: ClassVar[Kind] = "number"
    decimal: str = ""
    unit: str = ""
    remark: str = ""
    was_blank: bool = False

    @classmethod
    def fit(cls, column: Column) -> Self:
        if (numbers := column.typed_as("f")) is not None:
            return cls(was_blank=bool(np.isnan(numbers).all()))
        if not column.filled:
            return cls(was_blank=True)
        # Cells that differ only in their digits are spelled alike, so one will do.
        examples: dict[tuple[type, str], str] = {}
        rows: Counter[str] = Counter()
        for text, count in column.filled.items():
            shape = type(text), text.translate(_SAME_DIGITS)
            rows[examples.setdefault(shape, text)] += count
        cells = {text: cell for text in rows if (cell := _split(text))}
        fitted = cls(_settle_decimal(cells), *_settle_unit(column, cells, rows))
        for text in rows:
            try:
                fitted.parse(text)
            except UnreadableCell as error:
                raise _refusal(column, text, error) from None
        return fitted

    def describe(self) -> str:
        phrases = {
            "all blank": self.was_blank,
            f"in {self.unit}": self.unit,
            "decimal comma": self.decimal == ",",
            f"some marked {self.remark!r}": self.remark,
        }
        return ", ".join(phrase for phrase, applies in phrases.items() if applies)

    def read(self, column: Column) -> NDArray:
        """Return the numbers. With a remark, a second column says which carry it."""
        if (numbers := column.typed_as("f")) is not None:
            cells = np.c_[numbers, np.zeros_like(numbers)] if self.remark else numbers
        else:
            cells = column.parse(self.parse, (np.nan, 0.0))
            cells = cells if self.remark else cells[:, 0].copy()
        if np.isinf(cells).any():
            raise ValueError(
                f"Input X contains infinity in column {quote(column.name)}, row "
                f"{np.nonzero(np.isinf(cells))[0][0]} (counting from 0). Replace it, "
                "with NaN if it is unknown."
            )
        return cells

    def spell(self, number: float, is_remarked: bool) -> str:
        """Return a cell that `parse` reads as exactly this."""
        if np.isnan(number):
            return ""
        # Three decimals could be taken for a group of thousands.
        digits = re.sub(r"\.\d{3}\b", r"\g<0>0", repr(float(number)))
        digits = digits.replace(".", self.decimal or ".")
        return f"{digits} {self.remark}" if is_remarked else digits

    def parse(self, text: str) -> tuple[float, bool]:
        if self.was_blank:
            # Training showed no kind, so no cell can contradict it.
            with suppress(UnreadableCell):
                return replace(self, was_blank=False).parse(text)
            return np.nan, False
        if self.decimal != "," or isinstance(text, Numeral):
            try:
                return float(text), False
            except ValueError:
                pass
        if text.lower() in BOOLEANS:
            return BOOLEANS[text.lower()], False
        if not (cell := _split(text)):
            raise stray(text, "a number")
        if cell.unit not in ("", self.unit, self.remark):
            if not _is_unit(cell.unit):
                raise stray(text, "a number")
            raise _mixed_units(self.unit)
        remarked = bool(self.remark) and cell.unit == self.remark
        if not self.decimal:
            return _without_mark(cell), remarked
        if self.decimal not in cell.readings:
            raise UnreadableCell(
                f"but the column's decimal mark is {self.decimal!r}. Write all its "
                "numbers in one way."
            )
        return cell.readings[self.decimal], remarked


def is_plain_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def spelled_as_numbers(texts: Iterable[str]) -> set[str]:
    """Return the texts that are bare numbers, or have a unit or the commonest word."""
    units = {text: cell.unit for text in texts if (cell := _split(text))}
    words = Counter(unit for unit in units.values() if unit and not _is_unit(unit))
    commonest = max(sorted(words), key=words.__getitem__, default="")
    return {
        text
        for text, unit in units.items()
        if unit in ("", commonest) or unit not in words
    }


def wrapped_decimals(texts: Iterable[str]) -> set[str]:
    """Return the decimals that have the commonest text around them, as "ca. 1.5"."""
    groups = defaultdict(set)
    for text in sorted(texts):
        if match := _WRAPPED_DECIMAL.fullmatch(text):
            groups[match.groups()].add(text)
    return max(groups.values(), key=len, default=set())


def in_one_unit(texts: Iterable[str]) -> bool:
    """Return whether all the texts are numbers, and no two differ in their unit."""
    cells = [_split(text) for text in texts]
    return all(cells) and len({cell.unit for cell in cells if cell} - {""}) <= 1


def _split(text: str) -> _Written | None:
    if len(text) > _LONGEST or not (match := _match(text)):
        try:
            return _Written({".": float(text)}, "")
        except ValueError:
            return None
    signs = match["sign"] + match["inner_sign"] + match["minus"]
    if len(signs) > 1 or (unit := _unit(match["currency"], match["suffix"])) is None:
        return None
    readings = _readings(signs, match["digits"], match["exponent"] or "")
    return _Written(readings, unit) if readings else None


@lru_cache(maxsize=2**8)
def _unit(currency: str | None, suffix: str | None) -> str | None:
    """Return the unit in the singular, or None if the suffix cannot be one."""
    currency, suffix = ((part or "").lower().rstrip(".") for part in (currency, suffix))
    if suffix in _NOT_UNITS:
        return None
    is_word = len(suffix) > 3 and suffix[-2].isalpha() and suffix[-2] != "s"
    if is_word or suffix in ("lbs", "hrs", "yrs"):
        suffix = suffix.removesuffix("s")
    return f"{currency} {suffix}".strip()


def _readings(sign: str, digits: str, exponent: str) -> dict[str, float]:
    if digits.isdigit():
        return dict.fromkeys(_DIGITS, float(sign + digits + exponent))
    readings = {}
    for mark, pattern in _DIGITS.items():
        if pattern.fullmatch(digits):
            plain = digits.replace("." if mark == "," else ",", "").replace(",", ".")
            plain = plain.replace(" ", "").replace("'", "")
            readings[mark] = float(sign + plain + exponent)
    return readings


def _match(text: str) -> re.Match[str] | None:
    if not text.isascii():
        text = text.translate(_PLAIN_SIGNS)
    if "(" in text and (debit := _ACCOUNTING.fullmatch(text)):
        text = "-" + "".join(debit.groups(""))
    return _WRITTEN.fullmatch(text)


def _is_unit(unit: str) -> bool:
    return bool(_UNIT.fullmatch(unit)) or all(map(_UNIT.fullmatch, unit.split()))


def _settle_decimal(cells: dict[str, _Written]) -> str:
    """Return the mark of the cells that only one mark can read, or "" if none."""
    votes = Counter(
        next(iter(cell.readings))
        for text, cell in cells.items()
        if len(cell.readings) == 1 and not isinstance(text, Numeral)
    )
    return max(".,", key=votes.__getitem__) if votes else ""


def _settle_unit(
    column: Column, cells: dict[str, _Written], rows: Counter[str]
) -> tuple[str, str]:
    """Return the column's unit and its remark, of which at least one is empty."""
    units: Counter[str] = Counter()
    for text, cell in cells.items():
        # Zero is the same in any unit, so it is often written without.
        if cell.unit or any(cell.readings.values()):
            units[cell.unit] += rows[text]
    n_bare = units.pop("", 0)
    if not units:
        return "", ""
    unit = max(sorted(units), key=units.__getitem__)
    if not n_bare or re.fullmatch(_CURRENCY, unit, re.IGNORECASE):
        return unit, ""
    if not _is_unit(unit):
        # A word in a single cell is more likely a slip.
        return "", unit if units[unit] > 1 else ""
    if n_bare < units[unit] and not any(map(_MULTIPLIER.fullmatch, unit.split())):
        return unit, ""
    example = next(text for text, cell in cells.items() if cell.unit == unit)
    raise _refusal(column, example, _mixed_units(""))


def _without_mark(cell: _Written) -> float:
    """Return a cell's value where no other cell has shown the decimal mark."""
    values = sorted(set(cell.readings.values()), key=abs)
    # Percentages do not run to thousands, and these currencies go with a point.
    if len(values) == 1 or cell.unit == "%":
        return values[0]
    point_is_decimal = cell.readings["."] == values[0]
    if cell.unit.startswith(("$", "£", "¥", "₹")) or (
        point_is_decimal and not cell.unit
    ):
        return cell.readings["."]
    mark = "." if point_is_decimal else ","
    raise UnreadableCell(
        f"which is ambiguous: it could be {values[0]:g} or {values[1]:g}. "
        + (
            "Remove the unit, and remove the separator or write it as a decimal point."
            if cell.unit
            else f"Read the file with decimal={mark!r} or thousands={mark!r}, or use "
            "the column's str.replace to remove the comma or make it a point."
        )
    )


def _refusal(column: Column, text: str, problem: UnreadableCell) -> ValueError:
    """Among plain numbers with several slips, spare the user one error for each."""
    odd = {cell: n for cell, n in column.filled.items() if not is_plain_number(cell)}
    slips = (cell for cell in odd if cell != text and not _split(cell))
    n_odd, slip = sum(odd.values()), next(slips, None)
    if slip is None or 2 * n_odd >= sum(column.filled.values()):
        return column.refusal(text, str(problem))
    return column.refusal(
        text,
        f"{problem} In all, {n_odd:,} of {len(column):,} cells are not plain numbers, "
        f"such as {quote(slip)}. To make blanks of them all, use pandas.to_numeric("
        "column, errors='coerce') or polars' cast(pl.Float64, strict=False).",
    )


def _mixed_units(unit: str) -> UnreadableCell:
    others = f"are in {unit!r}" if unit else "have no unit"
    return UnreadableCell(
        f"but the column's other numbers {others}. Convert them all to one unit."
    )
