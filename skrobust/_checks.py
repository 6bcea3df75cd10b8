"""Rules for the values of parameters."""

import math
import reprlib
from collections.abc import Callable, Collection, Mapping
from numbers import Integral, Real
from typing import Any

from sklearn.utils import check_scalar

#: Takes a parameter's name and value, and raises if the value is not allowed.
Rule = Callable[[str, Any], None]


_BRIEF = reprlib.Repr()
_BRIEF.maxlist, _BRIEF.maxstring, _BRIEF.maxother = 10, 60, 60
#: A `repr` for messages, which cuts a user's long lists and text short.
brief = _BRIEF.repr


def number(
    low: float,
    high: float = math.inf,
    closed: str = "left",
    kind: type = Real,
    also: Collection[Any] = (),
) -> Rule:
    """Allow a number in an interval, and the values in `also`."""

    def check(name: str, value: Any) -> None:
        if isinstance(value, (str, float, type(None))) and value in also:
            return
        if not isinstance(value, Real) or math.isnan(value):
            choices = "".join(f" or {choice!r}" for choice in also)
            raise ValueError(f"{name} must be a number{choices}, got {value!r}.")
        check_scalar(
            value, name, kind, min_val=low, max_val=high, include_boundaries=closed
        )

    return check


def positive(*also: Any) -> Rule:
    return number(0, closed="neither", also=also)


def count(*also: Any) -> Rule:
    return number(1, kind=Integral, also=also)


def one_of(choices: Collection[str], or_callable: bool = False) -> Rule:
    def check(name: str, value: Any) -> None:
        if isinstance(value, str) and value in choices:
            return
        if not (or_callable and callable(value)) or isinstance(value, type):
            other = " or a callable object" if or_callable else ""
            raise ValueError(
                f"{name} must be one of {list(choices)}{other}, got {value!r}."
            )

    return check


def instance_of(*types: type) -> Rule:
    return lambda name, value: check_scalar(value, name, types)


def check_parameters(estimator: Any, rules: Mapping[str, Rule]) -> None:
    for name, rule in rules.items():
        rule(name, getattr(estimator, name))
