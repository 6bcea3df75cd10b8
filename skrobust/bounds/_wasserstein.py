"""The terms around Kwon et al.'s Theorem 4. Numbers in, numbers out."""

import numpy as np
from numpy.typing import NDArray

from skrobust._checks import number


def surrogate_risk(
    *, empirical_risk: float, gradient_norm: float, radius: float
) -> float:
    """Return R_n + radius G: Theorem 4's approximation of the worst risk, not a bound.

    `gradient_norm` is G, the power mean of the input gradients' dual norms whose
    exponent is conjugate to the Wasserstein order.
    """
    number(0)("radius", radius)
    return empirical_risk + radius * gradient_norm


def worst_case_upper(
    *,
    empirical_risk: float,
    lipschitz: float,
    radius: float,
    misfit: float | None = None,
) -> float:
    """Return a bound on the worst risk within a Wasserstein radius of a sample.

    It is the paper's Proposition 1, R_n + L radius, for a loss with Lipschitz constant
    L in the input.

    For the log loss on one label a row, an L-Lipschitz margin and an order of 2 or
    more, pass `misfit`: the root mean square of one minus the true class's probability.
    The result is then at most R_n + L radius misfit + (L radius)² / 8, which is not in
    the paper.
    """
    number(0)("radius", radius)
    reach = lipschitz * radius if radius else 0.0
    if misfit is None:
        return empirical_risk + reach
    return empirical_risk + reach * min(1, misfit + reach / 8)


def worst_case_accuracy(
    radii: NDArray, weight: NDArray, *, radius: float, order: float
) -> float:
    """Return a lower bound on the accuracy within a Wasserstein radius of a sample.

    `radii` holds each row's certified radius, and zero for a row that is wrong. The
    budget goes to the cheapest rows first, and to a part of the last one.
    """
    if order == np.inf or not radius:
        return float(np.average(radii > radius, weights=weight))
    cheapest_first = np.argsort(radii)
    weight, budget = weight[cheapest_first], weight.sum()
    with np.errstate(over="ignore"):
        costs = (radii[cheapest_first] / radius) ** order
        spent = np.r_[0, (weight * costs).cumsum()]
    turned = int(np.searchsorted(spent, budget, side="right")) - 1
    if turned == len(costs):
        return 0.0
    lost = weight[:turned].sum() + (budget - spent[turned]) / costs[turned]
    return max(float(1 - lost / budget), 0.0)
