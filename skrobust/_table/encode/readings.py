"""The features of one column, from its first reading and from any second one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from skrobust._table.encode.categories import (
    MOST_INDICATORS,
    LabelEncoding,
    places_among,
)
from skrobust._table.encode.cycles import DateEncoding, time_of_day
from skrobust._table.encode.features import Feature
from skrobust._table.encode.tags import TagIndicators
from skrobust._table.encode.targets import Supervision
from skrobust._table.parse.cells import shorten
from skrobust._table.parse.dates import DateFormat
from skrobust._table.parse.durations import DurationFormat
from skrobust._table.parse.labels import LabelFormat, Labels
from skrobust._table.parse.numbers import NumberFormat, first_numbers
from skrobust._table.parse.reader import Format
from skrobust._table.parse.stamps import stamp_seconds

#: A code's key counts steps of this size, and leaves room for its template's index.
CODE_STEP, TEMPLATE_ROOM, LARGEST_STEPS = 1e-4, 32, 2.0**57
BLANK_STEPS = -LARGEST_STEPS


@dataclass(frozen=True)
class NumberEncoding:
    """A cell's numbers as they are, and an indicator for each template but the usual.

    The first number may also be a `code` or a `date`.
    """

    n_numbers: int = 1
    n_templates: int = 1
    code: LabelEncoding | None = None
    stamp: str = ""
    date: DateEncoding | None = None

    @classmethod
    def fit(
        cls,
        name: str,
        found: NumberFormat,
        cells: NDArray,
        weight: NDArray,
        supervision: Callable[[], Supervision],
    ) -> tuple[Self, list[Feature]]:
        n_numbers, n_templates = found.n_numbers, len(found.templates)
        own = cls(n_numbers, n_templates).transform(cells)[0].T
        features = [Feature(name, "number", own[0])]
        for place in range(1, n_numbers):
            features.append(
                Feature(f"{name}: number {place + 1}", "measure", own[place])
            )
        for template, values in zip(found.templates[1:], own[n_numbers:], strict=True):
            label = found.remark or shorten(template)
            features.append(Feature(f"{name}: {label}", "code", values))
        code = date = None
        if found.is_code:
            keys, first, codes = np.unique(
                _code_keys(cells, n_templates), return_index=True, return_inverse=True
            )
            texts = [found.show(row) for row in cells[first].reshape(len(first), -1)]
            labels = Labels(texts, keys, codes)
            if len(keys) > MOST_INDICATORS:
                code, made = LabelEncoding.of_means(name, labels, supervision())
            else:
                code, made = LabelEncoding.fit(name, labels, False, weight, supervision)
            features += made
        if found.stamp:
            seconds = stamp_seconds(cells, found.stamp)
            date = DateEncoding.fit(seconds, weight)
            features += date.features(name, seconds)
        return cls(n_numbers, n_templates, code, found.stamp, date), features

    def code_keys(self, cells: NDArray) -> NDArray:
        return _code_keys(cells, self.n_templates)

    def transform(self, cells: NDArray) -> list[NDArray]:
        """Return blocks of the matrix's columns."""
        own = cells.reshape(len(cells), -1)
        if self.n_templates > 1:
            is_of = own[:, -1:] == np.arange(1, self.n_templates)
            own = np.hstack([own[:, :-1], is_of])
        blocks = [own]
        if self.code:
            blocks += self.code.of_keys(self.code_keys(cells))
        if self.date:
            blocks += _blocks(self.date.features("", stamp_seconds(cells, self.stamp)))
        return blocks


@dataclass(frozen=True)
class WordEncoding:
    """A category or a text: its levels, its rank, its tags and the numbers in it."""

    levels: LabelEncoding | None
    #: The keys of an ordered dtype, in their order.
    order: NDArray | None = None
    tags: TagIndicators | None = None
    numbers: NumberEncoding | None = None

    @classmethod
    def fit(
        cls,
        name: str,
        found: LabelFormat,
        labels: Labels,
        weight: NDArray,
        supervision: Callable[[], Supervision],
    ) -> tuple[Self, list[Feature]]:
        levels = order = tags = numbers = None
        features: list[Feature] = []
        if not found.is_rank_only:
            is_text = found.kind == "text"
            levels, features = LabelEncoding.fit(
                name, labels, is_text, weight, supervision
            )
        if found.order:
            order = np.array(found.order)
            features.append(Feature(f"{name}: rank", "measure", _ranks(order, labels)))
        if found.separator:
            tags, made = TagIndicators.fit(
                name, labels, found.separator, supervision().is_original
            )
            features += made
        if found.numbers and labels.numbers is not None:
            numbers, (first, *rest) = NumberEncoding.fit(
                name, found.numbers, labels.numbers, weight, supervision
            )
            # They are held fixed, as the level would change with them.
            features += [Feature(f"{name}: number", "measure", first.values), *rest]
        return cls(levels, order, tags, numbers), features

    def transform(self, labels: Labels) -> list[NDArray]:
        blocks = self.levels.transform(labels) if self.levels else []
        if self.order is not None:
            blocks.append(_ranks(self.order, labels)[:, None])
        if self.tags:
            blocks.append(self.tags.transform(labels))
        if self.numbers and labels.numbers is not None:
            blocks += self.numbers.transform(labels.numbers)
        return blocks


@dataclass(frozen=True)
class DurationEncoding:
    """A duration in seconds, or a time's place in the day."""

    is_time_of_day: bool

    def features(self, name: str, seconds: NDArray) -> list[Feature]:
        if self.is_time_of_day:
            return time_of_day(name, seconds)
        return [Feature(f"{name}: seconds", "measure", seconds)]


Encoding: TypeAlias = NumberEncoding | WordEncoding | DurationEncoding | DateEncoding


def fit_encoding(
    name: str,
    found: Format,
    cells: Any,
    weight: NDArray,
    supervision: Callable[[], Supervision],
) -> tuple[Encoding, list[Feature]]:
    if isinstance(found, NumberFormat):
        return NumberEncoding.fit(name, found, cells, weight, supervision)
    if isinstance(found, LabelFormat):
        return WordEncoding.fit(name, found, cells, weight, supervision)
    encoding: DurationEncoding | DateEncoding
    if isinstance(found, DurationFormat):
        encoding = DurationEncoding(found.is_time_of_day)
    else:
        assert isinstance(found, DateFormat), f"{found} has no encoding."
        encoding = DateEncoding.fit(cells, weight, supervision().summaries)
    return encoding, encoding.features(name, cells)


def encoded(encoding: Encoding, cells: Any) -> list[NDArray]:
    """Return blocks of the matrix's columns, for rows that were not in training."""
    if isinstance(encoding, NumberEncoding | WordEncoding):
        return encoding.transform(cells)
    return _blocks(encoding.features("", cells))


def levels_in(encoding: Encoding | None) -> LabelEncoding | None:
    if isinstance(encoding, NumberEncoding):
        return encoding.code
    return encoding.levels if isinstance(encoding, WordEncoding) else None


def _blocks(features: list[Feature]) -> list[NDArray]:
    return [feature.values[:, None] for feature in features]


def _code_keys(cells: NDArray, n_templates: int) -> NDArray:
    """Keys by arithmetic, which ONNX's standard operators can follow."""
    numbers = first_numbers(cells).clip(
        BLANK_STEPS * CODE_STEP, LARGEST_STEPS * CODE_STEP
    )
    steps = np.nan_to_num(np.rint(numbers / CODE_STEP), nan=BLANK_STEPS)
    templates = cells[:, -1].astype(np.int64) if n_templates > 1 else 0
    return steps.astype(np.int64) * TEMPLATE_ROOM + templates


def _ranks(order: NDArray, labels: Labels) -> NDArray:
    by_key = order.argsort()
    ranks = np.r_[by_key, np.nan]
    return ranks[places_among(order[by_key], labels.row_keys)]
