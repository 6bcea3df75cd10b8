"""The kinds of member that a default fit blends. No one recipe suits every table."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skrobust._model.perceptron import Perceptron


class Kind(NamedTuple):
    #: How many of the network's ramps make one of its own.
    coarseness: int = 1
    #: An input's rate is this power of its weights' norm, over the mean of all inputs'.
    rate_power: float = 0.5
    #: The strength of a group lasso on the user's columns.
    lasso: float = 0.0
    #: The share of hidden units that a row goes without.
    dropout: float = 0.0
    #: Whether it has a classifier's automatic noise and penalty.
    is_cautious: bool = True
    #: Whether the rates are over the largest input's instead, without a lower limit.
    is_focused: bool = False

    def network_from(self, network: Perceptron) -> Perceptron:
        """Return a new network with this kind's ramps, and its weights on as many."""
        if network.ramps is None or self.coarseness == 1:
            return network
        ramps = network.ramps.merged(self.coarseness)
        parts, (first, *later) = network.ramps.parts_of(ramps), network.weights
        # Any one of a merged ramp's parts has weights that were drawn at random.
        columns = parts.indices[parts.indptr[:-1]]
        gain = np.sqrt(sum(first.shape[1:]) / (first.shape[1] + len(columns)))
        first = first.take(columns, axis=2) * gain.astype(first.dtype)
        return replace(network, weights=(first, *later), ramps=ramps)


SPARSE = Kind(coarseness=4, rate_power=1.0, lasso=0.5, dropout=0.1, is_cautious=False)
#: Fine ramps follow steps, and a network with hardly any is smooth.
REGRESSOR_KINDS = Kind(coarseness=1), Kind(coarseness=64), SPARSE
CLASSIFIER_KINDS = Kind(coarseness=4), Kind(coarseness=2, is_cautious=False), SPARSE
