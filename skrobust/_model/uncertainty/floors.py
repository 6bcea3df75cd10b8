"""How often each label is written whatever the row, from the floor under its chance.

Sort the rows by a model's held-out score for a class. Among honest labels the class
dies out towards the low end. If labels are overwritten, it levels off at the rate of
that (Scott, Blanchard and Handy, 2013). A weak model reaches neither, so the result is
a posterior on a grid. That has no second optimum to land in, and shows its own doubt.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logsumexp, ndtri, softmax
from scipy.stats import rankdata

from skrobust._table.statistics import quantiles

# Each point of these grids is as likely as the next, before any label is seen.
# A floor is a part of its class's share of the labels, and a gap under 1 of the rest.
_PARTS = (np.arange(32) / 32) ** 2
_GAPS = np.array([0, 0.03, 0.08, 0.15, 0.25, 0.4, 0.6])
_SLOPES = np.r_[0, np.geomspace(0.25, 30, 10)]
_RATES = (np.arange(1, 101) / 100) ** 2 / 2
_BINS_PER_DEVIATION = 4
# No table follows the curve exactly, and many rows would take that for evidence.
_MOST_ROWS_OF_A_CLASS = 250
# The prior: no mistakes, as many in each class, shuffled labels, or a rate for each.
_CLEAN, _EVEN, _SHUFFLED, _APART = 0.6, 0.25, 0.05, 0.1
_N_DRAWS = 200


@dataclass(frozen=True)
class Floors:
    """Candidates for the floors, one row each, with their log posterior weights.

    The first candidate is that no label is wrong.
    """

    candidates: NDArray
    log_weights: NDArray
    #: Each class's share of the labels.
    shares: NDArray

    @classmethod
    def fit(cls, logs: NDArray, labels: NDArray) -> Self:
        """Take held-out log probabilities, and each label's position among them.

        A model of noisy labels has learnt their floor too, so its own probabilities
        fit as well without one. By rank, honest log odds are taken to be normal.
        """
        n_classes = logs.shape[1]
        shares = class_shares(np.bincount(labels, minlength=n_classes))
        if n_classes < 2:
            return cls(np.zeros((1, 1)), np.zeros(1), shares)
        evidence = np.array(
            [
                _log_evidence(logs[:, k], labels == k, shares[k])
                for k in range(n_classes)
            ]
        )
        even = np.outer(_RATES, np.ones(n_classes)) / max(n_classes - 1, 1)
        tied = np.vstack([np.zeros(n_classes), even, np.outer(_RATES, shares)])
        prior = np.repeat([_EVEN, _SHUFFLED], len(_RATES)) / len(_RATES)
        log_weights = np.log(np.r_[_CLEAN, prior])
        for floors, share, own in zip(tied.T, shares, evidence, strict=True):
            log_weights += np.interp(floors / share, _PARTS, own, right=-np.inf)

        # Apart from the others, a class is as likely to have no floor as to have one.
        joint = evidence + np.log((1 / len(_PARTS) + (_PARTS == 0)) / 2)
        levels = (np.arange(_N_DRAWS) + 0.5) / _N_DRAWS
        drawn = [
            np.searchsorted(own.cumsum(), levels) for own in softmax(joint, axis=1)
        ]
        parts = np.random.default_rng(0).permuted(_PARTS[np.array(drawn)], axis=1)
        each = logsumexp(joint, axis=1).sum() + np.log(_APART / _N_DRAWS)
        return cls(
            np.vstack([tied, parts.T * shares]),
            np.r_[log_weights, np.full(_N_DRAWS, each)],
            shares,
        )

    @property
    def mean(self) -> NDArray:
        return softmax(self.log_weights) @ self.candidates

    @property
    def most_wrong(self) -> float:
        """The share of wrong labels that the posterior puts 95% of its weight under."""
        kept = 1 - self.candidates.sum(axis=1, keepdims=True)
        true_shares = (self.shares - self.candidates) / np.maximum(kept, 1e-9)
        # An overwrite may be right.
        wrong = np.sum(self.candidates * (1 - true_shares.clip(0, 1)), axis=1)
        return float(quantiles(wrong, softmax(self.log_weights), 0.95))


def class_shares(counts: NDArray) -> NDArray:
    return (counts + 1) / (counts + 1).sum()


def _log_evidence(logs: NDArray, has_label: NDArray, share: float) -> NDArray:
    """Return the log likelihood of each of `_PARTS` as the floor of one class.

    The label's chance rises from the floor to a ceiling along a logistic curve, whose
    ceiling and slope are averaged out. Its place follows from the label's share.
    """
    n_rows, ranks = len(logs), rankdata(logs)
    scores = ndtri((ranks - 0.5) / n_rows)
    bins = np.unique(np.floor(_BINS_PER_DEVIATION * scores), return_inverse=True)[1]
    sizes, hits = np.bincount(bins), np.bincount(bins, has_label)
    places, weights = np.bincount(bins, scores) / sizes, sizes / n_rows

    # Where classes lie far apart, the ceiling is sharper than any grid.
    is_top = ranks >= np.quantile(ranks, 1 - share / 2)
    seen = min((1 - has_label[is_top].mean()) / (1 - share), _GAPS[-1])
    gaps = (1 - share) * np.r_[_GAPS, seen][:, None, None]
    floors, slopes = share * _PARTS[:, None, None, None], _SLOPES[:, None]
    true_share = (share - floors) / (1 - floors - gaps)
    # A logistic curve is nearly a normal one, whose mean is known. Then Newton.
    shifts = ndtri(true_share) * np.hypot(slopes, 1.7)
    for _ in range(3):
        curve = expit(slopes * places + shifts)
        excess = (curve @ weights)[..., None] - true_share
        change = ((curve * (1 - curve)) @ weights)[..., None]
        shifts = shifts - np.clip(excess / (change + 1e-12), -2, 2)
    chances = floors + (1 - floors - gaps) * expit(slopes * places + shifts)
    chances = chances.clip(1e-9, 1 - 1e-9)
    likelihood = np.log(chances) @ hits + np.log1p(-chances) @ (sizes - hits)
    power = min(1, _MOST_ROWS_OF_A_CLASS / (n_rows * min(share, 1 - share)))
    return logsumexp(power * likelihood, axis=(1, 2))
