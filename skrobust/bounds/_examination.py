"""From a fitted estimator and some rows to a report's findings."""

import math
from decimal import Decimal
from importlib.metadata import version
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_consistent_length

from skrobust._render.numbers import rounded_up
from skrobust._render.text import as_name
from skrobust._table.sample import identity
from skrobust._table.validation import check_numeric_target
from skrobust._version import __version__
from skrobust.bounds import _classifier, _drift, _holdout, _regressor, _slices
from skrobust.bounds._evidence import Evidence
from skrobust.bounds._findings import Findings
from skrobust.bounds._fitting import Given
from skrobust.bounds._subject import Read, Subject, read_afresh
from skrobust.bounds._weights import weigh

_COLUMNS_IN_A_NOTE = 5


def examine(
    subject: Subject, given: Given, report: Any, cut: float, trained_on_all: bool
) -> Findings:
    """`report` holds the parameters. `cut` is a classifier's threshold, as a logit."""
    t = float(1 - Decimal(str(float(report.confidence))))
    views, X = subject.views(given.X), given.X
    read = Read(subject.model.feature_map.reader, views[0].rows)
    check_consistent_length(read.rows, given.y)
    if subject.model.targets.is_classifier:
        kind: Any = _classifier
        y = subject.labels(given.y)
        options = {"cut": cut, "threshold": report.threshold, "radius": report.radius}
    else:
        kind, y = _regressor, check_numeric_target(given.y)
        options = {"error_cap": report.error_cap, "moments": report.moments or {}}

    findings = Findings(title=f"Bound report for {subject.name}")
    findings.section("ingredient").setting("t", t, "the chance that a bound fails")
    weights = weigh(
        findings, given.weight, len(y), report.weight_cap, subject.largest_weight()
    )
    # The user's own columns say more than those that a Pipeline makes of them.
    source = (
        read_afresh(subject.estimator, X) if subject.unwrapped.preprocessing else None
    )
    holdout = _holdout.judge(
        findings,
        views,
        source and identity(source.rows),
        kind.groups(y),
        weights,
        trained_on_all,
    )
    _drift.examine(findings, views, holdout)
    evidence = Evidence(X, subject.cells_of(read.rows), y, holdout, t)
    losses = kind.examine(findings, subject, evidence, **options)
    _worry_if_vacuous(findings)
    _slices.examine(findings, source or read, evidence, losses)
    _add_circumstances(findings, subject, evidence)
    return findings


def _worry_if_vacuous(findings: Findings) -> None:
    """Where the model beats the constant here, only rows are lacking to prove it."""
    needed = [
        term["n_needed"]
        for term in findings.terms.values()
        if term["section"] == "certificate" and term.get("n_needed")
    ]
    if needed:
        enough = rounded_up(math.ceil(max(needed)))
        findings.worries.append(
            "There are too few rows to certify a smaller error than a constant's. If "
            f"the figures stayed as they are, about {enough} would do."
        )


def _add_circumstances(
    findings: Findings, subject: Subject, evidence: Evidence
) -> None:
    calibrator = subject.wrapping.calibrator
    # scikit-learn 1.6 and 1.7 still take cv="prefit" for the same purpose.
    if calibrator and (
        isinstance(calibrator.estimator, FrozenEstimator)
        or isinstance(calibrator.cv, str)
    ):
        findings.worries.append(
            "The rows that fitted the calibrator cannot be recognised. If any are "
            "among these, the bounds do not hold and the calibration is flattered."
        )
    if evidence.holdout.certifies:
        findings.worries.append(
            "The bounds assume that future rows are drawn like these, independently "
            "(later dates seldom are), and that these did not help to choose a model "
            "or threshold."
        )
    findings.fixed_columns = fixed = subject.fixed_columns()
    if not calibrator:
        findings.notes.append(f"Norms are measured in {subject.space}.")
    if fixed and not calibrator:
        shown = ", ".join(map(as_name, fixed[:_COLUMNS_IN_A_NOTE]))
        n_more = len(fixed[_COLUMNS_IN_A_NOTE:])
        findings.robustness.append(
            "Only numbers move. Categories, text and dates stay fixed: "
            f"{shown}{f' and {n_more:,} more' if n_more else ''}."
        )
    estimator = subject.estimator
    whole = estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator
    findings.context = {
        "model": " ".join(repr(subject.unwrapped.estimator).split()),
        "space": subject.space,
        "training rows": subject.model.summary.n_rows,
        "examined rows": len(evidence.y),
        "skrobust": __version__,
        **{
            name: version(name) for name in ("scikit-learn", "skorch", "torch", "numpy")
        },
    }
    if whole is not subject.unwrapped.estimator:
        findings.context["inside"] = " ".join(repr(whole).split())
