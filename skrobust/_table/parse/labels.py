"""Columns whose cells are names or words: categories, free text and IDs."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from itertools import repeat
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import murmurhash3_32

from skrobust._table.parse.cells import Column, ExactNumeral, Kind
from skrobust._table.parse.numbers import NumberFormat
from skrobust._table.parse.spelling import as_code, folded, plain

#: Of the low and the high half of a key.
KEY_SEEDS = 1, 2


@dataclass(frozen=True)
class Labels:
    """The distinct texts of a column, a key for each, and each row's index in them.

    A key is a 64-bit hash, so it is the same in every table and every process. The
    spellings of one level share theirs. `numbers` are those in each row's cell.
    """

    texts: list[str]
    keys: NDArray
    codes: NDArray
    numbers: NDArray | None = None

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Labels":
        numbers = None if self.numbers is None else self.numbers[rows]
        return Labels(self.texts, self.keys, self.codes[rows], numbers)

    @property
    def row_keys(self) -> NDArray:
        return self.keys[self.codes]

    def used(self) -> "Labels":
        """Drop the texts of other rows, which a few rows of a table still carry."""
        if len(self.texts) <= len(self):
            return self
        kept, codes = np.unique(self.codes, return_inverse=True)
        return Labels([self.texts[code] for code in kept], self.keys[kept], codes)

    def compact(self) -> "Labels":
        """Return the rows' levels, in their commonest spellings and ordered by key."""
        counts = np.bincount(self.codes, minlength=len(self.keys))
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        keys, first, level = np.unique(
            self.keys[order], return_index=True, return_inverse=True
        )
        level_of_text = np.zeros(len(counts), dtype=np.intp)
        level_of_text[order] = level
        texts = [self.texts[code] for code in order[first].tolist()]
        return Labels(texts, keys, level_of_text[self.codes])


@dataclass(frozen=True)
class LabelFormat:
    """A column of `kind` "category" or "text", which had `n_levels` in training."""

    kind: Kind
    n_levels: int
    #: What made the model's keys: "blake2b" if it was fitted by 0.2.0.
    hash_name: str = "murmur3"
    #: Whether case, width and spaces are disregarded.
    folds_spellings: bool = True
    #: The hashes of the spellings that are levels of their own nonetheless.
    distinct_spellings: tuple[int, ...] = field(default=(), repr=False)
    #: Second readings: the numbers in a cell, its tags, and its place in an order.
    numbers: NumberFormat | None = None
    separator: str = ""
    order: tuple[int, ...] = field(default=(), repr=False)
    #: A monotonic constraint leaves a column nothing but its place in that order.
    is_rank_only: bool = False
    #: The levels that were floats with decimals, which an ONNX file cannot spell.
    fractions: tuple[float, ...] = field(default=(), repr=False)

    def describe(self) -> str:
        noun = "level" if self.kind == "category" else "distinct text"
        phrases = {
            f"{self.n_levels:,} {noun}{'s' * (self.n_levels != 1)}": True,
            "in order": self.order,
            f"also tags between {self.separator!r}": self.separator,
            "also the numbers in them": self.numbers,
        }
        return ", ".join(phrase for phrase, applies in phrases.items() if applies)

    def read(self, column: Column) -> Labels:
        texts, codes = column.distinct
        if not self.folds_spellings:
            rounded = (str(float(t)) if type(t) is ExactNumeral else t for t in texts)
            texts = list(map(as_code, rounded))
            return Labels(texts, level_keys(texts, self.hash_name), codes)
        keys = column.once(folded_keys)
        is_distinct = np.zeros(len(texts), dtype=bool)
        if self.distinct_spellings:
            exact = level_keys(texts)
            is_distinct = np.isin(exact, self.distinct_spellings)
            # Inverted, or "a" beside "A" would get the key that "A" folds to.
            keys = np.where(is_distinct, ~exact, keys)
        if self.kind == "category" and not self.separator:
            pairs = zip(texts, is_distinct.tolist(), strict=True)
            texts = [text if is_own else as_code(text) for text, is_own in pairs]
        labels = Labels(texts, keys, codes)
        if self.numbers is None:
            return labels
        return replace(labels, numbers=numbers_within(column, self.numbers))


@dataclass(frozen=True)
class IdFormat:
    """A column that only names its rows, or that the user has set aside."""

    kind: ClassVar[Kind] = "ignored"
    holds_numbers: bool = False
    is_stated: bool = False

    def describe(self) -> str:
        return "as stated" if self.is_stated else "an ID"

    def read(self, column: Column) -> None:
        return None


def level_keys(texts: Iterable[str], hash_name: str = "murmur3") -> NDArray:
    """Return two seeded MurmurHash3 of each text, which onnxruntime computes too."""
    encoded = [text.encode(errors="replace") for text in texts]
    if hash_name == "blake2b":
        digests = (blake2b(text, digest_size=8).digest() for text in encoded)
        return np.frombuffer(b"".join(digests), "<i8")
    low, high = (
        np.fromiter(map(murmurhash3_32, encoded, repeat(seed)), np.int64, len(encoded))
        for seed in KEY_SEEDS
    )
    return high * 2**32 + low % 2**32


def numbers_within(column: Column, found: NumberFormat) -> NDArray:
    numbers = found.read_text(column)
    column.odd.clear()  # A cell without them is still a level.
    return np.where(np.isinf(numbers), np.nan, numbers)


def folded_keys(column: Column) -> NDArray:
    return level_keys(map(folded, column.distinct[0]))


def tag_pattern(separator: str) -> str:
    """A list that was written to a file has brackets and quotes around its tags."""
    return rf"[^|\{separator}\[\]{{}}'\"]+"


def tags_of(text: str, separator: str) -> set[str]:
    return set(re.findall(tag_pattern(separator), plain(text.replace(" ", ""))))
