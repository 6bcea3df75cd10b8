"""A suggested value, written as the other cells of its column are."""

import re
from datetime import datetime, timedelta
from decimal import Decimal
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from skrobust._audit.cells.reading import Cells
from skrobust._table.parse.dates import DateFormat, format_like
from skrobust._table.parse.numbers import NumberFormat
from skrobust._table.parse.templates import digits_pattern

_EPOCH = datetime(1970, 1, 1)


class Writer:
    """Writes a quantity after the nearest of the cells that `is_example` marks."""

    def __init__(self, cells: Cells, is_example: NDArray) -> None:
        self.cells = cells
        rows = np.flatnonzero(is_example & (cells.codes >= 0))
        self.numbers, first = np.unique(cells.numbers[rows], return_index=True)
        self.examples = [cells.written[s] for s in cells.spelling[rows[first]]]

    def write(self, number: float, row: int) -> object:
        """Return None, for a blank, if there is no example to follow."""
        if np.isnan(number) or not self.examples:
            return None
        after = int(self.numbers.searchsorted(number).clip(max=len(self.numbers) - 1))
        place = min(
            max(after - 1, 0), after, key=lambda i: abs(self.numbers[i] - number)
        )
        example, shown = self.examples[place], float(self.numbers[place])
        found = self.cells.format
        if shown == number:
            return example
        if isinstance(found, DateFormat) and isinstance(example, str):
            pattern = found.pattern or format_like(example, found.order)
            if _as_text(shown, pattern) == example:
                return _as_text(number, pattern)
        if not isinstance(found, NumberFormat):
            # A guess gives way to the nearest time, but a cell that is right stays.
            is_right = self.cells.numbers[row] == number
            return self.cells.written[self.cells.spelling[row]] if is_right else example
        if isinstance(example, str):
            return self._amount_like(example, shown, number, found.decimal or ".")
        if isinstance(example, Decimal):
            return Decimal(repr(number)).quantize(example)
        return round(number) if isinstance(example, Integral) else number

    def _amount_like(self, example: str, shown: float, number: float, mark: str) -> str:
        pattern = re.compile(digits_pattern(mark), re.ASCII | re.IGNORECASE)
        if not (match := pattern.search(example)):
            return example
        whole, _, fraction = match[0].partition(mark)
        digits = float(re.sub(r"[,.' ]", "", whole) + f".{fraction}" * bool(fraction))
        # The rest of the cell may multiply its digits, as "k" or brackets do.
        number /= shown / digits if digits and shown else 1
        needed = np.format_float_positional(float(f"{number:.12g}")).partition(".")[2]
        largest = pattern.search(str(self.examples[-1]))
        sample = whole + (largest[0].partition(mark)[0] if largest else "")
        group = next((each for each in ",.' " if each in sample), "")
        width = len(whole) if whole.startswith("0") else 0
        head, point, tail = f"{number:,.{max(len(fraction), len(needed))}f}".partition(
            "."
        )
        text = head.replace(",", group).zfill(width) + mark * len(point) + tail
        return example[: match.start()] + text + example[match.end() :]


def _as_text(seconds: float, pattern: str) -> str:
    return (_EPOCH + timedelta(seconds=seconds)).strftime(pattern)
