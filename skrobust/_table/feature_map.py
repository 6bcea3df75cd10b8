"""The map from a user's X to a network's inputs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skrobust._table.encode.encoder import TableEncoder
from skrobust._table.parse.table import Table
from skrobust._table.reading import FeatureReader, as_names
from skrobust._table.related.copies import equal_rows, first_copies
from skrobust._table.related.hashing import row_hashes
from skrobust._table.related.sketch import sketch_hashes
from skrobust._table.related.splits import encoding_folds, united
from skrobust._table.sample import Matrix, Sample, identity, slices
from skrobust._table.scaling import InputScaling
from skrobust._table.statistics import ColumnRule, center_and_range

_SEEN_HASHES = 512
# Fewer rows than this share, with their own targets in them, teach a network little.
_FEW_SEEN = 0.02
_VALUES_PER_PIECE = 2**22


@dataclass(frozen=True)
class FeatureMap:
    """X is read, encoded as features, and scaled to inputs.

    A number is one feature, in its own units. A category, a text or a date is several.
    """

    reader: FeatureReader
    scaling: InputScaling
    encoder: TableEncoder | None = None
    #: Tells the rows whose targets the encoder has seen, as a whole, from others.
    fingerprint: int = 0
    #: The smallest hashes of those rows, by which a part of them is known too.
    #: None if the encoder needs no y, or is from 0.2.0.
    seen: NDArray | None = None

    @classmethod
    def fit(
        cls,
        reader: FeatureReader,
        sample: Sample,
        rule: ColumnRule | None,
        clip: float | None,
        indicators: bool,
    ) -> tuple[Self, Matrix]:
        """Also return the features to train on. With no `rule`, numbers are kept."""
        X, weight = sample.X, sample.weight
        if reader.table is None:
            if rule is None:
                return cls(reader, InputScaling.identity(X)), X
            return cls(reader, InputScaling.fit(X, weight, clip, indicators, rule)), X
        encoder, features = _cross_fitted(reader, sample)
        is_scaled = encoder.is_scaled
        if rule is None:  # What is derived from other columns still needs a scale.
            rule, clip = center_and_range, None
            is_scaled &= ~encoder.is_number
        scaling = InputScaling.fit(features, weight, clip, indicators, rule, is_scaled)
        seen = None
        if encoder.uses_target:
            seen = np.unique(sketch_hashes(reader.likeness.of(X)))[:_SEEN_HASHES].copy()
        return cls(reader, scaling, encoder, _fingerprint(sample), seen), features

    def read(self, X: Any) -> Matrix:
        return self.encode(self.reader.read(X))

    def encode(self, rows: Any) -> Matrix:
        """Return the features of what the reader has read, unless it is features."""
        if self.encoder and isinstance(rows, Table):
            return self.encoder.transform(rows)
        return rows

    def pieces(self, X: Any) -> Iterator[Any]:
        return self.in_pieces(self.reader.read(X))

    def in_pieces(self, rows: Any) -> Iterator[Any]:
        """Features take many times a table's memory, so yield a few rows at a time."""
        if self.encoder is None:
            yield rows
            return
        size = max(_VALUES_PER_PIECE // len(self.sources), 1)
        yield from (rows[piece] for piece in slices(len(rows), size))

    def read_in_pieces(self, X: Any) -> Iterator[Matrix]:
        return map(self.encode, self.pieces(X))

    def features_to_train_on(self, sample: Sample) -> Matrix:
        """Rows that come again must not find their own targets in their features."""
        features = self.encode(sample.X)
        if not (self.encoder and self.uses_target and self._has_seen(sample)):
            return features
        encoder, held_out = _cross_fitted(self.reader, sample, self.seen is None)
        places = {
            (source, name): place
            for place, (source, name) in enumerate(
                zip(encoder.sources.tolist(), encoder.names, strict=True)
            )
        }
        for feature in np.flatnonzero(np.array(self.encoder.roles) == "score"):
            key = self.sources[feature], self.encoder.names[feature]
            if key in places:
                features[:, feature] = held_out[:, places[key]]
        return features

    def _has_seen(self, sample: Sample) -> bool:
        if self.seen is None:
            return _fingerprint(sample) == self.fingerprint
        hashes = sketch_hashes(self.reader.likeness.of(sample.X))
        if len(self.seen) == _SEEN_HASHES:
            hashes = hashes[hashes <= self.seen[-1]]
        return np.isin(hashes, self.seen, kind="sort").sum() > _FEW_SEEN * len(hashes)

    @property
    def uses_target(self) -> bool:
        return self.encoder is not None and self.encoder.uses_target

    @property
    def column_keys(self) -> list[Any]:
        """The names of X's columns or, without names, their positions."""
        names = self.reader.names
        return list(range(self.reader.row_shape[0]) if names is None else names)

    @property
    def column_names(self) -> list[str]:
        return as_names(self.column_keys)

    @property
    def sources(self) -> NDArray:
        """The column of X that each feature comes from."""
        if self.encoder:
            return self.encoder.sources
        return np.arange(len(self.scaling.center))

    @property
    def owners(self) -> sparse.csr_array:
        """`sources` as a matrix. Two dates each own half of the time between them."""
        sources = others = self.sources
        if self.encoder and (gaps := self.encoder.gaps):
            others = np.r_[sources[: -len(gaps)], [first for first, _ in gaps]]
        places = np.tile(np.arange(len(sources)), 2), np.r_[sources, others]
        shape = len(sources), self.reader.row_shape[0]
        return sparse.csr_array((np.full(2 * len(sources), 0.5), places), shape)

    @property
    def is_number(self) -> NDArray:
        """Marks the features that are numbers of X."""
        if self.encoder:
            return self.encoder.is_number
        return np.ones(len(self.sources), bool)

    @property
    def is_movable(self) -> NDArray:
        """Marks the numbers that may be a little off, which a code or a date cannot."""
        fixed = self.reader.table.fixed if self.reader.table else []
        return self.is_number & ~np.isin(self.sources, fixed)

    @property
    def feature_names(self) -> list[str]:
        if self.encoder:
            return list(self.encoder.names)
        return self.column_names

    def by_column(self, feature_values: NDArray) -> NDArray:
        """Return each number column's value, and NaN for each other column of X."""
        values = np.full(self.reader.row_shape[0], np.nan)
        values[self.sources[self.is_number]] = feature_values[self.is_number]
        return values

    def perturbation_scale(self, by_column: NDArray | None = None) -> NDArray | None:
        """Return how far each input may be perturbed, or None if all by 1.

        The indicators of blanks are fixed: no small change makes a cell blank.
        """
        moves = self.is_movable * (
            1.0 if by_column is None else by_column[self.sources]
        )
        moves = np.r_[moves, np.zeros(len(self.scaling.indicated))]
        return None if (moves == 1).all() else self.scaling.along_columns(moves)


def _cross_fitted(
    reader: FeatureReader, sample: Sample, keeps_rare_levels: bool = False
) -> tuple[TableEncoder, NDArray]:
    assert reader.table is not None
    groups = sample.groups
    if keeps_rare_levels:  # Equal rows then give each other's targets away.
        sets = united(equal_rows(identity(sample.X)), groups)
        least = np.full(len(sets), groups.max())
        np.minimum.at(least, sets, groups)
        groups = least[sets]
    folds = encoding_folds(groups, sample.roles)
    X, y, weight = sample[:3]
    return TableEncoder.fit(
        reader.table,
        X,
        y,
        weight,
        folds,
        first_copies(sample.copies),
        keeps_rare_levels,
    )


def _fingerprint(sample: Sample) -> int:
    return int(row_hashes(identity(sample.X)).sum())
