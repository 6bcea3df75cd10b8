"""An indicator for each tag, where a cell holds several."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from skrobust._table.encode.features import Feature
from skrobust._table.parse.cells import shorten
from skrobust._table.parse.labels import Labels, level_keys, tags_of

MOST_TAGS = 64
_FEWEST_ROWS = 5


@dataclass(frozen=True)
class TagIndicators:
    """The commonest tags, by their `keys`."""

    separator: str
    keys: NDArray

    @classmethod
    def fit(
        cls, name: str, labels: Labels, separator: str, is_original: NDArray
    ) -> tuple[Self, list[Feature]]:
        rows: Counter[str] = Counter()
        totals = np.bincount(labels.codes[is_original], minlength=len(labels.texts))
        for text, total in zip(labels.texts, totals.tolist(), strict=True):
            for tag in tags_of(text, separator):
                rows[tag] += total
        tags = sorted(rows, key=lambda tag: (-rows[tag], tag))[:MOST_TAGS]
        tags = [tag for tag in tags if rows[tag] >= _FEWEST_ROWS]
        fitted = cls(separator, level_keys(tags))
        return fitted, [
            Feature(f"{name}: has {shorten(tag)}", "code", values, labels.codes)
            for tag, values in zip(tags, fitted._of(labels.texts).T, strict=True)
        ]

    def transform(self, labels: Labels) -> NDArray:
        labels = labels.used()
        return self._of(labels.texts)[labels.codes]

    def _of(self, texts: list[str]) -> NDArray:
        tags = [tags_of(text, self.separator) for text in texts]
        distinct = list(set().union(*tags))
        known = {key: place for place, key in enumerate(self.keys.tolist())}
        keys = zip(distinct, level_keys(distinct).tolist(), strict=True)
        places = {tag: known[key] for tag, key in keys if key in known}
        has = np.zeros((len(texts), len(self.keys)), dtype=bool)
        for row, own in zip(has, tags, strict=True):
            row[[places[tag] for tag in own & places.keys()]] = True
        return has
