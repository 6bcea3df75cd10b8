"""A correction, in the type and the spelling of the column that it goes into."""

import math
import re
from collections import Counter
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cached_property
from typing import TypeVar

import numpy as np

from skrobust._table.parse.calendar import split_date
from skrobust._table.parse.cells import BLANKS, Column
from skrobust._table.parse.dates import format_like
from skrobust._table.parse.durations import parse_duration
from skrobust._table.parse.spelling import as_code, plain
from skrobust._table.parse.templates import (
    BARE,
    SURE_MULTIPLIERS,
    digits_pattern,
    scan,
    standard_form,
)
from skrobust._table.settle.amounts import survey_numbers
from skrobust._table.settle.kinds import holds_amounts
from skrobust._table.settle.times import holds_dates, settled_dates

# A subclass comes before its base.
_TYPES = (str, bool, int, float, Decimal, datetime, date, time, timedelta)
_TRUTHS = {
    "true": True,
    "yes": True,
    "1": True,
    "false": False,
    "no": False,
    "0": False,
}
_EPOCH = datetime(1970, 1, 1)
# A column is written in one way if this share of its cells is. The rest may be wrong.
_NEARLY_ALL = 0.9
_Value = TypeVar("_Value")


class Misfit(ValueError):
    """Says why a value cannot go into a column, in words that go on from the value."""


class Conformer:
    """Knows how one column writes its cells."""

    def __init__(self, cells: list[object]) -> None:
        self.cells = cells
        types: Counter[type] = Counter()
        for own, count in Counter(type(c) for c in cells if c is not None).items():
            types[next((t for t in _TYPES if issubclass(own, t)), object)] += count
        if types[float]:
            types[float] += types.pop(int, 0)
        self.type = max(types, key=types.__getitem__, default=None)

    def conform(self, value: object, recorded: object, is_typed: bool) -> object:
        """Return the cell that `value` stands for, or raise `Misfit`.

        A text that `is_typed` by hand gets the column's case and spacing.
        """
        if value is None or value == "":
            return "" if self._writes_blanks_as_text else None
        if self.type is None:
            return value
        if self.type is str:
            return self._as_text(value, recorded, is_typed)
        if isinstance(value, str):
            # Also the way back for lists, periods and nanoseconds.
            if value in self._by_text:
                return self._by_text[value]
            value = value.strip()
        if self.type is bool:
            if (truth := _TRUTHS.get(as_code(str(value)).lower())) is None:
                raise Misfit("is neither true nor false")
            return truth
        if self.type in (int, float, Decimal):
            return self._as_number(value)
        if self.type in (datetime, date):
            return self._as_date(value)
        if self.type in (timedelta, time) and not isinstance(value, self.type):
            seconds = None if isinstance(value, float) else parse_duration(str(value))
            if seconds is None or (self.type is time and not 0 <= seconds < 86400):
                raise Misfit('is not a time such as "02:30:00"')
            span = timedelta(seconds=seconds)
            return span if self.type is timedelta else (_EPOCH + span).time()
        if self.type is object and isinstance(value, str):
            raise Misfit("is text, unlike the column's cells")
        return value

    def holds(self, row: int, recorded: object) -> bool:
        """Tell whether a cell is `recorded`, whose type a CSV file may change."""
        cell = self.cells[row]
        if recorded is None or recorded == "":
            return cell is None or (isinstance(cell, str) and cell in {"", *BLANKS})
        if cell is None:
            return False
        if str(cell) == str(recorded):
            return True
        if isinstance(cell, str):
            if isinstance(recorded, str):
                return False
            with suppress(ValueError):
                cell = float(as_code(cell.strip()))
        with suppress(Misfit):
            if isinstance(recorded, str):
                recorded = self.conform(recorded, cell, is_typed=False)
        if isinstance(cell, int | float | Decimal) and isinstance(recorded, float):
            # read_csv may miss the last digits.
            return math.isclose(cell, recorded, rel_tol=1e-12 * (type(cell) is not int))
        return type(cell) is not np.ndarray and cell == recorded

    def has_level(self, text: str) -> bool:
        return _letters(text) in self._by_letters

    def _as_number(self, value: object) -> object:
        if isinstance(value, bool) or not isinstance(
            value, str | int | float | Decimal
        ):
            raise Misfit("is not a number")
        try:
            number = Decimal(str(value))
        except ArithmeticError:
            readings = _readings(str(value), ".,")
            if self.type is int and len(readings) > 1:
                readings = {each for each in readings if each.is_integer()}
            if len(readings) > 1:
                low, high = sorted(readings)
                raise Misfit(f"could be {low:.15g} or {high:.15g}") from None
            number = Decimal(str(readings.pop() if readings else "nan"))
        if number.is_nan():
            raise Misfit("is not a number")
        if self.type is not int:
            return float(number) if self.type is float else number
        if not math.isfinite(number) or number != int(number):
            raise Misfit("is not whole, and the column holds integers")
        if isinstance(value, float) and abs(value) > 2**53:
            raise Misfit("has lost its last digits. Give it as text")
        return int(number)

    def _as_date(self, value: object) -> object:
        if isinstance(value, str):
            if not (written := split_date(value)):
                raise Misfit('is not a date such as "2024-01-31"')
            if len(days := set(written.days.values())) > 1:
                raise Misfit('could be either of two days. Write it like "2024-01-31"')
            value = _EPOCH + timedelta(days.pop(), written.seconds)
            if written.offset is not None:
                value = value.replace(tzinfo=UTC)
        if not isinstance(value, date):
            raise Misfit('is not a date such as "2024-01-31"')
        moment = (
            value if isinstance(value, datetime) else datetime.combine(value, time())
        )
        if self.type is date:
            if moment.time() != time():
                raise Misfit("has a time of day, and the column holds days")
            return moment.date()
        zone = next(c for c in self.cells if isinstance(c, datetime)).tzinfo
        if moment.tzinfo:
            if not zone:
                raise Misfit("has a time zone, and the column has none")
            return moment.astimezone(zone)
        if not zone:
            return moment
        if hasattr(zone, "localize"):  # pytz, which pandas used before version 3.
            first, second = (zone.localize(moment, is_dst=dst) for dst in (False, True))
        else:
            first, second = (moment.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
        if first.utcoffset() != second.utcoffset():
            raise Misfit('falls in a change of the clocks. Add an offset, as "+01:00"')
        return first

    def _as_text(self, value: object, recorded: object, is_typed: bool) -> str:
        if isinstance(value, date):
            if not holds_dates(self._column):
                raise Misfit("is a date, unlike the column's cells. Give it as text")
            return self._spell_date(value)
        if isinstance(value, time | timedelta):
            return str(value)
        if not isinstance(value, str):
            # A spreadsheet, or read_csv, has made 7 of "007".
            if (level := self._by_code.get(as_code(str(value)))) not in (
                None,
                recorded,
            ):
                return str(level)
            if isinstance(value, int | float | Decimal) and type(value) is not bool:
                return self._spell_number(Decimal(str(value)))
            return str(value)

        if is_typed:
            value = value.strip()
            usual = self._by_letters.get(_letters(value), value)
            # A change of case alone is meant, as is a level that many rows have.
            if usual != recorded and self._texts[usual] > 4 * self._texts[value]:
                return usual
        if self._texts[value]:
            return value
        if self._amounts:
            prefix, suffix, mark, _ = self._amounts
            readings = _readings(value, mark) or _readings(value, ".,")
            is_unlike = prefix or suffix or not _readings(value, mark)
            if len(readings) == 1 and is_unlike and not re.search(r"[^\W\d]", value):
                return self._spell_number(Decimal(str(readings.pop())))
        if is_typed and re.fullmatch(r"\d{4}-\d\d-\d\d", value):
            with suppress(ValueError):
                if holds_dates(self._column):
                    return self._spell_date(date.fromisoformat(value))
        return value

    def _spell_number(self, number: Decimal) -> str:
        """Write 1300 as "$1,300.00", "1.300 m²" or "01300", as the column would."""
        bare = f"{number:f}"
        bare = bare.rstrip("0").rstrip(".") if "." in bare else bare
        if not self._amounts or not number.is_finite():
            return bare
        prefix, suffix, mark, examples = self._amounts
        whole, _, decimals = bare.lstrip("-").partition(".")
        wholes = [each.lstrip("+-").partition(mark)[0] for each in examples]
        if places := _usual([len(each.partition(mark)[2]) for each in examples]):
            decimals = decimals.ljust(places, "0")
        if group := _usual([re.sub(r"\d", "", w)[:1] for w in wholes if len(w) > 3]):
            whole = f"{int(whole):,}".replace(",", group)
        elif any(len(each) > 1 and each.startswith("0") for each in wholes):
            whole = whole.zfill(_usual(list(map(len, wholes))) or 0)
        digits = whole + (mark + decimals if decimals else "")
        # Among cells such as "45k", 50 is "50k", but 50000 is not "50000k".
        found = self._column.once(survey_numbers).format
        if found.unit and abs(number) > found.largest_in_unit:
            return self._spell_number(number / Decimal(found.factor))
        return f"{'-' * (number < 0)}{prefix}{digits}{suffix}"

    def _spell_date(self, day: date) -> str:
        example = self._texts.most_common(1)[0][0]
        with suppress(ValueError):  # The order is unsettled, or months have names.
            pattern = format_like(example, settled_dates(self._column).order)
            datetime.strptime(example, pattern)
            if "%H" in pattern or getattr(day, "time", time)() == time():
                return day.strftime(pattern)
        return str(day).removesuffix(" 00:00:00")

    @cached_property
    def _amounts(self) -> tuple[str, str, str, list[str]] | None:
        """What stands before and after the numbers, their mark, and their digits."""
        if not holds_amounts(self._column):
            return None
        mark = self._column.once(survey_numbers).format.decimal or "."
        number = re.compile(f"({digits_pattern(mark)})")
        texts = [text for text in self._column.filled if re.search(r"\d", text)]
        parts = [number.split(text.removeprefix("-"), maxsplit=1) for text in texts]
        if not (affixes := _usual([(p[0], p[-1]) for p in parts])):
            return None
        return *affixes, mark, [p[1] for p in parts if (p[0], p[-1]) == affixes]

    @cached_property
    def _column(self) -> Column:
        return Column("", np.fromiter(self.cells, dtype=object))

    @cached_property
    def _texts(self) -> Counter[str]:
        return Counter(cell for cell in self.cells if isinstance(cell, str))

    @cached_property
    def _writes_blanks_as_text(self) -> bool:
        return "" in self._texts and all(cell is not None for cell in self.cells)

    @cached_property
    def _by_text(self) -> dict[str, object]:
        return {str(cell): cell for cell in self.cells if cell is not None}

    @cached_property
    def _by_code(self) -> dict[str, str]:
        return {as_code(text): text for text, _ in self._texts.most_common()[::-1]}

    @cached_property
    def _by_letters(self) -> dict[str, str]:
        return {_letters(text): text for text, _ in self._texts.most_common()[::-1]}


def _letters(text: str) -> str:
    return plain(" ".join(text.split()))


def _readings(text: str, marks: str) -> set[float]:
    """Return what a bare number may be, under each of these decimal marks."""
    readings = set()
    for mark in marks:
        template, numbers, factors = scan(
            " ".join(text.split()), mark, SURE_MULTIPLIERS
        )
        if standard_form(template) == (BARE, False):
            readings.add(numbers[0] * factors[0])
    return readings


def _usual(values: list[_Value]) -> _Value | None:
    """Return the value that nearly all are, if there is one."""
    for value, count in Counter(values).most_common(1):
        if count >= _NEARLY_ALL * len(values):
            return value
    return None
