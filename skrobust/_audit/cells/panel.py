"""One judge for each column: how they learn from a table, and then go through it."""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import gen_batches
from tqdm.auto import tqdm

from skrobust._audit.cells import blame
from skrobust._audit.cells.blame import Verdicts
from skrobust._audit.cells.formulas import find_formulas
from skrobust._audit.cells.judge import SWAP, Judge
from skrobust._audit.cells.levels import LevelJudge
from skrobust._audit.cells.neighbours import Rows, Splits
from skrobust._audit.cells.predictors import Encoder, choose_sources
from skrobust._audit.cells.quantities import QuantityJudge
from skrobust._audit.cells.reading import Cells, Values
from skrobust._audit.cells.sources import find_reports, weigh_reports
from skrobust._audit.cells.spelling import Doubts

# Judges learn from so many rows, count mistakes in so many, and take so many at once.
_SAMPLE_ROWS, _ROWS_FOR_SHARES, _BATCH_ROWS = 10_000, 2500, 10_000
# Blanks that are rarer than this teach a forest nothing, so they get a guess.
_RARE_BLANKS = 0.05
_Item = TypeVar("_Item")


class Panel:
    def __init__(
        self,
        columns: list[Cells],
        doubts: list[Doubts],
        first: NDArray,
        groups: NDArray,
        rng: np.random.Generator,
    ) -> None:
        """`first` has each row's first copy. No row predicts one of its own group."""
        self.columns, self.judges = columns, dict[int, Judge]()
        #: The cells with their spellings mended, and without those known to be wrong.
        self.values = values = Values.of(columns)
        self._encoders: list[Encoder] = []
        self._wants_guess = np.zeros(values.codes.shape, dtype=bool)
        everything = self._rows(np.arange(len(first)))
        for j, (cells, own) in enumerate(zip(columns, doubts, strict=True)):
            codes = np.where(own.odds > 1, own.codes, cells.codes)
            numbers = np.where(codes >= 0, cells.numbers, np.nan)
            is_read = codes >= 0
            if cells.is_quantity and is_read.any():
                own_judge = QuantityJudge(cells, numbers, is_read, first)
                own_judge.distrust_outliers(everything)
                self.judges[j], is_read = own_judge, own_judge.is_trusted
            elif cells.repeats and is_read.any():
                as_values = np.where(is_read, codes, np.nan)
                self.judges[j] = LevelJudge(cells, as_values, is_read, first)
            # A word that is meant, such as "pending" among numbers, counts as a blank.
            is_blank = (cells.codes < 0) & (own.odds <= 1)
            self._wants_guess[:, j] = ~is_blank | (is_blank.mean() < _RARE_BLANKS)
            values.codes[:, j] = np.where(is_read, codes, -1)
            values.numbers[:, j] = np.where(is_read, numbers, np.nan)

        distinct = rng.permutation(np.unique(first))
        chosen = distinct[:_SAMPLE_ROWS]
        for j, cells in enumerate(columns):
            own_values = values.codes[chosen, j], values.numbers[chosen, j]
            self._encoders.append(Encoder.fit(cells, *own_values))
        sample = self._rows(chosen)
        features = [sample.features(j) for j in range(len(columns))]
        is_idle = np.array(
            [c.is_id or j not in self.judges for j, c in enumerate(columns)]
        )
        barred = is_idle | is_idle[:, None]
        sources = choose_sources(columns, values, features, barred, distinct)
        self.formulas = find_formulas(columns, values.numbers, sources, chosen)
        if self.formulas:
            # Or a wrong cell would be vouched for by what was derived from it.
            for formula in self.formulas:
                barred[np.ix_(formula.columns, formula.columns)] = True
            sources = choose_sources(columns, values, features, barred, distinct)
        self.keys = [own.keys for own in sources]

        splits = Splits.of(groups, rng)
        for j, judge in _with_progress(self.judges.items(), "Learning columns"):
            judge.learn(sources[j], sample, values.codes, splits, rng)
        self._fill_in(sample)
        for j, judge in self.judges.items():
            filled = np.flatnonzero(~np.isnan(judge.values[chosen]))
            rows = sample.take(filled[:_ROWS_FOR_SHARES])
            misspelt = np.mean(doubts[j].odds[columns[j].is_filled] > 1)
            judge.fit_shares(judge.evidence(rows).ratios, misspelt)

    def judge_all(self) -> Verdicts:
        verdicts = Verdicts.blank(self.values.codes.shape)
        batches = list(gen_batches(len(verdicts.odds), _BATCH_ROWS))
        for batch in _with_progress(batches, "Judging rows"):
            found = self._judge(self._rows(np.arange(batch.start, batch.stop)))
            for name, part in vars(found).items():
                getattr(verdicts, name)[batch] = part
        if reports := find_reports(self.columns, self.values.codes):
            chances, codes = weigh_reports(reports, self.values.codes)
            for j, wrong, likeliest in zip(
                reports.reported, chances.T, codes.T, strict=True
            ):
                rows = np.flatnonzero((likeliest >= 0) & (j in self.judges))
                if len(rows):
                    verdicts.odds[rows, j] = wrong[rows] / (1.001 - wrong[rows])
                    verdicts.guesses[rows, j] = self.judges[j].values_of(
                        likeliest[rows]
                    )
                    verdicts.kinds[rows, j], verdicts.sources[rows, j] = (
                        SWAP,
                        reports.key,
                    )
        return verdicts

    def _judge(self, rows: Rows) -> Verdicts:
        is_settled = rows.codes < 0
        guesses = self._fill_in(rows)
        verdicts = blame.judge_cells(self.judges, rows, np.ones(guesses.shape, bool))
        verdicts.guesses = np.where(
            np.isnan(verdicts.guesses), guesses, verdicts.guesses
        )
        blame.share_blame(self.judges, rows, verdicts, is_settled)
        numbers = np.column_stack([c.numbers[rows.positions] for c in self.columns])
        for source, formula in enumerate(self.formulas, len(self.columns)):
            blame.blame_in_formula(
                formula, source, self.judges, rows, numbers, verdicts
            )
        return verdicts

    def _fill_in(self, rows: Rows) -> NDArray:
        """Put guesses in place of wrong cells and of rare blanks, and return them."""
        guesses = np.full(rows.codes.shape, np.nan)
        for j, judge in self.judges.items():
            is_wanted = self._wants_guess[rows.positions, j]
            if len(own := np.flatnonzero(is_wanted & (rows.codes[:, j] < 0))):
                guesses[own, j] = judge.guesses(rows.take(own))[0]
        blame.repair(self.judges, rows, ~np.isnan(guesses), guesses)
        return guesses

    def _rows(self, positions: NDArray) -> Rows:
        return Rows(positions, *self.values.take(positions), self._encoders)


def _with_progress(items: Iterable[_Item], title: str) -> Iterable[_Item]:
    return tqdm(items, desc=title, delay=10, leave=False)
