"""Cells of text in a graph, tidied and keyed as `LabelFormat` does it.

ONNX cannot edit a string. So each is split into a row of characters, in which ""
stands for none, and joined again.
"""

import re
import sys
from collections.abc import Callable, Mapping
from functools import cache
from itertools import product
from typing import Any
from unicodedata import is_normalized, normalize

import numpy as np
from numpy.typing import DTypeLike

from skrobust._export.graph import STRING, Value, concatenate
from skrobust._table.parse.cells import BLANKS, INVISIBLE
from skrobust._table.parse.labels import KEY_SEEDS
from skrobust._table.parse.spelling import (
    BOOLEANS,
    BYTES,
    DAY,
    DECIMAL,
    LONGEST_CODE,
    MIDNIGHT,
    plain_characters,
)

# Each text is padded to the longest of its chunk.
_TEXTS_PER_CHUNK, _LONGEST_IN_A_CHUNK = 128, 500


def per_distinct(
    texts: Value, function: Callable[[Value], Value], dtype: DTypeLike = float
) -> Value:
    """Return `function(texts)`, computed in chunks and once for each distinct text."""
    distinct, inverse, _ = texts.unique()
    n_texts, size = distinct.size(0), _TEXTS_PER_CHUNK
    # A long text is a chunk of its own, after those of the others and of one blank.
    is_long = ~matches(distinct, f"(?s).{{0,{_LONGEST_IN_A_CHUNK}}}")
    long = distinct.op("Compress", is_long)
    ordered = concatenate([distinct.replace(is_long, "").pad(1, axis=0), long], 0)
    n_chunks = n_texts / size + 1

    def on_chunk(index: Value) -> Value:
        is_alone = index >= n_chunks
        start = (index * size).replace(is_alone, n_texts + 1 + index - n_chunks)
        end = (start + size).at_most(n_texts + 1).replace(is_alone, start + 1)
        return function(ordered.op("Slice", start.expand_dims(0), end.expand_dims(0)))

    results = texts.graph.collect(n_chunks + long.size(0), on_chunk, dtype)
    among_long = is_long.astype(np.int64).op("CumSum", 0) + n_texts
    return results.take(
        inverse.replace(is_long.take(inverse), among_long.take(inverse))
    )


def tidied(cells: Value) -> Value:
    """Return the cells with composed letters and single spaces, or "" if blank."""
    word = f"[^{''.join(_spaces())}{INVISIBLE}]+"
    texts = _with_composed_letters(cells)
    texts = _edited(texts, ~matches(texts, f"({word}( {word})*)?"), _single_spaced)
    return translate(texts, dict.fromkeys(sorted(BLANKS), ""))


def plain(texts: Value, keeps_spaces: bool = True) -> Value:
    """Do what the function of this name does to a text."""
    table = _plain() | ({} if keeps_spaces else {" ": ""})

    def lowered(chunk: Value) -> Value:
        return join(translate(characters(chunk), table))

    is_plain = matches(texts, rf"[{' ' if keeps_spaces else '!'}-@\[-~]*")
    return _with_composed_letters(_edited(texts, ~is_plain, lowered))


def as_codes(texts: Value) -> Value:
    """Do what `as_code` does."""
    is_code = matches(texts, f".{{0,{LONGEST_CODE}}}") & matches(texts, DECIMAL.pattern)
    has_zeros = matches(texts, r"-?0[0-9].*|.*\.([0-9]*0)?")
    texts = _edited(texts, is_code & has_zeros, _plain_decimals)
    aliases = {
        "".join(letters): str(number)
        for word, number in BOOLEANS.items()
        for letters in product(*zip(word, word.upper(), strict=True))
    }
    return translate(texts, aliases)


def as_levels(joined: Value) -> Value:
    """Do the rest of what `folded` does, to texts that are plain and have no spaces."""

    def unwrapped(chunk: Value) -> Value:
        return tokens(chunk, tokenexp="[^']+").pad(1, axis=1).take(1, axis=1)

    texts = _edited(joined, matches(joined, BYTES.pattern), unwrapped)
    texts = texts.replace(matches(texts, DAY.pattern), texts.followed_by(MIDNIGHT))
    return translate(as_codes(texts), {"-0": "0"})


def _with_composed_letters(texts: Value) -> Value:
    accents = "".join(sorted({spelling[-1] for spelling in _compositions()}))
    return _edited(texts, ~matches(texts, f"[^{accents}]*"), _composed)


@cache
def _plain() -> dict[str, str]:
    table = plain_characters()
    changed = {c: table.get(ord(c), c).casefold() for c in all_characters()}
    return {old: new for old, new in changed.items() if old != new}


def _edited(texts: Value, marks: Value, edit: Callable[[Value], Value]) -> Value:
    """Edit the marked texts. That takes dozens of steps, and most batches have none."""

    def edited() -> Value:
        return texts.replace(
            marks, per_distinct(texts.replace(~marks, ""), edit, STRING)
        )

    return texts.graph.choose(marks.astype(np.int64).sum(0) > 0, edited, texts)


def murmur(texts: Value, seed: int = 0) -> Value:
    """Return the signed 32-bit MurmurHash3, as scikit-learn's hashers use it."""
    hashes = texts.op(
        "com.microsoft.MurmurHash3", dtype=np.int32, seed=seed, positive=0
    )
    return hashes.astype(np.int64)


def keys_of(texts: Value) -> Value:
    """Do what `level_keys` does. A model knows its levels only by their keys."""
    low, high = (murmur(texts, seed) for seed in KEY_SEEDS)
    return high * 2**32 + low % 2**32


def tokens(texts: Value, **rule: Any) -> Value:
    """Return a row for each text. The standard operators cannot look inside one."""
    row = texts.op(
        "com.microsoft.Tokenizer", mark=0, mincharnum=1, pad_value="", **rule
    )
    row = row.astype(row.dtype)  # Tells ONNX's checker, which lacks the operator.
    # Where all texts are empty there would be no column, which few operators take.
    return row.pad(1, axis=1)


def characters(texts: Value) -> Value:
    return tokens(texts, separators=[""])


def join(pieces: Value) -> Value:
    """Join each row, by joining neighbours until one column is left."""

    def halve(row: Value) -> Value:
        return row.columns(0, step=2).followed_by(row.columns(1, step=2))

    halvings = (pieces.size(1).astype(float).op("Log") / np.log(2)).astype(np.int64) + 1
    padded = pieces.pad(halvings.like(2).op("Pow", halvings) - pieces.size(1), axis=1)
    return pieces.graph.loop(halvings, halve, padded).take(0, axis=1)


def translate(texts: Value, table: Mapping[str, str]) -> Value:
    places = texts.index_in(list(table))
    return texts.replace(places >= 0, texts.like(list(table.values())).take(places))


def matches(texts: Value, pattern: str) -> Value:
    return texts.op("RegexFullMatch", dtype=bool, pattern=pattern)


@cache
def all_characters() -> str:
    """For tables of Python's own rules, which the runtime's need not equal."""
    codes = np.arange(sys.maxunicode + 1, dtype="<u4")
    return codes.tobytes().decode("utf-32-le", errors="ignore")


@cache
def _compositions() -> dict[str, str]:
    return {
        spelling: normalize("NFC", letter)
        for letter in all_characters()
        if not is_normalized("NFD", letter)
        for spelling in (letter, normalize("NFD", letter))
        if not is_normalized("NFC", spelling)
    }


def _composed(cells: Value) -> Value:
    """Join a letter and its accents, where Unicode has one character for them all.

    That is NFC, but for letters that are partly composed or have further accents.
    """
    table = _compositions()
    accents = "".join(sorted({mark for spelling in table for mark in spelling[1:]}))
    return join(translate(tokens(cells, tokenexp=f"(?s).[{accents}]*"), table))


@cache
def _spaces() -> dict[str, str]:
    return dict.fromkeys(re.findall(r"\s", all_characters()), " ")


def _single_spaced(cells: Value) -> Value:
    row = translate(characters(cells), _spaces())
    is_solid = row.index_in(["", " ", *INVISIBLE]) < 0
    is_inside = _since(is_solid) & _until(is_solid)
    is_repeated = row.equals(" ") & _next(row).equals(" ")
    return join(row.replace(~is_inside | is_repeated, ""))


def _plain_decimals(texts: Value) -> Value:
    """Drop the zeros that do not count, and a point that only zeros follow."""
    row = characters(texts)
    digit, is_point = row.index_in(list("0123456789")), row.equals(".")
    is_leading = digit.equals(0) & ~_since((digit > 0) | is_point)
    is_leading &= _next(row).index_in(list("0123456789")) >= 0
    is_trailing = _since(is_point) & ~_until(digit > 0)
    return join(row.replace(is_leading | is_trailing, ""))


def _since(marks: Value) -> Value:
    """Mark each row from its first mark on."""
    return marks.running_count() > 0


def _until(marks: Value) -> Value:
    """Mark each row up to its last mark."""
    return marks.running_count(reverse=True) > 0


def _next(row: Value) -> Value:
    return row.pad(1, axis=1).columns(1)
