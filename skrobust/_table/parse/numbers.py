"""Numbers, typed or written as text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from skrobust._table.parse.cells import Column, Kind, Numeral, OddCell, quote
from skrobust._table.parse.spelling import BOOLEANS
from skrobust._table.parse.templates import (
    BARE,
    CURRENCY,
    MULTIPLIERS,
    SURE_MULTIPLIERS,
    SYMBOL,
    scan,
    singular,
    standard_form,
)

# A number with a currency before it or a word after it, but no rank or time of day.
_AMOUNT = re.compile(
    rf"{CURRENCY}?#(?!(st|nd|rd|th|[ap]\.?m)$)"
    rf"(([^\W\d_]|[%‰°/\"]|{SYMBOL})[^#,()]{{0,15}})?"
)
# People leave these out at times. Any other word tells its cells from the bare ones.
_UNIT = re.compile(
    rf"{CURRENCY}#|#([kcmμ]?m[²³]?|[kmμ]?g|[cdm]?l|[kmgt]i?b|[kmg]?(wh?|hz|pa)|mi|mile"
    r"|ft|feet|in|inch|yd|lb|oz|t|ton|gal|cc|b?hp|°[cf]?|sq\.?(ft|m)|acre|ha|km/h|kmph"
    r"|kph|mph|m/s|kmpl|km/kg|mpg|bar|psi|k?cal|kj|ms|s|sec|second|min|minute|h|hr|hour"
    r"|day|week|month|year|yr)"
)
_SHOWN_TEMPLATES = 3


@dataclass(frozen=True)
class NumberFormat:
    """How a column spells its numbers, and what else they may stand for."""

    kind: ClassVar[Kind] = "number"
    #: The mark that settles "1,234", or "" if training did not show it.
    decimal: str = ""
    #: Those of training. A cell with any other is odd.
    templates: tuple[str, ...] = (BARE,)
    multipliers: str = SURE_MULTIPLIERS
    #: The multiplier that all training cells had, as in "45k", which is then the unit.
    unit: str = ""
    #: A bare number past this is too large to be in that unit.
    largest_in_unit: float = np.inf
    #: Bare numbers below this have likely lost a percent sign or their thousands.
    least_usual: float = 0.0
    was_blank: bool = False
    #: Second readings: each value as a level, or as a date of that kind.
    is_code: bool = False
    stamp: str = ""

    @property
    def n_numbers(self) -> int:
        return max(template.count(BARE) for template in self.templates)

    @property
    def is_fixed(self) -> bool:
        """A code, a date or a pair of numbers cannot be a little off."""
        return self.is_code or bool(self.stamp) or self.templates[0].count(BARE) > 1

    @property
    def remark(self) -> str:
        """The word that only some cells carry, as in "2.0 Turbo", or ""."""
        if len(self.templates) != 2 or self.templates[0] != BARE:
            return ""
        other = self.templates[1]
        if not other.startswith(BARE) or not is_amount(other) or is_unit(other):
            return ""
        return singular(other.strip("#. "))

    @property
    def is_amount(self) -> bool:
        """Whether a cell is told by one number in the column's unit, and its remark."""
        has_one_unit = len(self.templates) == 1 and is_amount(self.templates[0])
        return has_one_unit or bool(self.remark)

    @property
    def index_of(self) -> dict[str, int]:
        """The place of each standard form. A bare number is in a column's only unit."""
        return _places(self.templates)

    def describe(self) -> str:
        shown = ", ".join(map(repr, self.templates[:_SHOWN_TEMPLATES]))
        if (n_more := len(self.templates) - _SHOWN_TEMPLATES) > 0:
            shown += f" and {n_more} more"
        phrases = {
            "all blank": self.was_blank,
            f"written {shown}": self.templates != (BARE,),
            f"in {self.unit}": self.unit,
            "decimal comma": self.decimal == ",",
            "also a category": self.is_code,
            f"also a date ({self.stamp})": self.stamp,
        }
        return ", ".join(phrase for phrase, applies in phrases.items() if applies)

    def read(self, column: Column) -> NDArray:
        """Return a vector or, where cells differ in more than one number, a matrix.

        That has a column for each number and, if there are several templates, a last
        one with the index of each cell's.
        """
        typed = column.typed_as("f")
        if typed is not None and BARE in self.index_of:
            if self._loses_scale(typed):
                raise self._lost_scale(column, typed)
            cells = typed
            if self.unit:
                is_in_unit = abs(typed) <= self.largest_in_unit
                cells = np.where(is_in_unit, typed, typed / self.factor)
            if self.n_numbers > 1 or len(self.templates) > 1:
                cells = np.c_[cells, np.tile(self.blank[1:], (len(cells), 1))]
        else:
            cells = self.read_text(column)
            if cells.shape[1] == 1:
                cells = cells[:, 0]
            if self._loses_scale(cells) and self._are_all_bare(column):
                raise self._lost_scale(column, cells)
        if np.isinf(cells).any():
            raise ValueError(
                f"Input X contains infinity in column {quote(column.name)}, row "
                f"{np.nonzero(np.isinf(cells))[0][0]} (counting from 0). Replace it, "
                "with NaN if it is unknown."
            )
        return cells

    def read_text(self, column: Column) -> NDArray:
        """Return the matrix. Settling asks for it too, before any second reading."""
        cells, odd = column.once(_parsed, replace(self, is_code=False, stamp=""))
        column.odd.update(odd)
        return cells

    @property
    def factor(self) -> float:
        return MULTIPLIERS.get(self.unit, 1.0)

    @property
    def blank(self) -> list[float]:
        return [np.nan] * self.n_numbers + [0.0] * (len(self.templates) > 1)

    def parse(self, text: str) -> Sequence[float]:
        """Return a row of the matrix that `read` describes."""
        try:
            index, numbers = self._parse(text)
        except OddCell:
            if self.was_blank:  # Training showed no kind that a cell could contradict.
                return self.blank
            raise
        if len(self.templates) == 1:
            return numbers
        padded = numbers + [np.nan] * (self.n_numbers - len(numbers))
        return padded + [index] * (len(self.templates) > 1)

    def show(self, row: NDArray) -> str:
        """Return a short name for the cell that gave this row."""
        template = self.templates[int(row[-1]) if len(self.templates) > 1 else 0]
        if BARE in template and np.isnan(row[0]):
            return ""
        return template.replace(BARE, f"{row[0]:.15g}", 1)

    def spell(self, row: NDArray) -> str:
        """Return a cell that `parse` reads as this row."""
        template = self.templates[int(row[-1]) if len(self.templates) > 1 else 0]
        if BARE in template and np.isnan(row[0]):
            return ""
        for number in row[: template.count(BARE)].tolist():
            digits = repr(number).replace(".", self.decimal or ".")
            # Three decimals could be taken for a group of thousands.
            digits = re.sub(r"[.,]\d{3}\b", r"\g<0>0", digits)
            template = template.replace(BARE, f" {digits}{self.unit} ", 1)
        return " ".join(template.split())

    def reads_as_they_are(self, bare: NDArray) -> bool:
        is_in_unit = not (abs(bare) > self.largest_in_unit).any()
        return BARE in self.index_of and is_in_unit and not self._loses_scale(bare)

    def _loses_scale(self, bare: NDArray) -> bool:
        """Tell whether numbers look like 0.45 for "45%", or 850.0 for "850.000"."""
        if not self.least_usual:
            return False
        sizes = abs(bare[abs(bare) > 0])
        is_small = sizes <= 1 if "%" in self.templates[0] else sizes < 1000
        return bool(
            len(sizes) and is_small.all() and np.median(sizes) < self.least_usual
        )

    def _parse(self, text: str) -> tuple[int, list[float]]:
        places = _places(self.templates)
        # The second test only saves time.
        may_be_bare = BARE in places and not "0" <= text[0] <= "9" < text[-1]
        if may_be_bare and (self.decimal != "," or isinstance(text, Numeral)):
            try:
                number = float(text)
            except ValueError:
                pass
            else:
                return 0, [self._in_unit(number, 1.0)]
        mark = self.decimal or "."
        first = self._under(text, mark)
        if first and (self.decimal or not ("," in text or "." in text)):
            return first
        second = self._under(text, "," if mark == "." else ".")
        if first and second and first != second:
            low, high = sorted([first[1][0], second[1][0]], key=abs)
            if "%" in self.templates[0]:  # Percentages do not run to thousands.
                return first[0], [low]
            raise OddCell(
                f"which could be {low:g} or {high:g}, as training did not show the "
                "decimal mark. Read the file with thousands= or decimal="
            )
        if found := first or second:
            return found
        if BARE in places and text.lower() in BOOLEANS:
            return 0, [BOOLEANS[text.lower()]]
        if self.templates == (BARE,):
            raise OddCell("which is not a number")
        shown = " or ".join(map(quote, self.templates[:_SHOWN_TEMPLATES]))
        raise OddCell(f"which is unlike the column's numbers, written {shown}")

    def _under(self, text: str, mark: str) -> tuple[int, list[float]] | None:
        template, numbers, factors = scan(text, mark, self.multipliers)
        form, is_negative = standard_form(template)
        index = _places(self.templates).get(form)
        if index is None or (is_negative and numbers[0] < 0):
            return None
        if self.unit or sum(factors) > len(factors):
            numbers = list(map(self._in_unit, numbers, factors))
        return index, [-numbers[0]] if is_negative else numbers

    def _in_unit(self, number: float, factor: float) -> float:
        if factor == self.factor or (
            factor == 1 and abs(number) <= self.largest_in_unit
        ):
            return number
        return number * factor / self.factor

    def _are_all_bare(self, column: Column) -> bool:
        if "%" in self.templates[0]:
            return all(scan(text).template == BARE for text in column.filled)
        return all(isinstance(text, Numeral) for text in column.filled)

    def _lost_scale(self, column: Column, bare: NDArray) -> ValueError:
        example = bare[abs(bare) > 0][0]
        if "%" in self.templates[0]:
            cause = (
                f"was written with % in training, so {example:g} could mean "
                f"{example:g}% or {100 * example:g}%. Write the percent sign"
            )
        else:
            cause = (
                f"had points between its thousands in training, so {example:g} may be "
                f"{example:.3f} with that point taken for a decimal one. Read the file "
                "with thousands='.' and decimal=',', or the column as text (dtype=str)"
            )
        return ValueError(f"Column {quote(column.name)} {cause}.")


def is_amount(template: str) -> bool:
    return bool(_AMOUNT.fullmatch(standard_form(template)[0]))


def is_unit(template: str) -> bool:
    return bool(_UNIT.fullmatch(standard_form(template)[0]))


def first_numbers(cells: NDArray) -> NDArray:
    """Return each cell's first number, of what `NumberFormat.read` has returned."""
    return cells if cells.ndim == 1 else cells[:, 0]


def _parsed(column: Column, found: NumberFormat) -> tuple[NDArray, dict[str, str]]:
    column.odd.clear()
    return column.parse(found.parse, found.blank), dict(column.odd)


@lru_cache(maxsize=2**10)
def _places(templates: tuple[str, ...]) -> dict[str, int]:
    places = {standard_form(each)[0]: index for index, each in enumerate(templates)}
    if len(templates) == 1 and templates[0].count(BARE) == 1:
        places[BARE] = 0
    return places
