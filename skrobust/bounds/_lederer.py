"""The bounds around Lederer's Theorem 4. Numbers in, numbers out.

In every function, `b_M` is the radius, `depth` the number l of hidden layers, `n` the
number of training rows, `t` the chance of failure, `c_h` the loss's Lipschitz constant,
`s_x` and `s_y` the root mean squares of the input's norm and of the target, and
`s_y_given_x` that of the noise. B stands for b_M^(l + 1). A result too large for a
float is inf.
"""

import math

import numpy as np

from skrobust._checks import count, number, positive

#: The constant that Theorem 4 leaves unnamed, as its proof gives it.
A = 1920


def rademacher_bound(*, b_M: float, depth: int, n: float, s_x: float) -> float:
    """Return 3 B sqrt(l + 1) s_x / sqrt(n), the paper's bound on the complexity."""
    _check(depth=depth, n=n, s_x=s_x)
    return _times_B(b_M, depth, 3 * math.sqrt(depth + 1), s_x, n**-0.5)


def envelope(*, b_M: float, depth: int, s_x: float) -> float:
    """Return 2 B s_x, a bound on the root mean square gap between two networks."""
    _check(depth=depth, s_x=s_x)
    return _times_B(b_M, depth, 2, s_x)


def theorem2_bound(
    *,
    empirical_risk: float,
    c_h: float,
    b_M: float,
    depth: int,
    n: float,
    t: float,
    s_x: float,
    s_y_given_x: float,
) -> float:
    """Return Theorem 2's bound on the risk of any network in the ball.

    It is R_n + 16 c_h `rademacher_bound` + 236 c_h (`envelope` + s) / (sqrt(n) t).
    """
    _check(c_h=c_h, depth=depth, n=n, t=t, s_x=s_x, s_y_given_x=s_y_given_x)
    rate = c_h / math.sqrt(n)
    of_class = _times_B(b_M, depth, rate, s_x, 48 * math.sqrt(depth + 1) + 472 / t)
    return empirical_risk + of_class + 236 * rate * s_y_given_x / t


def theorem4_excess(
    *,
    c_h: float,
    b_M: float,
    depth: int,
    n: float,
    t: float,
    s_x: float,
    s_y_given_x: float,
) -> float:
    """Return Theorem 4's bound on an exact minimiser's risk above the ball's best.

    It is a c_h (B (l + 1) s_x + s) / (sqrt(n) t), with a = 1920.
    """
    _check(c_h=c_h, depth=depth, n=n, t=t, s_x=s_x, s_y_given_x=s_y_given_x)
    rate = A * c_h / (math.sqrt(n) * t)
    return _times_B(b_M, depth, rate, depth + 1, s_x) + rate * s_y_given_x


def theorem4_risk(
    *, c_h: float, b_M: float, depth: int, n: float, s_x: float, s_y_given_x: float
) -> float:
    """Return Theorem 4's second inequality, a bound on an exact minimiser's risk.

    It is 1.1 c_h s + a c_h B (l + 1) s_x sqrt(ln(n) / n), with a = 1920, and holds for
    n >= 2 and t >= 2e-6.
    """
    _check(c_h=c_h, depth=depth, s_x=s_x, s_y_given_x=s_y_given_x)
    number(2)("n", n)
    rate = A * c_h * math.sqrt(math.log(n) / n)
    return 1.1 * c_h * s_y_given_x + _times_B(b_M, depth, rate, depth + 1, s_x)


def sharp_excess(
    *, c_h: float, b_M: float, depth: int, n: float, t: float, s_x: float
) -> float:
    """Return a bound on an exact minimiser's excess risk. It is not in the paper.

    It is 2 c_h B s_x (kappa + sqrt((1 - t) / t)) / sqrt(n), with
    kappa = 1 + sqrt(2 l ln 2). For a trained network, add its training loss.
    """
    _check(c_h=c_h, depth=depth, n=n, t=t, s_x=s_x)
    factor = _kappa(depth) + math.sqrt((1 - t) / t)
    return _times_B(b_M, depth, 2 * c_h / math.sqrt(n), s_x, factor)


def uniform_bound(
    *,
    empirical_risk: float,
    c_h: float,
    b_M: float,
    depth: int,
    n: float,
    t: float,
    s_x: float,
    s_y: float,
) -> float:
    """Return a bound on what `theorem2_bound` bounds. It is not in the paper.

    It is R_n + c_h (2 kappa B s_x + (B s_x + s_y) sqrt(2 ln(1 / t))) / sqrt(n), with
    kappa = 1 + sqrt(2 l ln 2).
    """
    _check(c_h=c_h, depth=depth, n=n, t=t, s_x=s_x, s_y=s_y)
    rate, tail = c_h / math.sqrt(n), math.sqrt(-2 * math.log(t))
    of_class = _times_B(b_M, depth, rate, s_x, 2 * _kappa(depth) + tail)
    return empirical_risk + of_class + rate * s_y * tail


def corrupted_input_scale(
    *, n_features: int, share: float, sigma: float = 1.0, gamma: float = 1.0
) -> float:
    """Return s_x in the paper's Example 1: sqrt(d ((1 - c) sigma² + c exp(2 gamma²))).

    Each of the d = `n_features` cells is normal with deviation `sigma` or, with chance
    c = `share`, log-normal with parameters 0 and `gamma`.

    Examples
    --------
    >>> from skrobust.bounds import corrupted_input_scale
    >>> round(corrupted_input_scale(n_features=10, share=0.1), 3)
    4.048
    """
    count()("n_features", n_features)
    number(0, 1, "both")("share", share)
    _check(sigma=sigma, gamma=gamma)
    with np.errstate(divide="ignore", over="ignore"):
        clean = np.log(1 - share) + 2 * np.log(sigma)
        wild = np.log(share) + 2 * gamma**2
        return float(np.exp((np.log(n_features) + np.logaddexp(clean, wild)) / 2))


def _kappa(depth: int) -> float:
    return 1 + math.sqrt(2 * depth * math.log(2))


def _times_B(b_M: float, depth: int, *factors: float) -> float:
    """Multiply in logarithms, so that only a result that is too large overflows."""
    positive()("b_M", b_M)
    with np.errstate(divide="ignore", over="ignore"):
        return float(np.exp((depth + 1) * math.log(b_M) + np.log(factors).sum()))


def _check(**values: float) -> None:
    rules = {"n": number(1), "t": number(0, 0.5, "neither")}
    for name, value in values.items():
        rules.get(name, number(0))(name, value)
