"""What a column's texts alone give away: other spellings, typos and broken patterns."""

import re
from collections import Counter
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.utils import gen_batches

from skrobust._audit.cells.reading import Cells
from skrobust._audit.mistakes import RESPELLED
from skrobust._table.parse.numbers import NumberFormat
from skrobust._table.parse.spelling import folded, main_spellings
from skrobust._table.parse.templates import scan, standard_form

TYPO = "a typo"
UNLIKE = "written unlike the rest of its column"
_UNREAD = {"number": "not a number", "date": "not a date or time"}
_SURE = 50.0

# A typo has at most this share of its level's rows, which are at least so many.
_SHARE_OF_TYPO, _FEWEST_ROWS = 0.1, 3
_MOST_LEVELS, _LONGEST, _CANDIDATES = 1000, 200, 3
_MOST_TYPOS = 0.1
_SHARE_EDITED, _MOST_EDITS = 0.34, 3
# Two texts differ by one keystroke, by several, as codes do (A13, A14), or altogether.
_ONE, _SEVERAL, _AS_CODES, _FAR = range(4)
# How often honest levels are so alike, until so many of a column's own have shown it.
_ALIKE, _ALIKE_LEVELS = np.array([0.02, 0.15, 0.5]), 4

# The share of a level's rows in which one such typo may recur.
_RECURRING = (0.04, 0.01, 0)

# Cells follow a pattern if so many of them, in all but this share, have its shape.
_FEWEST_CELLS, _SHARE_OFF_PATTERN = 20, 0.05
# A unit or a remark beside a number is meant if this share of the cells has it.
_SHARE_OF_TEMPLATE = 0.02


class Doubts(NamedTuple):
    """For each row, the odds that its text is wrong, why, and the code it should have.

    That is -1 where the text does not tell.
    """

    odds: NDArray
    causes: NDArray
    codes: NDArray


def doubt_texts(cells: Cells) -> Doubts:
    n_spellings = len(cells.written)
    counts = np.bincount(cells.spelling[cells.is_filled], minlength=n_spellings)
    odds, causes = np.zeros(n_spellings), np.full(n_spellings, "", dtype=object)
    codes = np.full(n_spellings, -1)
    codes[cells.spelling[cells.is_filled]] = cells.codes[cells.is_filled]
    each = Doubts(odds, causes, codes)
    if cells.is_quantity:
        _doubt_quantities(cells, counts, each)
    elif cells.is_text:
        if cells.repeats:
            _merge_spellings(cells, counts, each)
            _find_typos(cells.texts, counts, each)
        _find_broken_patterns(cells.texts, counts, each)
    return Doubts(*(part[cells.spelling] for part in each))


def _doubt_quantities(cells: Cells, counts: NDArray, doubts: Doubts) -> None:
    """A word that recurs, such as "pending", is meant. Any other is unreadable."""
    is_rare = counts <= max(_SHARE_OF_TEMPLATE * counts.sum(), 1)
    unread = (counts > 0) & (doubts.codes < 0) & is_rare
    doubts.odds[unread], doubts.causes[unread] = _SURE, _UNREAD[cells.kind]
    if not cells.is_text:
        return
    read = np.flatnonzero(doubts.codes >= 0)
    found = cells.format
    if isinstance(found, NumberFormat):
        mark, most = found.decimal or ".", _SHARE_OF_TEMPLATE
        scanned = (scan(cells.texts[s], mark, found.multipliers) for s in read)
        shapes = [standard_form(cell.template)[0] for cell in scanned]
    else:  # A date has no units or remarks to carry.
        shapes, most = [_shape(cells.texts[s]) for s in read], 0.2
    rows: Counter[str] = Counter()
    for shape, count in zip(shapes, counts[read].tolist(), strict=True):
        rows[shape] += count
    if max(rows.values(), default=0) < max(rows.total() / 2, _FEWEST_CELLS):
        return
    usual = rows.most_common(1)[0][0]
    for spelling, shape in zip(read, shapes, strict=True):
        # Zero needs no unit, nor midnight a clock.
        is_short = usual.startswith(shape) and cells.kind == "date"
        is_zero = not cells.values[doubts.codes[spelling]]
        is_meant = counts[spelling] >= _FEWEST_CELLS and not is_rare[spelling]
        if rows[shape] <= most * rows.total() and not (is_short or is_zero or is_meant):
            doubts.odds[spelling], doubts.causes[spelling] = 5, UNLIKE
            if cells.kind == "number" and shape != "#":  # Its digits may mean else.
                doubts.codes[spelling] = -1


def _merge_spellings(cells: Cells, counts: NDArray, doubts: Doubts) -> None:
    """Also move the rows of each rare spelling to the usual one, in `counts`."""
    places = {
        cell: spelling
        for spelling, cell in enumerate(cells.written)
        if isinstance(cell, str) and counts[spelling]
    }
    rows = {cell: int(counts[spelling]) for cell, spelling in places.items()}
    main, usual = main_spellings(rows), dict[str, str]()
    for cell in sorted(rows, key=rows.__getitem__, reverse=True):
        first = usual.setdefault(folded(cells.texts[places[cell]]), cell)
        # "a" beside "A" may be meant, but not "male" beside "Male".
        is_word = sum(map(str.isalpha, cell)) > 2
        if (is_word or main[cell] != cell) and rows[first] > max(rows[cell], 2):
            spelling = places[cell]
            doubts.odds[spelling], doubts.causes[spelling] = _SURE, RESPELLED
            doubts.codes[spelling] = places[first]
            counts[places[first]] += counts[spelling]
            counts[spelling] = 0


def _find_typos(texts: list[str], counts: NDArray, doubts: Doubts) -> None:
    """A rare level beside a common one is a typo, unless honest levels are as alike.

    The established levels show how often they are. That and the rare levels that are
    like no other give the number of false discoveries to expect.
    """
    levels = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    common = levels[counts[levels] >= _FEWEST_ROWS][:_MOST_LEVELS]
    if not len(common) or len(levels) < 2:
        return
    short = np.array([text[:_LONGEST] for text in texts], dtype=object)
    vectors = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 2), use_idf=False)
    grams = vectors.fit_transform(short[levels])
    sizes, nearest = counts[levels], np.full(len(levels), -1)
    kinds = np.full(len(levels), _FAR)
    for batch in gen_batches(len(levels), _MOST_LEVELS):
        likeness = (grams[batch] @ grams[: len(common)].T).toarray()
        # Among equals, the commoner level is the likelier source.
        ranked = np.argsort(-likeness, axis=1, kind="stable")[:, : _CANDIDATES + 1]
        for place, candidates in enumerate(ranked.tolist(), batch.start):
            text, best = short[levels[place]], (True, _FAR, 0, 0)
            for other in candidates:
                if other != place:
                    kind, edits = _difference(text, short[levels[other]])
                    is_peer = sizes[place] > max(_SHARE_OF_TYPO * sizes[other], 1)
                    if kind != _FAR:
                        best = min(best, (is_peer, kind, edits, other))
            kinds[place], nearest[place] = best[1], -1 if best[0] else best[3]

    is_suspect = nearest >= 0
    is_established = ~is_suspect & (sizes >= _FEWEST_ROWS)
    n_alike = np.bincount(kinds[is_established], minlength=_FAR + 1)[:_FAR]
    alike = (n_alike + _ALIKE * _ALIKE_LEVELS) / (is_established.sum() + _ALIKE_LEVELS)
    n_honest = np.sum(
        ~is_suspect & (sizes <= max(_SHARE_OF_TYPO * sizes[0], 1) / 5 + 1)
    )
    for kind, share in enumerate(alike):
        places = np.flatnonzero(is_suspect & (kinds == kind))
        # Among serial numbers, or wherever so many rows are suspect, likeness is usual.
        if share > 0.6 or sizes[places].sum() > _MOST_TYPOS * sizes.sum() + 1:
            continue
        expected = share / (1 - share) * (n_honest + 0.5)
        excess = max(len(places) - expected - np.sqrt(expected), 0.1 * len(places))
        usual = 1 + _RECURRING[kind] * sizes[nearest[places]]
        recurs = np.minimum(usual / sizes[places], 1) ** 4
        found = levels[places]
        doubts.odds[found] = min(excess / expected, _SURE) * recurs
        doubts.causes[found], doubts.codes[found] = TYPO, levels[nearest[places]]


def _difference(text: str, other: str) -> tuple[int, int]:
    """Return in which way two texts differ, and in how many characters."""
    most = max(_SHARE_EDITED * len(other), 1)
    if abs(len(text) - len(other)) > most:
        return _FAR, 0
    edits = [(a, b) for a, b in zip(text, other, strict=False) if a != b]
    is_swap = len(edits) == 2 and edits[0] == edits[1][::-1] and len(other) > 3
    if len(text) == len(other) and (len(edits) <= most or is_swap):
        n_edits = 1 if is_swap else len(edits)
    else:
        matcher = SequenceMatcher(None, text, other, autojunk=False)
        if matcher.quick_ratio() < 1 / 2:
            return _FAR, 0
        changes = (each[1:] for each in matcher.get_opcodes() if each[0] != "equal")
        edits = [(text[a:b], other[c:d]) for a, b, c, d in changes]
        n_edits = sum(max(map(len, edit)) for edit in edits)
    # "No holiday" is no slip of the finger for "holiday".
    fewer, more = sorted((set(text.split()), set(other.split())), key=len)
    if (
        n_edits > most
        or len(set(edits)) > _MOST_EDITS
        or (n_edits > 1 and fewer < more)
    ):
        return _FAR, 0
    changed = "".join(a + b for a, b in edits)
    is_doubled = re.sub(r"(.)\1", r"\1", text) == other
    has_other_digits = any(a[:1].isdigit() and b[:1].isdigit() for a, b in edits)
    if (has_other_digits or changed.isdigit() or changed.isupper()) and not is_doubled:
        return _AS_CODES, n_edits
    return _ONE if n_edits == 1 else _SEVERAL, n_edits


def _find_broken_patterns(texts: list[str], counts: NDArray, doubts: Doubts) -> None:
    """Codes such as "AB-1234" have a shape, and often a length. Words have neither."""
    present = np.flatnonzero((counts > 0) & (doubts.odds < 1))
    if len(present) < _FEWEST_CELLS:
        return
    for keeps_lengths in (False, True):
        shapes = np.array([_shape(texts[s], keeps_lengths) for s in present], object)
        usual, n_usual = Counter(shapes).most_common(1)[0]
        share = 1 - n_usual / len(present)
        if share > _SHARE_OFF_PATTERN or not re.search("[9@]", usual):
            return
        broken = present[(shapes != usual) & (counts[present] < _FEWEST_ROWS)]
        broken = broken[doubts.causes[broken] != UNLIKE]
        doubts.odds[broken] = 2 * _SHARE_OFF_PATTERN / max(share, 0.002)
        doubts.codes[broken[doubts.causes[broken] != TYPO]] = -1
        doubts.causes[broken] = UNLIKE


def _shape(text: str, keeps_lengths: bool = False) -> str:
    run = "" if keeps_lengths else "+"
    return re.sub(rf"\d{run}", "9", re.sub(rf"[^\W\d_]{run}", "a", text[:_LONGEST]))
