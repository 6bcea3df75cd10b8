"""An encoding of free text, which keeps none of the text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction import FeatureHasher
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from skrobust._data.columns.labels import Labels
from skrobust._data.columns.targets import Supervision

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
_TEXTS_PER_CHUNK = 1000


@dataclass(frozen=True)
class TextScores:
    """A ridge regression of y's summaries on the tf-idf of hashed words and pieces."""

    idf: NDArray
    coefficients: NDArray

    @classmethod
    def fit(cls, labels: Labels, y: Supervision) -> tuple[Self, NDArray]:
        """Also return each row's scores, from the rows of the other folds."""
        studied = _affordable(labels)
        present = _hash([labels.texts[code] for code in studied])
        n_texts = np.bincount(present.indices, minlength=BUCKETS)
        # What only one text holds can tell nothing about another.
        idf = np.where(n_texts > 1, 1 + np.log(len(studied) / n_texts.clip(1)), 0)
        idf = idf.astype(np.float32)
        features = _tf_idf(present, idf)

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
        rest = np.setdiff1d(np.arange(len(scores)), studied)
        scores[rest] = cls(idf, by_fold).score([labels.texts[code] for code in rest])
        held_out = scores.reshape(len(scores), y.n_folds, -1)[labels.codes, y.folds]
        return cls(idf, regress(None)), held_out

    def transform(self, labels: Labels) -> NDArray:
        labels = labels.compact()
        return self.score(labels.texts)[labels.codes]

    def score(self, texts: Sequence[str]) -> NDArray:
        scores = np.empty((len(texts), self.coefficients.shape[1]), dtype=np.float32)
        for start in range(0, len(texts), _TEXTS_PER_CHUNK):
            chunk = slice(start, start + _TEXTS_PER_CHUNK)
            scores[chunk] = _tf_idf(_hash(texts[chunk]), self.idf) @ self.coefficients
        return scores


def _affordable(labels: Labels) -> NDArray:
    """Return the codes of the texts to learn from: the commonest, then by their key."""
    codes = np.argsort(-np.bincount(labels.codes), kind="stable")[:_MOST_TEXTS]
    lengths = [min(len(labels.texts[code]), CHARACTERS_FOR_WORDS) for code in codes]
    return codes[np.cumsum(lengths) <= _MOST_CHARACTERS]


def _tokens(text: str) -> Iterator[str]:
    text = text[:CHARACTERS_FOR_WORDS].casefold()
    yield from (f" {word} " for word in set(WORD.findall(text)))
    start = f" {text[:CHARACTERS_FOR_PIECES]} "
    for length in PIECE_LENGTHS:
        yield from (start[i : i + length] for i in range(len(start) - length + 1))


def _hash(texts: Sequence[str]) -> sparse.csr_array:
    hasher = FeatureHasher(
        BUCKETS, input_type="string", alternate_sign=False, dtype=np.float32
    )
    # The hasher encodes in UTF-8, which has no room for half of a surrogate pair.
    whole = (text.encode(errors="replace").decode() for text in texts)
    return sparse.csr_array(hasher.transform(map(_tokens, whole)))


def _tf_idf(counts: sparse.csr_array, idf: NDArray) -> sparse.csr_array:
    values = (1 + np.log(counts.data)) * idf[counts.indices]
    weighted = sparse.csr_array((values, counts.indices, counts.indptr), counts.shape)
    return normalize(weighted, copy=False)
