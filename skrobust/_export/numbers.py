"""The numbers within cells of text, found in a graph as `NumberFormat` finds them."""

from itertools import product

import numpy as np

from skrobust._export.graph import Value, concatenate
from skrobust._export.strings import characters, join, matches, plain, tokens, translate
from skrobust._table.parse.cells import MARKER
from skrobust._table.parse.numbers import NumberFormat
from skrobust._table.parse.spelling import BOOLEANS
from skrobust._table.parse.templates import (
    BARE,
    LONGEST_CELL,
    MULTIPLIERS,
    NUMBER_SIGN,
    POWERS,
    digits_pattern,
    multiplier_pattern,
    standard_form,
)


def numbers_in(found: NumberFormat, texts: Value) -> Value:
    """Return the matrix that `found.read_text` does, of texts that are tidy."""
    texts = plain(texts)
    is_blank = matches(texts, MARKER) | ~matches(texts, f".{{0,{LONGEST_CELL}}}")
    words = {word: str(number) for word, number in BOOLEANS.items()}
    texts = translate(texts.replace(is_blank, ""), words)
    cells, is_known = _under(found, texts, found.decimal)

    def with_other_mark() -> Value:
        others, _ = _under(found, texts, "," if found.decimal == "." else ".")
        return cells.replace(~is_known.expand_dims(1), others)

    may_have_other = ~is_known & matches(texts, ".*[.,].*")
    is_needed = may_have_other.astype(np.int64).sum(0) > 0
    return texts.graph.choose(is_needed, with_other_mark, cells)


def _under(found: NumberFormat, texts: Value, mark: str) -> tuple[Value, Value]:
    digits, multiplier = digits_pattern(mark), multiplier_pattern(found.multipliers)
    number = f"{digits}(?: ?(?:{multiplier}))?"
    row = tokens(texts, tokenexp=f"{number}|.")
    is_number = matches(row, number)
    row = translate(row, {" ": "", BARE: NUMBER_SIGN}).replace(is_number, BARE)
    spellings = _spellings(found)
    template = join(row)
    for power in POWERS:
        ends_in_it = matches(texts, f".*m{power}")
        template = template.replace(ends_in_it, template.followed_by(power))
    place = template.index_in(list(spellings))
    indices, signs = np.array([*spellings.values(), (0, 1)]).T
    index, sign = (texts.graph.constant(v).take(place) for v in (indices, signs))

    width = found.n_numbers
    written = tokens(texts, tokenexp=number).pad(width, axis=1).columns(0, width)
    written = written.reshape(-1)
    row = characters(tokens(written, tokenexp=digits).take(0, axis=1))
    marks = dict.fromkeys(",.' ", "") | {mark: "."}
    values = translate(join(translate(row, marks)), {"": "nan"}).astype(float)
    word = tokens(written, tokenexp=f"(?:{multiplier})$").take(0, axis=1)
    factors = values.like([*MULTIPLIERS.values(), 1.0])
    factors = factors.take(word.index_in(list(MULTIPLIERS)))
    is_in_unit = factors.equals(1) & (values.op("Abs") <= found.largest_in_unit)
    is_in_unit |= factors.equals(found.factor)
    values = (values * factors / found.factor).replace(is_in_unit, values)
    values = values.reshape(texts.size(0), width)

    # The 2 of "m2" is no number, and a minus does not make a plus of another.
    counts = index.like([template.count(BARE) for template in found.templates])
    is_absent = counts.take(index).expand_dims(1) <= np.arange(width)
    is_known = (place >= 0) & ~((sign < 0) & (values.take(0, axis=1) < 0))
    values = values.replace(is_absent, np.nan) * sign.astype(float).expand_dims(1)
    if len(found.templates) > 1:
        values = concatenate([values, index.astype(float).expand_dims(1)], 1)
    return values.replace(~is_known.expand_dims(1), found.blank), is_known


def _spellings(found: NumberFormat) -> dict[str, tuple[int, int]]:
    """Return the index and the sign of the ways to write each template.

    A graph cannot compute `standard_form`, so this lists what that would accept.
    """
    spellings = {}
    for form, index in found.index_of.items():
        before, _, after = form.partition(BARE)
        bodies = {form, f"{before}.#{after}", f"{before}#.{after}", f"#{before}{after}"}
        endings = product(bodies, ["", "s"], ["", "."])
        for body in ("".join(parts) for parts in endings):
            inner = [body.replace(BARE, own) for own in ("(#)", "#-", "-#")]
            for spelling in (body, f"-{body}", f"+{body}", f"({body})", *inner):
                own_form, is_negative = standard_form(spelling)
                if own_form == form:
                    spellings[spelling] = index, -1 if is_negative else 1
    for spelling, reading in list(spellings.items()):
        for digit, power in POWERS.items():  # "50 m2" is 50 m², but "RM2" is 2.
            if spelling.endswith(f"m{power}"):
                spellings[spelling[:-1] + BARE + digit] = reading
            elif spelling.endswith("m#") and spelling.count(BARE) == 1:
                spellings[spelling + digit] = reading
    return dict(sorted(spellings.items()))
