"""An encoding of free text, which keeps none of the text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.utils.sparsefuncs_fast import inplace_csr_row_normalize_l2

from skrobust._table.encode.targets import Supervision
from skrobust._table.parse.labels import Labels
from skrobust._table.sample import slices

# Pieces of words match other spellings, which matters most in a short text. Whole
# words cost a tenth as much, so they are read much further.
CHARACTERS_FOR_PIECES = 200
CHARACTERS_FOR_WORDS = 20_000
WORD = re.compile(r"\w+")
BUCKETS = 2**15
# This and the penalty did well on the benchmark's raw tables, and are not tuned.
PIECE_LENGTHS = (3, 4)
_PENALTY = 2.0
# These bound the time and the memory of a fit, whatever the size of the table.
_MOST_TEXTS = 50_000
_MOST_CHARACTERS = 20_000_000
_TEXTS_PER_CHUNK = 500
_BLOCK = 4
_LOW_BYTES = np.array([2 ** (8 * n) - 1 for n in range(_BLOCK)], dtype=np.uint32)


@dataclass(frozen=True)
class TextScores:
    """A ridge regression of y's summaries on the tf-idf of hashed words and pieces."""

    idf: NDArray
    coefficients: NDArray

    @classmethod
    def fit(cls, labels: Labels, y: Supervision) -> tuple[Self, NDArray]:
        """Also return each row's scores, from the rows of the other folds."""
        # Learn from as many texts as is affordable: the commonest, then by their key.
        codes = np.argsort(-np.bincount(labels.codes), kind="stable")[:_MOST_TEXTS]
        lengths = [min(len(labels.texts[code]), CHARACTERS_FOR_WORDS) for code in codes]
        studied = codes[np.cumsum(lengths) <= _MOST_CHARACTERS]
        texts = [labels.texts[code] for code in studied]
        chunks = slices(len(texts), _TEXTS_PER_CHUNK)
        present = sparse.vstack([_hash(texts[chunk]) for chunk in chunks], "csr")
        n_texts = np.bincount(present.indices, minlength=BUCKETS)
        # What only a text or two hold tells little of others, and much of their y.
        idf = np.where(
            n_texts > (1 if y.keeps_rare_levels else 2),
            1 + np.log(len(studied) / n_texts.clip(1)),
            0,
        )
        idf = idf.astype(np.float32)
        features = _to_tf_idf(present, idf)

        def regress(without_fold: int | None) -> NDArray:
            counts, sums = y.totals(labels.codes, len(labels.keys), without_fold)
            seen = counts[studied] > 0
            counts, sums = counts[studied][seen], sums[studied][seen]
            if not seen.any():
                return np.zeros((BUCKETS, len(y.names)), dtype=np.float32)
            ridge = Ridge(_PENALTY, fit_intercept=False, solver="lsqr")
            ridge.fit(features[seen], sums / counts[:, None], sample_weight=counts)
            return ridge.coef_.reshape(-1, BUCKETS).T.astype(np.float32, order="C")

        by_fold = np.hstack([regress(fold) for fold in range(y.n_folds)])
        scores = np.empty((len(labels.texts), by_fold.shape[1]), dtype=np.float32)
        scores[studied] = features @ by_fold
        rest = np.delete(np.arange(len(scores)), studied)
        scores[rest] = cls(idf, by_fold).score([labels.texts[code] for code in rest])
        held_out = scores.reshape(len(scores), y.n_folds, -1)[labels.codes, y.folds]
        return cls(idf, regress(None)), held_out

    def transform(self, labels: Labels) -> NDArray:
        labels = labels.used()
        return self.score(labels.texts)[labels.codes]

    def score(self, texts: Sequence[str]) -> NDArray:
        scores = [
            _to_tf_idf(_hash(texts[chunk]), self.idf) @ self.coefficients
            for chunk in slices(len(texts), _TEXTS_PER_CHUNK)
        ]
        return np.concatenate([self.coefficients[:0], *scores])


def _hash(texts: Sequence[str]) -> sparse.csr_array:
    """Count each text's words and pieces by bucket, as `FeatureHasher` would."""
    folded = [text[:CHARACTERS_FOR_WORDS].casefold() for text in texts]
    heads = [text[:CHARACTERS_FOR_PIECES] for text in folded]
    words: list[str] = []
    n_words = []
    for text in folded:
        words += (distinct := set(WORD.findall(text)))
        n_words.append(len(distinct))
    # Heads and words lie in one string, each between two spaces of its own.
    parts, rows = heads + words, np.arange(len(texts))
    widths = np.fromiter(map(len, parts), np.intp, len(parts)) + 2
    limits = widths.cumsum()
    starts, ends = [(limits - widths)[len(texts) :]], [limits[len(texts) :]]
    owners, owner_of_place = [rows.repeat(n_words)], rows.repeat(widths[: len(texts)])
    room = limits[owner_of_place] - np.arange(len(owner_of_place))
    for length in PIECE_LENGTHS:
        (places,) = (room >= length).nonzero()
        starts.append(places)
        ends.append(places + length)
        owners.append(owner_of_place[places])
    hashes = murmur_hashes(
        f" {'  '.join(parts)} ", np.concatenate(starts), np.concatenate(ends)
    )
    entries = np.concatenate(owners, dtype=np.int32) * BUCKETS + _bucket(abs(hashes))
    entries, counts = np.unique(entries, return_counts=True)
    bounds = entries.searchsorted(np.arange(len(texts) + 1) * BUCKETS).astype(np.int32)
    cells = counts.astype(np.float32), _bucket(entries), bounds
    return sparse.csr_array(cells, (len(texts), BUCKETS))


def _bucket(numbers: NDArray) -> NDArray:
    """The remainder by a power of two, without the slow division."""
    return numbers & (BUCKETS - 1)


def _to_tf_idf(counts: sparse.csr_array, idf: NDArray) -> sparse.csr_array:
    """Works in place."""
    counts.data = (1 + np.log(counts.data)) * idf[counts.indices]
    inplace_csr_row_normalize_l2(counts)
    return counts


def murmur_hashes(text: str, starts: NDArray, ends: NDArray) -> NDArray:
    """Return scikit-learn's `murmurhash3_32` of each `text[start:end]`.

    Making those strings, to hash them one by one, takes ten times as long.
    """
    # UTF-8 has no room for half of a surrogate pair, which becomes one "?".
    utf8 = text.encode(errors="replace") + bytes(_BLOCK)
    if not text.isascii():
        (characters,) = (np.frombuffer(utf8, np.int8) >= -64).nonzero()
        starts, ends = characters[starts], characters[ends]
    # The four bytes from each place on, as one number.
    blocks = np.ndarray(len(utf8) - _BLOCK + 1, "<u4", utf8, strides=1).copy()
    lengths = ends - starts
    hashes = np.zeros(len(starts), dtype=np.uint32)
    (unfinished,), n_read = (lengths >= _BLOCK).nonzero(), 0
    scrambled = _scramble(blocks)
    while len(unfinished):
        mixed = hashes[unfinished] ^ scrambled[starts[unfinished] + n_read]
        hashes[unfinished] = _rotate(mixed, 13) * 5 + 0xE6546B64
        n_read += _BLOCK
        unfinished = unfinished[lengths[unfinished] >= n_read + _BLOCK]
    n_left = lengths & (_BLOCK - 1)
    hashes ^= _scramble(blocks[ends - n_left] & _LOW_BYTES[n_left])
    hashes ^= lengths.astype(np.uint32)
    hashes = (hashes ^ hashes >> 16) * 0x85EBCA6B
    hashes = (hashes ^ hashes >> 13) * 0xC2B2AE35
    return (hashes ^ hashes >> 16).view(np.int32)


def _scramble(blocks: NDArray) -> NDArray:
    return _rotate(blocks * 0xCC9E2D51, 15) * 0x1B873593


def _rotate(values: NDArray, bits: int) -> NDArray:
    return values << bits | values >> (32 - bits)
