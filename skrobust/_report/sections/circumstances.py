"""What the report is about, and what its bounds assume."""

from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from itertools import compress
from typing import NamedTuple

import numpy as np
from sklearn.frozen import FrozenEstimator

from skrobust._estimators.fingerprint import fingerprint
from skrobust._estimators.predictor import Threshold, predictor_of
from skrobust._render.text import as_name
from skrobust._report import say
from skrobust._report.rows.holdout import Holdout
from skrobust._report.subject import Subject
from skrobust._version import __version__

_COLUMNS_IN_A_NOTE = 5
_LIBRARIES = "scikit-learn", "skorch", "torch", "numpy"


class Circumstances(NamedTuple):
    name: str
    #: Where norms and radii are measured, and the categories, texts and dates.
    space: str
    fixed_columns: list[str]
    partly_fixed: list[str]
    is_calibrated: bool
    calibrator_was_prefit: bool
    certifies: bool
    #: What the bounds take to be independent.
    draws: str
    context: dict[str, str | int]
    fingerprint: str

    def describe(self) -> say.Pieces:
        title, fixed = f"Bound report for {self.name}", self.fixed_columns
        yield say.Content(title=title, fixed_columns=fixed, context=self.context)
        yield say.Content(fingerprint=self.fingerprint)
        if self.calibrator_was_prefit:
            yield say.worry(
                "The rows that fitted the calibrator cannot be recognised. If any are "
                "among these, the bounds do not hold and the calibration is flattered."
            )
        if self.certifies:
            yield say.worry(
                f"The bounds assume that future {self.draws} are drawn like these, "
                "independently (later dates seldom are), and that these did not help "
                "to choose a model or threshold."
            )
        if self.is_calibrated:
            return
        yield say.note(f"Norms are measured in {self.space}.")
        if fixed:
            yield say.robustness(
                "Only numbers move. Categories, codes, text and dates stay fixed: "
                f"{_listed(fixed)}."
            )
        if self.partly_fixed:
            yield say.robustness(
                f"In {_listed(self.partly_fixed)}, a cell's first number moves and the "
                "rest of it stays fixed."
            )


def _listed(columns: list[str]) -> str:
    shown = ", ".join(map(as_name, columns[:_COLUMNS_IN_A_NOTE]))
    n_more = len(columns[_COLUMNS_IN_A_NOTE:])
    return f"{shown} and {n_more:,} more" if n_more else shown


def note_circumstances(
    subject: Subject, holdout: Holdout, threshold: Threshold | None
) -> Circumstances:
    unwrapped, model = subject.unwrapped, subject.model
    name, was_prefit = type(unwrapped.estimator).__name__, False
    if calibrator := unwrapped.calibrator:
        name += ", calibrated"
        is_frozen = isinstance(calibrator.estimator, FrozenEstimator)
        # scikit-learn 1.6 and 1.7 still take cv="prefit" for the same purpose.
        was_prefit = is_frozen or isinstance(calibrator.cv, str)
    elif unwrapped.transformers:
        name += ", on a transformed target"

    feature_map, reader = model.feature_map, model.feature_map.reader
    is_fixed = reader.kinds != "ignored"
    is_fixed[feature_map.sources[feature_map.is_movable]] = False
    fixed = list(compress(feature_map.column_names, is_fixed))
    has_more = np.isin(
        range(len(is_fixed)), feature_map.sources[~feature_map.is_number]
    )
    partly_fixed = list(compress(feature_map.column_names, has_more & ~is_fixed))
    space = "the inputs of the Pipeline's last step" if unwrapped.preprocessing else "X"
    if fixed or partly_fixed:
        space += ", encoded"
    space += ", after the model scales it" if reader.allows_blanks else ", unscaled"
    if (model.column_moves()[feature_map.is_movable] != 1).any():
        space += ", in steps of each column's perturbation_scale"

    draws = (
        "periods" if holdout.is_backtest else "groups" if holdout.grouping else "rows"
    )
    context = {
        "model": " ".join(repr(unwrapped.estimator).split()),
        "space": space,
        "training rows": model.summary.n_rows,
        "examined rows": len(holdout.kept),
        "skrobust": __version__,
    } | {library: version(library) for library in _LIBRARIES}
    # A step that cannot be pickled has no state to go by.
    digits = ""
    with suppress(TypeError):
        predictor = replace(predictor_of(subject.estimator), threshold=threshold)
        digits = fingerprint(predictor)
    whole = subject.estimator
    if isinstance(whole, FrozenEstimator):
        whole = whole.estimator
    if whole is not unwrapped.estimator:
        context["inside"] = " ".join(repr(whole).split())
    return Circumstances(
        name,
        space,
        fixed,
        partly_fixed,
        bool(calibrator),
        was_prefit,
        holdout.certifies,
        draws,
        context,
        digits,
    )
