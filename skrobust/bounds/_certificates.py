"""Bounds on a risk from rows that were used for nothing else."""

import math

from scipy.special import betaincinv, rel_entr

from skrobust._parameters import count, number, positive

_CHANCE = number(0, 1, "neither")


def kl_bound(mean: float, *, m: int, t: float, maximum: float = 1.0) -> float:
    """Return a bound on the expectation of a loss in [0, maximum].

    It is the largest q with m kl(mean || q) <= ln(1 / t), in units of `maximum`, and
    fails with chance at most `t` if `mean` is over `m` independent rows.

    Examples
    --------
    >>> from skrobust.bounds import kl_bound
    >>> round(kl_bound(0.1, m=200, t=0.05), 6)
    0.159743
    """
    positive()("maximum", maximum)
    number(0, maximum, "both")("mean", mean)
    count()("m", m)
    _CHANCE("t", t)
    share, allowed = mean / maximum, -math.log(t) / m
    # Bisection keeps an upper end, which a root finder's tolerance would not.
    low, high = share, 1.0
    for _ in range(60):
        middle = (low + high) / 2
        if _kl(share, middle) <= allowed:
            low = middle
        else:
            high = middle
    return maximum * high


def clopper_pearson_bound(errors: int, *, m: int, t: float) -> float:
    """Return Clopper and Pearson's one-sided bound on an error rate.

    It fails with chance at most `t` if the `errors` are among `m` independent rows.

    Examples
    --------
    >>> from skrobust.bounds import clopper_pearson_bound
    >>> round(clopper_pearson_bound(20, m=200, t=0.05), 6)
    0.141989
    """
    number(0, m, "both")("errors", errors)
    _CHANCE("t", t)
    return 1.0 if errors == m else float(betaincinv(errors + 1, m - errors, 1 - t))


def rows_to_certify(share: float, goal: float, t: float) -> float | None:
    """Return how many rows with a mean `share` would certify `goal`, if any."""
    if not share < goal:
        return None
    return max(-math.log(t) / _kl(share, goal), 1.0)


def _kl(p: float, q: float) -> float:
    return max(float(rel_entr(p, q) + rel_entr(1 - p, 1 - q)), 1e-300)
