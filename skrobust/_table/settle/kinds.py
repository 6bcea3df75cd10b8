"""Which kind of thing each column holds, and which second readings it gets."""

import re
from collections import Counter
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skrobust._table.encode import encoder
from skrobust._table.encode.categories import MOST_INDICATORS
from skrobust._table.parse.cells import Column, quote, split_columns
from skrobust._table.parse.dates import DateFormat
from skrobust._table.parse.labels import (
    IdFormat,
    LabelFormat,
    folded_keys,
    numbers_within,
)
from skrobust._table.parse.numbers import (
    NumberFormat,
    first_numbers,
    is_amount,
    is_unit,
)
from skrobust._table.parse.reader import Format, TableReader
from skrobust._table.parse.spelling import BOOLEANS
from skrobust._table.parse.table import Table
from skrobust._table.parse.templates import BARE, SYMBOL, scan, standard_form
from skrobust._table.settle import ids, levels, mistakes, times
from skrobust._table.settle.amounts import (
    MOST_TEMPLATES,
    scanned,
    settled_numbers,
    survey_numbers,
)
from skrobust._table.settle.ballot import ballot_of, has_digit
from skrobust._table.settle.evidence import Evidence
from skrobust._table.settle.stated import Stated, Wish

# Fewer values beside a word, as in 0, 1, 2 and "3+", are answers to choose from.
_FEWEST_VALUES = 5
# Odd cells count as blank. As levels they would be learnt, if they repeat.
_LEAST_SHARE_READ, _NEARLY_ALL = 0.75, 0.98
# Codes are told apart to four decimals, in an integer of 64 bits.
_LARGEST_CODE = 1e13
_ROWS_PER_DECIMAL = 10
_FIRST_ROWS = 200
_LIMIT = re.compile(r"[<>≤≥~≈]=? ?#|# ?\+")


def fit_reader(
    X: Any,
    stated: Stated = Stated(),  # noqa: B008 (it is a tuple)
    y: NDArray | None = None,
    weight: NDArray | None = None,
) -> tuple[TableReader, Table]:
    """Settle the formats on the rows whose weight is not zero, and read all rows."""
    columns = weighted = split_columns(X)
    if not columns or not len(columns[0]):
        raise ValueError("X is empty. It needs at least one row and one column.")
    if weight is not None and not weight.all():
        weighted = split_columns(X, np.flatnonzero(weight))
        y = None if y is None else y[weight > 0]
    wishes = stated.wishes(weighted)
    if len(columns) == 1 and not wishes[0].kind:
        mistakes.refuse_unsplit(columns[0])
    _refuse_too_many_levels(X, wishes, len(weighted[0]))
    evidence = Evidence(weighted, y)
    formats = [
        _format_of(column, wish, evidence)
        for column, wish in zip(weighted, wishes, strict=True)
    ]
    formats = times.with_centuries(weighted, formats)
    formats = _without_ids(weighted, formats, wishes, evidence)
    names = (c.name if isinstance(c.name, str) else f"x{c.name}" for c in columns)
    reader = TableReader(tuple(map(str, names)), tuple(formats))
    return reader, reader.read_columns(columns, mistakes.refuse_header)


def _refuse_too_many_levels(X: Any, wishes: list[Wish], n_rows: int) -> None:
    """A table's first rows show that, long before all of it has been read."""
    if n_rows * len(wishes) * MOST_INDICATORS <= encoder.MOST_INDICATOR_CELLS:
        return
    formats: list[Format] = []
    first = split_columns(X, np.arange(min(n_rows, _FIRST_ROWS)))
    for column, wish in zip(first, wishes, strict=True):
        is_text = column.typed is None and not wish.kind
        if wish.kind == "category" or (
            is_text and not any(map(has_digit, column.filled))
        ):
            n_levels = len(np.unique(column.once(folded_keys)))
            # Cells that all differ may be an ID's.
            formats += [LabelFormat("category", n_levels)] * (
                2 * n_levels < len(column)
            )
    encoder.check_size(formats, n_rows)


def _format_of(column: Column, wish: Wish, evidence: Evidence) -> Format:
    if wish.kind == "ignored":
        return IdFormat(column.typed_as("f") is not None, is_stated=True)
    if wish.kind in ("category", "text"):
        return _labels(column, wish, evidence)
    if wish.kind == "number":
        return settled_numbers(column)
    if wish.kind:
        return _stated_dates(column, wish.kind)

    if column.typed_as("M") is not None:
        return times.settled_dates(column)
    if column.typed_as("m") is not None:
        return times.settled_durations(column)
    if column.typed is not None or all(t.lower() in BOOLEANS for t in column.filled):
        return _numbers(column, wish, evidence)
    if times.holds_dates(column):
        return times.settled_dates(column)
    if times.holds_durations(column):
        return times.settled_durations(column)
    if holds_amounts(column):
        return _numbers(column, wish, evidence)
    if wish.is_monotonic and holds_numbers(column):
        return settled_numbers(column)
    found = _labels(column, wish, evidence)
    # Cells that hardly repeat are their numbers, however they are wrapped.
    n_rows = sum(column.filled.values())
    is_varied = found.n_levels > max(MOST_INDICATORS, n_rows / 2)
    if not (is_varied and found.kind == "category" and _is_quantity(column, evidence)):
        return found
    survey = column.once(survey_numbers)
    has_one = len(survey.format.templates) == 1
    is_read = survey.share_read >= (_LEAST_SHARE_READ if has_one else _NEARLY_ALL)
    return _numbers(column, wish, evidence) if is_read else found


def _stated_dates(column: Column, kind: str) -> Format:
    if kind != "date" or column.typed_as("M") is not None:
        return times.settled_dates(column, "" if kind == "date" else kind)
    if column.typed_as("m") is not None or times.holds_durations(column):
        return times.settled_durations(column)
    if not times.holds_dates(column):
        numbers = NumberFormat(was_blank=True).read(column)
        if stamp := times.stamp_of(column.name, numbers, is_stated=True):
            return DateFormat(stamp=stamp)
    return times.settled_dates(column)


def _numbers(column: Column, wish: Wish, evidence: Evidence) -> NumberFormat:
    """Return the format, with a second reading where the values are dates or codes."""
    found = settled_numbers(column)
    if not wish.allows_second_reading or found.was_blank:
        return found
    cells = found.read(column)
    if cells.ndim == 1 and (stamp := times.stamp_of(column.name, cells)):
        return replace(found, stamp=stamp)

    cells = cells[evidence.rows]
    numbers, has_templates = first_numbers(cells), len(found.templates) > 1
    values = np.unique(filled := numbers[~np.isnan(numbers)])
    # Decimals are rarely codes, so they must repeat more.
    fewest_rows = 2 if has_templates or not (values % 1).any() else _ROWS_PER_DECIMAL
    if found.is_fixed or not 2 < len(values) <= len(filled) / fewest_rows:
        return found
    if abs(values).max() > _LARGEST_CODE:
        return found
    codes = values.searchsorted(numbers)
    codes = codes + (cells[:, -1] * (len(values) + 1) if has_templates else 0)
    codes = np.where(np.isnan(numbers), np.nan, codes)
    return replace(found, is_code=evidence.zigzags(codes))


def _labels(column: Column, wish: Wish, evidence: Evidence) -> LabelFormat:
    # A dtype says no more than "levels", but a user who names a category means codes.
    is_declared = wish.kind == "category" and not wish.allows_second_reading
    separator = "" if is_declared else column.once(levels.tag_separator)
    is_text = wish.kind == "text" or (
        not wish.kind
        and levels.is_open_ended(column)
        and (bool(separator) or levels.is_wordy(column))
    )
    found = levels.settled_levels(column, "text" if is_text else "category")
    if not is_text and (order := levels.order_of(column, found)):
        return replace(found, order=order, is_rank_only=wish.is_monotonic)
    found = replace(found, separator=separator)
    if wish.allows_second_reading and _is_quantity(column, evidence):
        numbers = column.once(survey_numbers).format
        if is_text:
            numbers = replace(numbers, templates=_forms_of_many(column, numbers))
        # Plain numbers in a categorical dtype are codes, by the user's word.
        if numbers.templates and (not wish.kind or numbers.templates != (BARE,)):
            numbers = replace(numbers, decimal=numbers.decimal or ".")
            return replace(found, numbers=numbers)
    return found


def _forms_of_many(column: Column, found: NumberFormat) -> tuple[str, ...]:
    """A model keeps no one's prose, but may keep a form that many have filled in."""
    cells = set(column.once(ballot_of).by_cell)
    forms = Counter(
        standard_form(scan(text, found.decimal or ".", found.multipliers).template)[0]
        for text in cells
    )
    common = {form for form, n_cells in forms.items() if n_cells >= _FEWEST_VALUES}
    return tuple(
        t for t in found.templates if standard_form(t)[0] in common and BARE in t
    )


def holds_amounts(column: Column) -> bool:
    """Tell whether most cells are a number: bare, with a unit, or with one word."""
    ballot = column.once(ballot_of)
    forms = {}
    for text in ballot.voters:
        own = (standard_form(scanned(text, mark, "k").template)[0] for mark in ".,")
        if text.lower() not in BOOLEANS and (form := next(filter(is_amount, own), "")):
            forms[text] = form
    words = Counter(f for f in forms.values() if f != BARE and not is_unit(f))
    commonest = max(sorted(words), key=words.__getitem__, default="")
    amounts = [text for text, f in forms.items() if f not in words or f == commonest]
    # Beside amounts, ">20" and "~5" are amounts too.
    limits = [t for t in ballot.voters if _LIMIT.fullmatch(scan(t).template)]
    if not amounts or not ballot.elects(amounts + limits):
        return False
    survey = column.once(survey_numbers)
    if survey.format.is_amount:
        return survey.share_read > 1 / 2
    if survey.format.n_numbers > 1 and column.once(levels.tag_separator):
        return False
    repeats = len(column.filled) < ids.UNIQUE_SHARE * sum(column.filled.values())
    least = _NEARLY_ALL if repeats else _LEAST_SHARE_READ
    return len(amounts) >= _FEWEST_VALUES and survey.share_read >= least


def holds_numbers(column: Column) -> bool:
    """Tell whether most rows hold numbers, in templates that recur."""
    texts = column.once(ballot_of).by_row
    # A sample comes first, as a million lines of prose would take long to survey.
    if 2 * sum(map(has_digit, texts)) <= len(texts):
        return False
    templates = Counter(scan(text).template for text in texts)
    if 2 * sum(n for _, n in templates.most_common(MOST_TEMPLATES)) <= len(texts):
        return False
    return column.once(survey_numbers).share_of_numbers > 1 / 2


def _is_quantity(column: Column, evidence: Evidence) -> bool:
    """Tell whether the numbers within the cells mean more than a name's digits do."""
    if ids.is_named_as_id(column.name) or not column.once(holds_numbers):
        return False
    if column.once(levels.tag_separator):
        return False
    found = column.once(survey_numbers).format
    numbers = numbers_within(column, found)[:, : found.n_numbers]
    n_values = max(len(np.unique(each[~np.isnan(each)])) for each in numbers.T)
    if n_values < 3:
        return False
    usual = found.templates[0]
    if len(column.filled) <= MOST_INDICATORS:
        # Each level has an indicator. Only "3 stops" tells of a new one, not "A13".
        return not re.search(r"[a-z_]#", usual) and evidence.predicts(numbers)
    # No ID has a currency or decimals, unless it has points as an address does.
    has_decimals = np.nanmax(numbers % 1) > 0 and "#.#" not in usual
    is_date = found.n_numbers == 1 and times.stamp_of(column.name, numbers[:, 0])
    parts_recur = 4 * n_values < len(column.filled)
    if has_decimals or re.search(SYMBOL, usual) or is_date or parts_recur:
        return True
    if any(map(ids.counts_rows, numbers.T)):
        return False
    return evidence.follows_levels(numbers, column.distinct[1])


def _without_ids(
    columns: list[Column], formats: list[Format], wishes: list[Wish], evidence: Evidence
) -> list[Format]:
    suspects = []
    for position, (column, found) in enumerate(zip(columns, formats, strict=True)):
        if wishes[position].kind or wishes[position].is_monotonic:
            continue
        if isinstance(found, LabelFormat):
            is_suspect = found.kind == "category" and not (
                found.numbers or found.separator
            )
            is_suspect &= found.n_levels >= ids.FEWEST_IDS
        else:
            is_suspect = isinstance(found, NumberFormat) and _may_be_index(
                column, found, evidence
            )
        if is_suspect:
            suspects.append(position)
    others = [column for i, column in enumerate(columns) if i not in suspects]
    copies = cache(lambda: ids.equal_rows(others, len(columns[0])))
    kept = list(formats)
    for position in suspects:
        if ids.names_rows(columns[position], copies):
            kept[position] = IdFormat(formats[position].kind == "number")
    if any(found.kind != "ignored" for found in kept):
        return kept
    if any(found.kind == "number" for found in formats):  # It was passed for a reason.
        return [
            f if f.kind == "number" else k for f, k in zip(formats, kept, strict=True)
        ]
    name = quote(columns[0].name)
    raise ValueError(
        f"X holds only IDs or ignored columns, such as {name}. What differs in every "
        f"row cannot predict a new one. Add other columns, or fit with "
        f"column_kinds={{{name}: 'text'}}."
    )


def _may_be_index(column: Column, found: NumberFormat, evidence: Evidence) -> bool:
    if found.templates != (BARE,) or not ids.is_named_as_id(column.name):
        return False
    numbers = found.read(column)
    filled = numbers[~np.isnan(numbers)]
    values, steps = np.unique(filled), np.diff(filled)
    if (values % 1).any():
        return False
    is_sorted = (steps >= 0).all() or (steps <= 0).all()
    if ids.is_named_as_index(column.name) or is_sorted or ids.counts_rows(values):
        return True
    # A number that was given out elsewhere, as a listing's, may tell when that was.
    return not evidence.predicts(numbers)
