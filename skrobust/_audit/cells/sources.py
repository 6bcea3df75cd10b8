"""Tables in which several sources report on each thing, and should agree.

Some sources are more careful than others, so their votes are weighed as Dawid and Skene
(1979) do.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skrobust._audit.cells.reading import Cells

_FEWEST_REPORTS, _LEAST_AGREEMENT, _MOST_COLUMNS = 3, 0.3, 50
_ROUNDS = 20


class Reports(NamedTuple):
    """The positions of the columns that name the thing and the source, and the rest."""

    key: int
    source: int
    reported: list[int]


def find_reports(columns: list[Cells], codes: NDArray) -> Reports | None:
    """Each source names a thing once, and all other columns mostly agree on it.

    Anything that is measured afresh in each row makes it another kind of table.
    """
    others = [j for j, c in enumerate(columns) if not c.is_id and len(c.counts) > 1]
    if not 3 < len(others) <= _MOST_COLUMNS:
        return None
    for key in others:
        sizes = columns[key].counts
        if columns[key].is_quantity or np.median(sizes) < _FEWEST_REPORTS:
            continue
        agreement = {
            j: _agreement(codes[:, key], codes[:, j]) for j in others if j != key
        }
        source = min(agreement, key=agreement.__getitem__)
        reported = [j for j in agreement if j != source]
        # Over years or visits, a thing may really change.
        if columns[source].is_quantity or agreement[source] > 0.01:
            continue
        if all(
            agreement[j] > _LEAST_AGREEMENT + columns[j].chance_of_a_tie
            for j in reported
        ):
            return Reports(key, source, reported)
    return None


def _agreement(keys: NDArray, codes: NDArray) -> float:
    """Return the chance that two rows with one key have the same code."""
    keys, codes = (each[(keys >= 0) & (codes >= 0)] for each in (keys, codes))
    same = np.unique(keys.astype(np.int64) * len(keys) + codes, return_counts=True)[1]
    sizes = np.bincount(keys)
    return int(same @ (same - 1)) / max(int(sizes @ (sizes - 1)), 1)


def weigh_reports(reports: Reports, codes: NDArray) -> tuple[NDArray, NDArray]:
    """Return each reported cell's chance of being wrong, and its likeliest code."""
    keys, sources = codes[:, reports.key], codes[:, reports.source] + 1
    cells = codes[:, reports.reported]
    rows, places = np.nonzero((cells >= 0) & (keys >= 0)[:, None])
    # A question is a thing and a column. An answer is a question and a code.
    asked = keys[rows].astype(np.int64) * cells.shape[1] + places
    base = cells.max() + 1
    answers, given = np.unique(asked * base + cells[rows, places], return_inverse=True)
    questions = np.unique(answers // base, return_inverse=True)[1]
    n_answers = np.bincount(questions)[questions]
    voters = sources[rows]
    accuracy = np.full(voters.max() + 1, 0.8)
    for _ in range(_ROUNDS):
        weights = np.log(accuracy / (1 - accuracy))[voters] + np.log(n_answers[given])
        votes = np.bincount(given, weights)
        leading = np.full(questions.max() + 1, -np.inf)
        np.maximum.at(leading, questions, votes)
        chances = np.exp(votes - leading[questions])
        chances /= np.bincount(questions, chances)[questions]
        accuracy = (np.bincount(voters, chances[given]) + 1) / (np.bincount(voters) + 2)
    best = np.zeros(questions.max() + 1, dtype=np.intp)
    order = np.argsort(chances, kind="stable")
    best[questions[order]] = answers[order] % base
    wrong, likeliest = np.zeros(cells.shape), np.full(cells.shape, -1)
    wrong[rows, places], likeliest[rows, places] = (
        1 - chances[given],
        best[questions[given]],
    )
    return wrong * (likeliest != cells), likeliest
