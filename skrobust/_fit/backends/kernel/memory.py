"""The members' weights and their optimizer's memory, in the kernel's layout."""

from typing import Any

import numpy as np

from skrobust._fit.backends.kernel.layout import Layout
from skrobust._fit.backends.kernel.update import Member
from skrobust._fit.backends.kernel.vectors import aligned_zeros
from skrobust._fit.stages import Stage
from skrobust._model.perceptron import Perceptron


class Members:
    """Without a stage they only predict."""

    def __init__(
        self, layout: Layout, network: Perceptron, stage: Stage | None = None
    ) -> None:
        self._layout, self._stage = layout, stage
        earlier = {} if stage is None else stage.earlier_memory
        if stage is not None:
            network = network.projected(
                stage.radius and stage.radius * network.joined_radius
            )
        self.age, self._weights = (
            int(earlier.get("steps", 0)),
            layout.packed_weights(network),
        )
        self._average = self._unused = self._weights[:, :0].copy()
        self._moments, order = {}, layout.lookup.order
        for name in stage.moment_names if stage else ():
            self._moments[name] = aligned_zeros(self._weights.shape, layout.dtype)
            if name in earlier:
                self._moments[name] = layout.packed(network.viewing(earlier[name]))
        if stage and stage.plan.ema_decay:
            live = network.viewing(earlier.get("other_weights", network.flattened()))
            self._average, self._weights = self._weights, layout.packed_weights(live)
        self._has_rates = bool(stage and stage.learns_input_rates(network))
        self._rates = np.ones((network.n_members, len(order)))
        if self._has_rates and "input_rates" in earlier:
            self._rates[:] = earlier["input_rates"].reshape(-1, len(order))[:, order]

    def __getitem__(self, index: int) -> Member:
        mean, square, *_ = *self._moments.values(), self._unused, self._unused
        arrays = self._weights, mean, square, self._average, self._rates
        return Member(*(array[index] for array in arrays))

    def network(self) -> Perceptron:
        """Return a copy of the weights, or of their moving average."""
        return self._layout.unpacked(
            self._average if self._average.size else self._weights
        )

    def memory(self) -> dict[str, Any]:
        """Return what a stream goes on from, on either back end."""
        vectors, layout = dict(self._moments), self._layout
        if self._average.size:
            vectors["other_weights"] = self._weights
        memory = {name: layout.unpacked(v).flattened() for name, v in vectors.items()}
        if self._has_rates:
            rates = self._rates[:, np.argsort(layout.lookup.order)]
            memory["input_rates"] = rates.astype(layout.dtype).ravel()
        return {"steps": self.age} | memory
