"""The transformer that reports what can be guaranteed of a model."""

import copy
import json
from collections.abc import Mapping
from dataclasses import KW_ONLY, asdict, dataclass
from decimal import Decimal
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, estimator_html_repr, get_tags
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.validation import check_is_fitted

from skrobust._checks import Rule, check_parameters, number, positive
from skrobust._estimators.wrappers import group_parameters, unwrap_all, weight_parameter
from skrobust._model import saving
from skrobust._render.report import ReportContent, as_html, as_text
from skrobust._report.building import Settings, build_sections
from skrobust._report.classification import answers
from skrobust._report.regression import predictions
from skrobust._report.rows.splitting import Given, split
from skrobust._report.subject import Subject

_MOMENTS = ("s_x", "s_y", "s_y_given_x")


def _caps(name: str, value: Any) -> None:
    for cap in np.ravel(np.array(value, dtype=object)):
        positive(None)(name, cap)


def _moments(name: str, value: Any) -> None:
    if value is not None and not (
        isinstance(value, Mapping) and set(value) <= set(_MOMENTS)
    ):
        raise ValueError(
            f"{name} must map some of {_MOMENTS} to numbers, got {value!r}."
        )


_RULES: dict[str, Rule] = {
    "confidence": number(0.5, 1, "neither"),
    "radius": number(0, also=[None]),
    "holdout_fraction": number(0, 1, also=[None]),
    "threshold": number(0, 1, "neither", also=[None]),
    "error_cap": _caps,
    "moments": _moments,
    "weight_cap": positive(None),
}


@dataclass(repr=False, eq=False)
class BoundReport(TransformerMixin, BaseEstimator):
    """What can be guaranteed of a model, how well it does, and what to worry about.

    Print a fitted report to read it. As a transformer it describes each row.

    Parameters
    ----------
    estimator : estimator
        A :class:`RobustMLPRegressor` or a :class:`WDROClassifier`, alone or inside
        pipelines, searches, a fixed or tuned threshold, a `CalibratedClassifierCV` or a
        `TransformedTargetRegressor`. `fit` trains a clone, unless it is a
        :class:`~sklearn.frozen.FrozenEstimator`.
    confidence : float, default=0.95
        The chance, above 0.5, with which each bound holds on its own.
    radius : float or None, default=None
        The Wasserstein radius, in scaled units: a column's unit is its `input_scale_`
        times its `perturbation_scale`. None takes the classifier's
        `wasserstein_radius`, or the one that its `lambda_grad` implies, or else 0.1.
        Ignored for a regressor.
    holdout_fraction : float or None, default=0.2
        The share of rows that `fit` keeps from training: whole groups if there are
        any, else the latest rows if X is in date order or a `cv` is a
        `TimeSeriesSplit`, and else random rows with their copies. Ignored for a frozen
        estimator, for which all rows are held out.
    threshold : float or None, default=None
        The probability from which `pos_label` is predicted or, without one, the second
        of two classes, or a label. None takes a wrapper's threshold, or else 0.5.
        Ignored for a regressor.
    error_cap : float, sequence of float or None, default=None
        Where a regressor's errors are capped for the certificate, in the units of y.
        Choose it before you see the held-out rows. None takes two robust deviations
        of the training targets. Ignored for a classifier.
    moments : dict or None, default=None
        Population values of "s_x", "s_y" and "s_y_given_x", in the network's units, in
        place of the sample's. Ignored for a classifier.
    random_state : int, RandomState instance or None, default=None
        Seeds the choice of held-out rows.
    weight_cap : float or None, default=None
        Where `sample_weight` is capped for the bounds. Choose it before you see the
        held-out rows. None takes the largest training weight. Without one, unequal
        weights get no certificate.
    pos_label : label or None, default=None
        The class that the AUC, the precision and the recall are of. None takes the
        rarer of two, and the mean over more. Ignored for a regressor.

    Attributes
    ----------
    estimator_ : estimator
        The fitted estimator.
    terms_ : dict of str to float
        Every number of the report. `to_dict` adds their kinds and meanings.
    n_features_in_ : int
        The estimator's.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        The estimator's, if it has them.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from skrobust import BoundReport, WDROClassifier
    >>> report = BoundReport(WDROClassifier(random_state=0), random_state=0)
    >>> terms = report.fit(*load_breast_cancer(return_X_y=True)).terms_
    >>> terms["holdout_error"] < terms["holdout_bound"] < terms["constant_error"]
    True
    """

    estimator: Any
    confidence: float = 0.95
    radius: float | None = None
    _: KW_ONLY
    holdout_fraction: float | None = 0.2
    threshold: float | None = None
    error_cap: ArrayLike | None = None
    moments: Mapping[str, float] | None = None
    random_state: Any = None
    weight_cap: float | None = None
    pos_label: Any = None

    # As with a group splitter, groups arrive unasked.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Train the estimator, unless it is frozen, and examine it.

        Parameters
        ----------
        X : {DataFrame, array-like, sparse matrix} of shape (n_samples, n_features)
            What the estimator takes.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,) or None, default=None
            How much each row counts in every figure, and in training. With metadata
            routing, training gets them only if the estimator requests them.
        groups : array-like of shape (n_samples,) or None, default=None
            Such as each row's patient. Whole groups are held out, training gets them
            too, and the bounds are for new groups.

        Returns
        -------
        self : object
            The fitted report.
        """
        check_parameters(self, _RULES)
        if y is None:
            raise ValueError(
                "BoundReport requires y to be passed, but the target y is None."
            )
        given = Given.of(X, y, sample_weight, groups)
        estimator, given, trained_on_all = self._fitted_estimator(given)
        subject, threshold = Subject(estimator), None
        if subject.targets.is_classifier:
            threshold = subject.threshold(self.threshold, self.pos_label)
        cut = threshold.logit_cut if threshold else 0.0
        settings = Settings(
            t=float(1 - Decimal(str(float(self.confidence)))),
            radius=self.radius,
            threshold=threshold,
            pos_label=self.pos_label,
            error_cap=self.error_cap,
            moments=self.moments or {},
            weight_cap=self.weight_cap,
            trained_on_all=trained_on_all,
        )
        sections = build_sections(subject, given, settings)
        content = ReportContent.joined(
            piece for section in sections for piece in section.describe()
        )
        self.estimator_, self._content, self._logit_cut = estimator, content, cut
        self.terms_ = content.term_values()
        return self

    def transform(self, X: Any) -> NDArray:
        """Describe each row.

        For a regressor the columns are the prediction, the norm of the network's input,
        the envelope that the scaled prediction cannot exceed, and the scaled
        prediction's gradient norm. Under a link the last two are of the network's
        output: for the Poisson loss, `log_envelope` bounds the scaled prediction's
        logarithm. For a classifier they are the logit margin, its gradient norm, and
        the radius within which the prediction cannot change, in the units of `radius`.
        Gradients and radii are in the number columns, with all others fixed.
        A column that does not hold for the model is left out.

        Parameters
        ----------
        X : {DataFrame, array-like, sparse matrix} of shape (n_samples, n_features)
            What the estimator takes.

        Returns
        -------
        values : ndarray of shape (n_samples, n_features_out)
            The columns that `get_feature_names_out` names.
        """
        check_is_fitted(self)
        subject = Subject(self.estimator_)
        if subject.targets.is_classifier:
            return answers.row_values(subject, X, self._logit_cut)
        return predictions.row_values(subject, X)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray:
        """Return the names of the columns of `transform`.

        Parameters
        ----------
        input_features : array-like of str or None, default=None
            Only checked against the names seen in `fit`.

        Returns
        -------
        names : ndarray of str objects
            The names.
        """
        check_is_fitted(self)
        if hasattr(self, "n_features_in_"):  # A text vectorizer has none.
            OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        subject = Subject(self.estimator_)
        kind = answers if subject.targets.is_classifier else predictions
        return np.array(kind.row_columns(subject), dtype=object)

    def to_dict(self) -> dict[str, Any]:
        """Return the whole report as data that strict JSON can hold.

        Returns
        -------
        report : dict
            Its "terms" map each name to a value, a kind and a meaning. A value too
            large for a float is the string "Infinity".
        """
        check_is_fitted(self)
        return json.loads(json.dumps(asdict(self._content)), parse_constant=str)

    def to_html(self) -> str:
        """Return a page to sign off, with every term, the versions and the assumptions.

        Returns
        -------
        page : str
            A whole HTML document, which loads nothing. Write it as UTF-8.
        """
        check_is_fitted(self)
        return as_html(self._content, whole_page=True)

    @property
    def n_features_in_(self) -> int:
        # A Pipeline has none of its own if it starts with "passthrough".
        return unwrap_all(self.estimator_)[0].first_step.n_features_in_

    @property
    def feature_names_in_(self) -> NDArray:
        return unwrap_all(self.estimator_)[0].first_step.feature_names_in_

    def get_metadata_routing(self) -> MetadataRouter:
        """Return how `fit` uses metadata, and passes it to an estimator that it trains.

        Returns
        -------
        routing : MetadataRouter
            The routing.
        """
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        if isinstance(self.estimator, FrozenEstimator):
            return router
        mapping = MethodMapping().add(caller="fit", callee="fit")
        return router.add(estimator=self.estimator, method_mapping=mapping)

    def _fitted_estimator(self, given: Given) -> tuple[Any, Given, bool]:
        """Return it, the rows to examine it on, and whether it was trained on those."""
        if isinstance(self.estimator, FrozenEstimator):
            return self.estimator, given, False
        training, fraction = given, self.holdout_fraction or 0
        if int(fraction * given.n_rows):
            training, given = split(self.estimator, given, fraction, self.random_state)
        unfitted, weight, groups = (
            clone(self.estimator),
            training.weight,
            training.groups,
        )
        routed: dict[str, Any] = {}
        if get_config()["enable_metadata_routing"]:
            metadata = {"sample_weight": weight, "groups": groups}
            routed = process_routing(self, "fit", **metadata).estimator.fit
        else:
            if weight is not None:
                routed[weight_parameter(unfitted)] = weight
            if groups is not None:
                routed |= dict.fromkeys(group_parameters(unfitted), groups)
        return unfitted.fit(training.X, training.y, **routed), given, training is given

    def __str__(self) -> str:
        return as_text(self._content) if hasattr(self, "terms_") else repr(self)

    def _repr_html_(self) -> str:
        if hasattr(self, "terms_"):
            return as_html(self._content, whole_page=False)
        return estimator_html_repr(self)

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        return {"text/plain": str(self), "text/html": self._repr_html_()}

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = copy.copy(inner.input_tags)
        tags.target_tags.required = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = saving.stamped(vars(self))
        if "_content" in state:
            state["_content"] = asdict(self._content)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        version, state = saving.unstamped(state)
        # Formats 1 and 2 call the content findings, and may lack each class's rate.
        if version < 3 and "_findings" in state:
            state["_content"] = state.pop("_findings")
            for each in state["_content"]["classes"]:
                rate = each["errors"] / each["rows"] if each["rows"] else None
                each.setdefault("rate", rate)
        if "_content" in state:
            state["_content"] = ReportContent(**state["_content"])
        self.__dict__.update({"pos_label": None} | state)


def bound_report(
    estimator: Any,
    X: Any = None,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    **parameters: Any,
) -> BoundReport:
    """Report on a fitted model without retraining it or, without data, build a report.

    Parameters
    ----------
    estimator : estimator
        What :class:`BoundReport` takes. With X and y it must be fitted.
    X, y : array-like, default=None
        Rows to examine it on. Only rows that it has never seen give a certificate.
    sample_weight : array-like of shape (n_samples,) or None, default=None
        How much each of those rows counts.
    groups : array-like of shape (n_samples,) or None, default=None
        Such as each row's patient. The bounds are then for new groups.
    **parameters
        The other parameters of :class:`BoundReport`.

    Returns
    -------
    report : BoundReport
        Fitted, if X and y were given.
    """
    if X is None and y is None and sample_weight is None and groups is None:
        return BoundReport(estimator, **parameters)
    if X is None or y is None:
        raise ValueError("bound_report needs both X and y, or no data at all.")
    report = BoundReport(FrozenEstimator(estimator), **parameters)
    return report.fit(X, y, sample_weight, groups=groups)


def safe_radii(report: BoundReport, X: Any, y: ArrayLike) -> NDArray:
    """Return each row's certified radius at the report's threshold, or 0 if wrong."""
    subject, cut = Subject(report.estimator_), report._logit_cut  # noqa: SLF001
    features, labels = subject.encode(subject.read(X)), subject.labels(y)
    radii = answers.answer(subject, X, features, labels, cut).safe_radius
    assert radii is not None
    return radii
