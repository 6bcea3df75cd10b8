"""The columns of any table, in one form whichever library holds them."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta
from decimal import Decimal
from functools import cache, cached_property
from itertools import compress
from typing import Any, Literal, TypeVar

import narwhals.stable.v1 as nw
import numpy as np
from numpy.typing import NDArray

from skrobust._table.parse.spelling import composed

#: What `column_kinds_` shows. Slices, copies and the export go by it.
Kind = Literal["number", "category", "text", "date", "ignored"]

# What programs write for a blank. It is one in any kind of column.
BLANKS = {"?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT"}
BLANKS |= {"NULL", "null", "None", r"\N"}
# What people and spreadsheets write. Among categories these may be real levels.
MARKER = (
    "[-\u2010-\u2015\u2212?.*_/]*"
    r"|#[a-z/0]+[!?]?|#+|[-+]?nan|n[./]?[ad]\.?|<na>|nat"
    r"|\(?(null|none|nil|blank|empty|missing|unknown|undefined)\)?"
    r"|not (available|applicable)|no data|0000-00-00( 00:00:00)?"
)
_MARKER = re.compile(f"(?![1-9])(?:{MARKER})", re.IGNORECASE)  # Digits fail quickly.
#: Marks of byte order and of direction, which count as padding around a text.
INVISIBLE = "\ufeff\u200b\u200e\u200f"
#: In a column of dates this is a blank, and among durations it needs no unit.
ZERO = {"0", "0.0"}
_REALS = (int, float, np.integer, np.floating, np.bool_)
_QUOTED_CHARACTERS = 40
#: In one cell. More are a vector, whose numbers need columns of their own.
MOST_NUMBERS = 8
_Result = TypeVar("_Result")


class Numeral(str):
    """The text of a cell that was a number, so that its point is a decimal point."""


class ExactNumeral(Numeral):
    """That of a `Decimal`, which may have more digits than a float."""


class OddCell(ValueError):
    """Says why a cell cannot be read, in words that go on from the quoted cell."""


@dataclass(frozen=True)
class Column:
    """One column of a user's table."""

    name: Any
    cells: nw.Series[Any] | NDArray
    #: The texts that were read as blanks for want of better, and why.
    odd: dict[str, str] = field(default_factory=dict, repr=False)
    _results: dict[Any, Any] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.cells)

    def once(self, compute: Callable[..., _Result], *args: Any) -> _Result:
        """Return `compute(self, *args)`, so that settling and reading share work."""
        if (compute, args) not in self._results:
            self._results[compute, args] = compute(self, *args)
        return self._results[compute, args]

    @cached_property
    def dtype(self) -> Any:
        return self.cells.dtype

    @property
    def has_category_dtype(self) -> bool:
        return isinstance(self.dtype, nw.Categorical | nw.Enum)

    @cached_property
    def typed(self) -> NDArray | None:
        """The cells as float64, datetime64 (in UTC) or timedelta64, if they are so."""
        if isinstance(self.cells, np.ndarray):
            if self.dtype.kind in "biuf":
                return self.cells.astype(np.float64, copy=False)
            if self.dtype.kind in "Mm":
                return self.cells
        elif self.dtype.is_float() or self.dtype.is_integer():
            # Arrow's own cast refuses integers that a float must round.
            numbers = self.cells.to_numpy()
            if numbers.dtype.kind in "iuf":
                return numbers.astype(np.float64, copy=False)
        elif isinstance(self.dtype, nw.Datetime | nw.Date | nw.Duration):
            times = self.cells.to_numpy()
            if times.dtype.kind in "Mm":
                return times
        if all(map(is_real_or_none, map(type, self._objects))):
            with explained_overflow(f"Column {quote(self.name)}"):
                return np.array(self._objects, dtype=np.float64)
        return None

    def typed_as(self, kind: str) -> NDArray | None:
        """Return `typed` if its dtype is of that NumPy kind."""
        is_kind = self.typed is not None and self.typed.dtype.kind == kind
        return self.typed if is_kind else None

    @cached_property
    def distinct(self) -> tuple[list[str], NDArray]:
        """The distinct cells as tidy text, "" for a blank, and each row's index."""
        try:
            try:
                cells, cell_of_row = factorize(self._objects)
            except TypeError:  # Lists have no hash.
                cells, cell_of_row = self._objects, np.arange(len(self))
            # A string for each row would outweigh the table.
            del vars(self)["_objects"]
            spelled = list(map(_spell, cells))
            if set(map(type, cells)) == {str} and spelled == cells:
                return cells, cell_of_row  # They are tidy, and so stay distinct.
            texts, text_of_cell = factorize(spelled)
        except TypeError as error:
            raise TypeError(
                f"Column {quote(self.name)} holds {error}. Each cell of the argument "
                "must be a string, a number, a date or a list of tags."
            ) from error
        return texts, text_of_cell[cell_of_row]

    @cached_property
    def filled(self) -> dict[str, int]:
        """How many rows hold each text that does not mark a blank number or date."""
        texts, codes = self.distinct
        counts = zip(texts, np.bincount(codes).tolist(), strict=True)
        return dict(compress(counts, self._is_filled))

    def parse(self, parse_text: Callable[[str], Any], blank: Any = np.nan) -> NDArray:
        """Return each row's floats, calling `parse_text` once a distinct text."""
        texts, codes = self.distinct

        def parse_or_blank(text: str, is_filled: bool) -> Any:
            try:
                return parse_text(text) if is_filled else blank
            except OddCell as error:
                self.odd[text] = str(error)
                return blank

        dtype = np.dtype((np.float64, np.shape(blank)))
        parsed = map(parse_or_blank, texts, self._is_filled)
        return np.fromiter(parsed, dtype, len(texts))[codes]

    def locate(self, text: str) -> str:
        """Return the text in quotes, with the first row that holds it."""
        texts, codes = self.distinct
        row = np.argmax(codes == texts.index(text))
        return f"{quote(text)} in row {row} (counting from 0)"

    def refusal(self, text: str, problem: str, kind: str) -> ValueError:
        """Return an error that shows `text`, `problem`, and a `kind` to state."""
        return ValueError(
            f"Column {quote(self.name)} holds {self.locate(text)}, {problem}, or fit "
            f"with column_kinds={{{quote(self.name)}: {kind!r}}}."
        )

    @cached_property
    def _is_filled(self) -> list[bool]:
        return [not _MARKER.fullmatch(text) for text in self.distinct[0]]

    @cached_property
    def _objects(self) -> list[Any]:
        if not isinstance(self.cells, np.ndarray):
            return self.cells.to_list()
        # `tolist` would turn nanoseconds into plain integers.
        return list(self.cells) if self.dtype.kind in "Mm" else self.cells.tolist()


def split_columns(X: Any, rows: NDArray | None = None) -> list[Column]:
    """Return the columns of a frame, an array or a list of rows, in those `rows`."""
    # Repeated names are left for narwhals to refuse.
    if nw.dependencies.is_pandas_dataframe(X) and X.columns.is_unique:
        X = X if rows is None else X.iloc[rows]
        return [Column(name, _pandas_cells(series)) for name, series in X.items()]
    if nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        frame = frame if rows is None else frame[rows]
        return [Column(series.name, series) for series in frame.iter_columns()]
    # As objects, or NumPy would pad every cell to the length of the longest.
    array = np.asarray(X, dtype=None if isinstance(X, np.ndarray) else object)
    if array.ndim != 2:
        raise ValueError(
            f"X must be a table with rows of equal length, got shape {array.shape}. "
            "Reshape your data to (n_rows, n_columns)."
        )
    array = array if rows is None else array[rows]
    return [Column(position, cells) for position, cells in enumerate(array.T)]


def factorize(cells: Sequence[Any]) -> tuple[list[Any], NDArray]:
    """Return the distinct cells in order of appearance, and each cell's index."""
    distinct = list(dict.fromkeys(cells))
    if len(distinct) == len(cells):
        return distinct, np.arange(len(cells))
    index = dict(zip(distinct, range(len(distinct)), strict=True))
    return distinct, np.fromiter(map(index.__getitem__, cells), np.intp, len(cells))


@contextmanager
def explained_overflow(holder: str) -> Iterator[None]:
    try:
        yield
    except OverflowError as error:
        raise ValueError(
            f"{holder} holds an integer too large for a float, past 1e308. Correct it, "
            "or make it a blank."
        ) from error


def quote(value: Any) -> str:
    return repr(shorten(value) if isinstance(value, str) else value)


def shorten(text: str) -> str:
    cut = len(text) > _QUOTED_CHARACTERS
    return text[:_QUOTED_CHARACTERS] + "..." * cut


def _pandas_cells(series: Any) -> nw.Series[Any] | NDArray:
    """Wrap only the dtypes that need it, as that outlasts the reading of a row."""
    if isinstance(series.dtype, np.dtype) or series.dtype.type is str:
        return series.to_numpy()
    return nw.from_native(series, series_only=True)


@cache
def is_real_or_none(kind: type) -> bool:
    return issubclass(kind, (*_REALS, type(None))) and kind is not np.timedelta64


def _spell(cell: Any) -> str:
    if isinstance(cell, str):
        text = " ".join(cell.split())
        if not text.isascii():
            text = composed(text).strip(f"{INVISIBLE} ")
        return "" if text in BLANKS else text
    if isinstance(cell, bytes):
        return _spell(cell.decode(errors="replace"))
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return _spell(cell.astype(f"{cell.dtype.kind}8[us]").item())
    if isinstance(cell, int | np.integer | np.bool_):
        return Numeral(int(cell))
    if isinstance(cell, Decimal) and cell.is_finite() and abs(cell.adjusted()) < 99:
        return ExactNumeral(f"{cell:f}")
    if isinstance(cell, float | np.floating | Decimal):
        return Numeral(float(cell)) if cell == cell else ""
    if isinstance(cell, complex | np.complexfloating):
        raise ValueError("Complex data not supported.")
    if isinstance(cell, Collection):
        return _spell_list(cell)
    if (text := str(cell)) in BLANKS:
        return ""
    if isinstance(cell, datetime) and not cell.tzinfo and cell.time() == time():
        return str(cell.date())
    if isinstance(cell, timedelta):
        return f"{cell.days} days {timedelta(0, cell.seconds, cell.microseconds)}"
    return text


def _spell_list(cell: Collection[Any]) -> str:
    """Write tags as "pool|lift", which a list becomes in many files too."""
    if isinstance(cell, np.ndarray) and not cell.ndim:
        return _spell(cell[()])
    if isinstance(cell, Mapping):
        raise TypeError("dicts")
    if len(cell) > MOST_NUMBERS and any(
        isinstance(x, float | np.floating) for x in cell
    ):
        raise TypeError("vectors, whose numbers need a column each")
    parts = list(map(_spell, cell))
    return "|".join(sorted(parts) if isinstance(cell, Set) else parts)
