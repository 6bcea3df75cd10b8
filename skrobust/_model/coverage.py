"""What the training rows covered, so that a report can tell when its own differ."""

from dataclasses import dataclass, field
from typing import Any, Self

from skrobust._data.features import FeatureMap
from skrobust._data.sample import Sample


@dataclass(frozen=True)
class Coverage:
    #: None if training had no weights.
    largest_weight: float | None = None
    columns: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, features: FeatureMap, sample: Sample, earlier: Self | None) -> Self:
        """`sample` holds cells. `earlier` covers the calls that this one continues."""
        weights = [earlier and earlier.largest_weight]
        weights.append(None if sample.weight is None else float(sample.weight.max()))
        return cls(max(filter(None, weights), default=None))
