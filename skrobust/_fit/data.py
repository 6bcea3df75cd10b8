"""The rows of one call to `fit` or `partial_fit`."""

from typing import Any, NamedTuple, Self

import numpy as np

from skrobust._fit.plan import FEWEST_ROWS_TO_SPLIT, Plan
from skrobust._table.feature_map import FeatureMap
from skrobust._table.related.copies import copy_groups, thinned
from skrobust._table.related.sketch import RowSketch
from skrobust._table.related.splits import united
from skrobust._table.sample import Matrix, Sample, identity


class Data(NamedTuple):
    """The rows as given, without wholesale repeats, and as they are trained on."""

    given: Sample
    distinct: Sample
    trained: Sample
    validation: Sample | None = None
    sketch: Any = None

    @classmethod
    def of(cls, plan: Plan, given: Sample, has_validation: bool) -> Self:
        copies = copy_groups(given.X, given.y)
        groups = copies if given.groups is None else united(copies, given.groups)
        # One group cannot be split, and few rows are not.
        given = given._replace(copies=copies, groups=groups if groups.any() else copies)
        if copies.max() + 1 < FEWEST_ROWS_TO_SPLIT:
            given = given._replace(roles=None)
        if given.roles is not None:
            return cls(given, given, given)
        distinct = trained = given if plan.incremental else thinned(given)
        # Stated epochs pass over the rows as they are. So does a single batch, where
        # repeats must equal weights, in the L2 penalty too.
        if plan.max_iter is not None or plan.fits_one_batch(len(given.y)):
            trained = given
        # A split of merged rows could hold out every honest repeat of a row.
        will_split = plan.wants_validation and not (plan.incremental or has_validation)
        if plan.fits_one_batch(len(trained.y)) and not will_split:
            trained = trained.without_repeats()
        return cls(given, distinct, trained)

    def encoded(
        self, feature_map: FeatureMap, cells: Matrix, validation: Sample | None
    ) -> Self:
        """Sketch the rows, and replace them by cells. `cells` are `trained`'s."""
        sketch = RowSketch.of(identity(self.given.X))
        if validation is not None:
            validation = validation._replace(copies=np.arange(len(validation.y)))
            sketch = sketch.joined(RowSketch.of(identity(validation.X)))
        done = {id(self.trained): self.trained._replace(X=cells)}
        for sample in (self.given, self.distinct, validation):
            if sample is not None and id(sample) not in done:
                done[id(sample)] = sample._replace(X=feature_map.encode(sample.X))
        given, distinct, trained = (done[id(sample)] for sample in self[:3])
        return type(self)(given, distinct, trained, done.get(id(validation)), sketch)
