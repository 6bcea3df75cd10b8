"""Columns whose cells are names or words: categories, free text and IDs."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b
from itertools import repeat
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import murmurhash3_32

from skrobust._table.parse.cells import Column, Kind, factorize
from skrobust._table.parse.numbers import BOOLEANS

DECIMAL = re.compile(r"(-?)0*([0-9]+?)(?:\.0*|(\.[0-9]*[1-9])0*)?")
LONGEST_CODE = 32
#: Of the low and the high half of a key.
KEY_SEEDS = 1, 2


@dataclass(frozen=True)
class Labels:
    """The distinct texts of a column, a key for each, and each row's index in them.

    A key is a 64-bit hash, so it is the same in every table and every process.
    """

    texts: list[str]
    keys: NDArray
    codes: NDArray

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Labels":
        return Labels(self.texts, self.keys, self.codes[rows])

    @property
    def row_keys(self) -> NDArray:
        return self.keys[self.codes]

    def compact(self) -> "Labels":
        """Return the rows with only the texts that they use, in the order of keys."""
        keys, first, codes = np.unique(
            self.row_keys, return_index=True, return_inverse=True
        )
        return Labels([self.texts[code] for code in self.codes[first]], keys, codes)


@dataclass(frozen=True)
class LabelFormat:
    """A column of `kind` "category" or "text", which had `n_levels` in training."""

    kind: Kind
    n_levels: int
    #: What made the model's keys: "blake2b" if it was fitted by 0.2.0.
    hash_name: str = "murmur3"

    def describe(self) -> str:
        noun = "level" if self.kind == "category" else "distinct text"
        return f"{self.n_levels:,} {noun}{'s' * (self.n_levels != 1)}"

    def read(self, column: Column) -> Labels:
        texts, codes = column.once(levels_of)
        return Labels(texts, level_keys(texts, self.hash_name), codes)


@dataclass(frozen=True)
class IdFormat:
    """A column that only names its rows."""

    kind: ClassVar[Kind] = "ignored"

    def describe(self) -> str:
        return "an ID"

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


def levels_of(column: Column) -> tuple[list[str], NDArray]:
    """Return the column's levels, and each row's index in them."""
    texts, codes = column.distinct
    levels, level_of_text = factorize([_level(text) for text in texts])
    return levels, level_of_text[codes]


def _level(text: str) -> str:
    """A file's reader gives "07" as text, 7 or 7.0, depending on the cells near it."""
    if len(text) > LONGEST_CODE:
        return text
    if number := DECIMAL.fullmatch(text):
        return "".join(number.groups(""))
    return str(BOOLEANS.get(text.lower(), text))
