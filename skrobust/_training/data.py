"""The rows of one call to `fit` or `partial_fit`."""

from typing import NamedTuple, Self

from skrobust._data.copies import copy_groups, thinned
from skrobust._data.sample import Sample
from skrobust._training.plan import Plan


class Data(NamedTuple):
    """The rows as given, without wholesale repeats, and as they are trained on."""

    given: Sample
    distinct: Sample
    trained: Sample
    validation: Sample | None = None

    @classmethod
    def of(cls, plan: Plan, given: Sample, has_validation: bool) -> Self:
        if not plan.incremental:
            given = given._replace(groups=copy_groups(given.X, given.y))
        distinct = trained = thinned(given)
        # Stated epochs pass over the rows as they are. So does a single batch, where
        # repeats must equal weights, in the L2 penalty too.
        if plan.max_iter is not None or plan.fits_one_batch(len(given.y)):
            trained = given
        # A split of merged rows could hold out every honest repeat of a row.
        will_split = plan.wants_validation and not (plan.incremental or has_validation)
        if plan.fits_one_batch(len(trained.y)) and not will_split:
            trained = trained.without_repeats()
        return cls(given, distinct, trained)
