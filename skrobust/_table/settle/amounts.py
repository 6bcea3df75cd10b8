"""How a column writes its numbers: the decimal mark, multipliers and templates."""

import re
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skrobust._table.encode.categories import FEWEST_ROWS_TO_KEEP
from skrobust._table.parse.cells import MOST_NUMBERS, Column, Numeral, OddCell
from skrobust._table.parse.numbers import NumberFormat, is_amount, is_unit
from skrobust._table.parse.spelling import BOOLEANS
from skrobust._table.parse.templates import (
    BARE,
    CURRENCY,
    DOUBTFUL_MULTIPLIERS,
    LONGEST_CELL,
    MULTIPLIERS,
    SYMBOL,
    Scanned,
    scan,
    standard_form,
)
from skrobust._table.settle.ballot import ballot_of

MOST_TEMPLATES = 24
# In a column of more rows, a template that only one or two have is likely a slip.
_FEW_ROWS = 20
_SAME_DIGITS = str.maketrans("23456789", "11111111")
_WORD_AFTER_NUMBER = re.compile(r"# ?([^\W\d_]+/?)")
# So many cells do not all have three decimals by chance, if others have none.
_MANY_CELLS = 10
_SHARE_OF_SLIPS = 0.05


class Survey(NamedTuple):
    """A column's format, were it one of numbers, and how well that suits it."""

    format: NumberFormat
    #: Of the filled rows, the shares that are read at all, and that hold a number.
    share_read: float
    share_of_numbers: float
    #: A cell whose mark could change the order of the values, or "".
    ambiguous: str


def survey_numbers(column: Column) -> Survey:
    if (typed := column.typed_as("f")) is not None:
        return Survey(NumberFormat(was_blank=bool(np.isnan(typed).all())), 1, 1, "")
    if not column.filled:
        return Survey(NumberFormat(was_blank=True), 1, 1, "")
    # Cells that differ only in their digits are spelled alike, so one will do.
    examples: dict[tuple[type, str], str] = {}
    rows: Counter[str] = Counter()
    for text, count in column.filled.items():
        shape = type(text), text.translate(_SAME_DIGITS)
        rows[examples.setdefault(shape, text)] += count

    decimal, ambiguous = _settle_decimal(rows)
    multipliers = _settle_multipliers(rows, decimal or ".")
    forms: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    factors, n_bare_zeros = set(), 0
    for text, count in rows.most_common():
        template, numbers, own_factors = scanned(text, decimal or ".", multipliers)
        form, is_negative = standard_form(template)
        forms[form] += count
        spellings.setdefault(form, form if is_negative or form == BARE else template)
        factors |= {f for f, number in zip(own_factors, numbers, strict=True) if number}
        n_bare_zeros += count * (form == BARE and not numbers[0])

    kept = _kept(forms)
    n_read = sum(forms[form] for form in kept)
    n_numbers = sum(forms[form] for form in kept if BARE in form)
    if len(kept) == 2 and kept[0] == BARE and is_amount(other := kept[1]):
        # Zero is the same in any unit, so it is often written without.
        n_bare = forms[BARE] - n_bare_zeros
        is_left_out = is_unit(other) and (n_bare < forms[other] or other.endswith(BARE))
        kept = [other] if is_left_out or not n_bare else kept
    if not n_numbers:
        kept = [BARE]
    found = NumberFormat(decimal, tuple(spellings.get(f, f) for f in kept), multipliers)
    if not decimal and (not found.is_amount or re.match("[$£¥₹]", kept[0])):
        found = replace(found, decimal=".")  # These currencies go with a point.
    if len(kept) == 1 and found.n_numbers == 1:
        found = _with_sizes(column, found, factors)
    return Survey(found, n_read / rows.total(), n_numbers / rows.total(), ambiguous)


def settled_numbers(column: Column) -> NumberFormat:
    """Return the format of a column that is read as numbers first of all."""
    survey = column.once(survey_numbers)
    if survey.ambiguous:
        raise column.refusal(
            survey.ambiguous,
            "which is ambiguous: its mark could part the decimals or the thousands, "
            "and that changes its place among the others. Write all the column's "
            "numbers in one way, without marks between thousands",
            "category",
        )
    return survey.format


def scanned(text: str, mark: str, multipliers: str) -> Scanned:
    """Read a cell as `NumberFormat` will, which also tries the other mark."""
    if text.lower() in BOOLEANS:
        return Scanned(BARE, [BOOLEANS[text.lower()]], [1.0])
    if mark == "." or isinstance(text, Numeral):
        try:
            return Scanned(BARE, [float(text)], [1.0])
        except ValueError:
            pass
    cell = scan(text, mark, multipliers)
    if len(cell.numbers) > 1:
        other = scan(text, "," if mark == "." else ".", multipliers)
        if len(other.numbers) == 1 and is_amount(other.template):
            return other
    return cell


def _kept(forms: Counter[str]) -> list[str]:
    """Return the forms that a model can learn. The first is the column's usual one."""
    is_small = forms.total() < _FEW_ROWS
    kept = [
        form
        for form in sorted(forms, key=lambda form: (-forms[form], form))
        if (
            forms[form] >= FEWEST_ROWS_TO_KEEP
            or form == BARE
            or (is_small and BARE in form)
        )
        and form.count(BARE) <= MOST_NUMBERS
        and len(form) <= LONGEST_CELL
    ][:MOST_TEMPLATES]
    return sorted(kept, key=lambda form: (form != BARE, BARE not in form))


def _settle_decimal(rows: Counter[str]) -> tuple[str, str]:
    """Return the decimal mark, and a cell that leaves it in doubt."""
    votes: Counter[str] = Counter()
    either: Counter[str] = Counter()
    has_whole = False
    for text, count in rows.items():
        point, comma = scan(text, "."), scan(text, ",")
        if isinstance(text, Numeral) or not point.numbers:
            continue
        # The wrong mark cuts a number in two, or is left over in the template.
        costs = [(len(cell.numbers), len(cell.template)) for cell in (point, comma)]
        if costs[0] != costs[1]:
            votes["." if costs[0] < costs[1] else ","] += count
        elif point.numbers != comma.numbers:
            either[text] = count
        else:
            has_whole |= any(point.numbers)
    example = min(either, default="")
    are_slips = has_whole and votes.total() < _SHARE_OF_SLIPS * either.total()
    if votes and not are_slips:
        fewer, more = sorted(",.", key=votes.__getitem__)
        is_mixed = votes[fewer] > max(1, _SHARE_OF_SLIPS * votes[more])
        return more, example * is_mixed
    if not either:
        return "", ""

    # Every mark has three digits after it.
    pointed = [t for t in either if scan(t, ".").numbers < scan(t, ",").numbers]
    if "%" in example:  # Percentages do not run to thousands.
        return "." if pointed else ",", ""
    if not pointed or not has_whole or scan(example).template == BARE:
        return ".", ""
    keeps_zeros = any(re.search(r"\.\d\d0", text) for text in pointed)
    is_sure = keeps_zeros or either.total() >= _MANY_CELLS
    return ",", "" if is_sure and len(pointed) == len(either) else min(pointed)


def _settle_multipliers(rows: Counter[str], mark: str) -> str:
    cells = [scan(text, mark) for text in rows]
    templates = {cell.template for cell in cells}
    words = {word for each in templates for word in _WORD_AFTER_NUMBER.findall(each)}
    is_money = any(re.search(rf"{SYMBOL}|\b{CURRENCY}\b", each) for each in templates)
    bare = [abs(c.numbers[0]) for c in cells if c.template == BARE and c.numbers[0]]
    multiplying = words & MULTIPLIERS.keys()
    # "1.2M" is an amount beside "$5", "45k" or "80000", but not beside "2 km" or "7".
    are_alone = bool(words) and words == multiplying
    are_large = len(words) > 1 or not bare or np.median(bare) >= 1000
    doubtful = () if is_money or (are_alone and are_large) else DOUBTFUL_MULTIPLIERS
    # A pattern that onnxruntime can run sees the end of a word in "m²" and "kč".
    starts = {
        re.split("[^a-z]", word)[0]
        for word in words
        if not word.isalpha() or not word.isascii()
    }
    return " ".join(w for w in MULTIPLIERS if w not in doubtful and w not in starts)


def _with_sizes(
    column: Column, found: NumberFormat, factors: set[float]
) -> NumberFormat:
    """Note what tells a later number on another scale from one on the column's."""
    texts = column.once(ballot_of).by_row
    if len(factors) == 1 and (factor := max(factors)) > 1:
        unit = next(w for w in found.multipliers.split() if MULTIPLIERS[w] == factor)
        found = replace(found, unit=unit)
    has_points = found.decimal == "," and any("." in text for text in texts)
    is_percent = "%" in found.templates[0]
    if not (found.unit or is_percent or (has_points and found.templates == (BARE,))):
        return found
    sizes = np.abs([_number_or_zero(found, text) for text in texts])
    if not len(sizes := sizes[sizes > 0]):
        return found
    if found.unit:
        between = np.sqrt(sizes.max() * sizes.min() * found.factor)
        return replace(found, largest_in_unit=float(max(between, 2 * sizes.max())))
    low, middle = np.quantile(sizes, [0.05, 0.5])
    return replace(found, least_usual=float(min(low, middle / 3)))


def _number_or_zero(found: NumberFormat, text: str) -> float:
    try:
        return found.parse(text)[0]
    except OddCell:
        return 0.0
