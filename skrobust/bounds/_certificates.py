"""Bounds on a risk from rows that were used for nothing else."""

import math

from scipy.optimize import brentq
from scipy.special import betainccinv, rel_entr

from skrobust._checks import count, number, positive

_CHANCE = number(0, 1, "neither")
_TOLERANCE = 1e-14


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
    return maximum * weighted_kl_bound(m * (mean / maximum), mass=m, m=m, t=t)


def weighted_kl_bound(total: float, *, mass: float, m: int, t: float) -> float:
    """Return a bound on E[w loss] / E[w], where weights and losses lie in [0, 1].

    Over `m` independent rows, the weights add up to `mass`, and their products with
    the losses to `total`. With every weight at 1 this is `kl_bound`.
    """
    if not total < mass * (almost_all := 1 - _TOLERANCE):
        return 1.0
    share, fill, allowed = total / mass, mass / m, -math.log(t) / m
    if _evidence(share, almost_all, fill) <= allowed:
        return 1.0
    root = brentq(
        lambda q: _evidence(share, q, fill) - allowed, share, almost_all, xtol=1e-16
    )
    # Past the root finder's error, so that the result stays a bound.
    return root + _TOLERANCE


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
    return 1.0 if errors == m else float(betainccinv(errors + 1, m - errors, t))


def rows_to_beat(rival: float, *, mean: float, t: float, fill: float) -> float:
    """Return the rows that bring `weighted_kl_bound` of a mean loss down to `rival`."""
    return max(-math.log(t) / _evidence(mean, min(rival, 1), fill), 1.0)


def _evidence(share: float, q: float, fill: float) -> float:
    """Return what a row says against a risk of q. `fill` is the mean weight."""
    p = fill * share + (1 - fill) * q
    return max(float(rel_entr(p, q) + rel_entr(1 - p, 1 - q)), 1e-300)
