"""The robust regressor."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from skrobust._checks import Rule, number, positive
from skrobust._estimators.base import BaseMLP, can_partial_fit, fitted_model
from skrobust._estimators.docstrings import with_shared_docs
from skrobust._estimators.parameters import REGRESSOR_RULES
from skrobust._fit.kinds import REGRESSOR_KINDS, Kind
from skrobust._fit.plan import Plan
from skrobust._fit.train import OutOfFold
from skrobust._loss.base import Link, LogLink, Loss, check_range
from skrobust._loss.regression import QuantileLoss
from skrobust._model.fitted import FittedModel, Transport
from skrobust._model.losses import REGRESSION_LOSSES, regression_loss
from skrobust._model.targets import NumericTargets, TargetMap
from skrobust._model.uncertainty import judging
from skrobust._table.feature_map import FeatureMap
from skrobust._table.sample import Sample
from skrobust._table.statistics import (
    ColumnRule,
    capped,
    center_and_range,
    median,
    quantiles,
)
from skrobust._table.validation import check_numeric_target

_LARGE_SHORTFALL = 0.1


@with_shared_docs
@dataclass(repr=False, eq=False)
class RobustMLPRegressor(RegressorMixin, BaseMLP):
    """A multi-layer perceptron regressor that outliers cannot drag.

    It minimises a robust loss while every weight matrix stays inside a ball, after
    Lederer, "Risk Bounds for Robust Deep Learning". With `fit_intercept=False` and
    `standardize=False` it is that paper's estimator. It takes every parameter of
    :class:`~sklearn.neural_network.MLPRegressor`, and applies them to the scaled data.

    A robust loss estimates a typical value, not the mean. Where totals matter, use
    `loss="poisson"`, `loss="tweedie"` or `loss="squared_error"`.

    Parameters
    ----------
    loss : str or callable, default="cauchy"
        One of "cauchy", "huber", "tukey", "absolute_error", "quantile",
        "squared_error", "poisson" and "tweedie". Cauchy's and Tukey's losses are not
        convex, so training starts on one that is, for Tukey's at each stage. A callable
        maps a prediction and a target, scaled tensors of shape (n_rows, n_outputs), to
        one value a row, and may have an attribute `lipschitz_constant`. A
        :class:`skrobust.nn.RegressionLoss` can declare more, such as a link.
    %(network)s
    %(training)s
    loss_scale : float or "auto", default="auto"
        The threshold of "huber", "cauchy" and "tukey", in the units of y. "auto"
        follows the residuals. Ignored by the other losses.
    quantile : float, default=0.5
        The quantile to estimate. Ignored unless `loss="quantile"`.
    power : float, default=1.5
        The power of the Tweedie deviance, from 1 (Poisson's) to 2 (the gamma deviance,
        which needs y > 0). Ignored unless `loss="tweedie"`.
    lambda_grad : float or None, default=0.0
        The weight of a penalty on the squared gradient of each row's loss in its
        scaled inputs, as in :class:`WDROClassifier`. It guards against noise in X.
    link : {"auto", "identity", "log"}, default="auto"
        Under "log", a robust or the quantile loss learns the logarithms of y, and a
        target that is not positive counts as an outlier. "auto" takes that if held-out
        rows prefer it, unless `hidden_layer_sizes`, `module`, `loss_scale` or
        `standardize=False` is stated, or training starts with `partial_fit`.

    Attributes
    ----------
    loss_scale_ : float, ndarray of shape (n_outputs,) or None
        The threshold used, in the units of y or, under the log link, of its logarithm.
        None for a loss without one.
    link_ : str
        "log" or "identity".
    target_center_ : ndarray of shape (n_outputs,)
        What is subtracted from y.
    target_scale_ : ndarray of shape (n_outputs,)
        What y is then divided by.
    out_activation_ : str
        "exp" under the log link, which the Poisson and Tweedie losses have too.
    %(attributes)s

    Examples
    --------
    >>> import numpy as np
    >>> from skrobust import RobustMLPRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 2))
    >>> y = X[:, 0] * X[:, 1] + rng.uniform(-0.5, 0.5, size=200)
    >>> y[[3, 50]] = 999
    >>> model = RobustMLPRegressor(random_state=0).fit(X, y)
    >>> np.flatnonzero(model.flag_outliers(X, y))
    array([ 3, 50])
    """

    loss: Any = "cauchy"
    _: KW_ONLY
    loss_scale: float | Literal["auto"] = "auto"
    quantile: float = 0.5
    power: float = 1.5
    lambda_grad: float | None = 0.0
    link: Literal["auto", "identity", "log"] = "auto"

    _rules: ClassVar[dict[str, Rule]] = REGRESSOR_RULES
    _kinds: ClassVar[Sequence[Kind]] = REGRESSOR_KINDS
    _column_rule: ClassVar[ColumnRule] = center_and_range

    @available_if(can_partial_fit)
    def partial_fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train for one epoch on the given rows.

        The first call fixes the scaling, so give it a representative chunk. There is
        no radius search and no early stopping. Not available with `solver="lbfgs"`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights.

        Returns
        -------
        self : object
            The updated estimator.
        """
        return self._train(X, y, sample_weight, incremental=True)

    def predict(self, X: Any) -> NDArray:
        """Predict the targets.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The features.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predictions, in float64.
        """
        prediction = fitted_model(self).predict(X)
        return prediction[:, 0] if prediction.shape[1] == 1 else prediction

    def predict_interval(self, X: Any, coverage: float = 0.9) -> NDArray:
        """Return for each row a range that its target will likely fall in.

        The ranges come from the residuals of rows that `fit` held out. They widen where
        those are large, and are lopsided where those are. They aim to cover targets as
        they are recorded, wrong ones included. Their coverage is an estimate, which
        :func:`bound_report` can certify on new rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The features.
        coverage : float, default=0.9
            The share of targets to cover, in (0, 1). Each end misses half of the rest.

        Returns
        -------
        intervals : ndarray of shape (n_samples, 2) or (n_samples, 2, n_outputs)
            The lower and the upper ends.

        Raises
        ------
        ValueError
            If the last training held out no rows, or too few for this coverage.
        """
        number(0, 1, closed="neither")("coverage", coverage)
        ends = judging.intervals(fitted_model(self), X, coverage)
        return ends[..., 0] if ends.shape[2] == 1 else ends

    def flag_outliers(self, X: Any, y: ArrayLike, threshold: float = 4.0) -> NDArray:
        """Tell for each row whether its target is suspect.

        The rows may be the training rows or new ones. They are judged against the
        noise that `fit` found in similar rows, so one row can be judged alone.
        :func:`skrobust.metrics.outlier_scores` gives the signed scores.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets to judge.
        threshold : float, default=4.0
            How many standard deviations of noise a residual must exceed.

        Returns
        -------
        flags : ndarray of bool of shape (n_samples,)
            True where any of the row's targets is suspect.
        """
        positive()("threshold", threshold)
        scores = judging.target_scores(fitted_model(self), X, y)
        return (np.abs(scores) > threshold).any(axis=1)

    def score(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the R² of the predictions.

        Parameters
        ----------
        X : {DataFrame, array-like, sparse matrix} of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets, which are read as in `fit`.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights.

        Returns
        -------
        score : float
            As from :func:`sklearn.metrics.r2_score`.
        """
        return super().score(X, check_numeric_target(y), sample_weight)

    def _hints(self) -> Iterator[str]:
        yield from super()._hints()
        if self.loss == "quantile" and self.quantile == 0.5 and 0.01 <= self.alpha < 1:
            yield (
                f"alpha={self.alpha} is the L2 penalty, and this fit estimates the "
                f"median. For another quantile, set quantile={self.alpha}."
            )

    def _loss(self) -> Loss:
        return regression_loss(self.loss, self.get_params(deep=False))

    def _read_target(self, y: Any, known: Any) -> tuple[NDArray, Any]:
        y = check_numeric_target(y) if known is None else known.read(y)
        check_range(y, self._loss().target_range, f"loss={self.loss!r}")
        return y, known

    def _target_map(self, sample: Sample, known: Any, incremental: bool) -> TargetMap:
        typical = sample._replace(weight=capped(sample.weight))
        if known is not None:
            if self.link != "auto" and known.is_logged != self._is_logged():
                raise ValueError(
                    "Training cannot continue, because link changed since the first "
                    "fit. Call fit with warm_start=False."
                )
            return known
        targets = NumericTargets.fit(typical, self._loss(), self.standardize)
        if not self._is_logged():
            return targets
        if min(median(own, typical.weight) for own in sample.y.T) <= 0:
            raise ValueError(
                'link="log" needs positive targets, and most here are not.'
            )
        return targets.logged()

    def _is_logged(self) -> bool:
        """Tell whether the user asks for a log link that the loss does not bring."""
        loss = self._loss()
        if self.link == "auto" or (self.link == "log") == (type(loss.link) is LogLink):
            return False
        is_typical = loss.is_robust or isinstance(loss, QuantileLoss)
        if self.link == "identity" or not is_typical or type(loss.link) is not Link:
            raise ValueError(
                f"link={self.link!r} needs a robust or the quantile loss, got "
                f"{self.loss!r}. For a mean under a log link, use loss='tweedie' with "
                "link='auto'."
            )
        return True

    def _has_named_threshold(self, loss: Loss) -> bool:
        """A loss object brings its own threshold."""
        return isinstance(self.loss, str) and loss.efficient_scale is not None

    def _objective(
        self, plan: Plan, feature_map: FeatureMap, targets: Any
    ) -> tuple[Loss, Transport]:
        loss: Any = self._loss()
        if self._has_named_threshold(loss) and self.loss_scale != "auto":
            loss = replace(loss, scale=float(self.loss_scale) / targets.unit)
        scale = feature_map.perturbation_scale()
        return loss, Transport(scale, float(self.lambda_grad or 0))

    def _completed(self, plan: Plan, model: FittedModel) -> Plan:
        follows = self._has_named_threshold(model.loss) and self.loss_scale == "auto"
        is_unstated = isinstance(self.loss, str) and self.loss_scale == "auto"
        is_unstated &= isinstance(self.hidden_layer_sizes, str) and self.module is None
        may_choose = self.link == "auto" and self.standardize and not plan.incremental
        chooses = bool(is_unstated and may_choose and model.loss.is_robust)
        return replace(plan, follows_noise=follows, chooses_link=chooses)

    def _doubts(
        self, model: FittedModel, sample: Sample, unseen: OutOfFold | None
    ) -> Iterator[str]:
        """Warn where a typical value is far from what adds up to the targets."""
        X, y, weight, *_ = sample
        for output, actual in enumerate(y.T if model.loss.is_robust else ()):
            common = median(actual, weight)
            differs = actual != common
            if (share_differs := np.average(differs, weights=weight)) >= 0.5:
                if unseen is not None and self.max_iter is None:
                    predicted = model.targets.predictions(unseen.outputs)[:, output]
                    yield from _doubts_of_total(actual, predicted, weight)
                continue
            predicted = model.predictions(X)[:, output]
            missed = differs & (np.abs(predicted - common) < np.abs(predicted - actual))
            share_missed = np.average(missed, weights=weight)
            if share_missed > share_differs / 2 and missed.sum() >= 5:
                yield (
                    f"y is {common:g} in {1 - share_differs:.0%} of the rows, and "
                    f"loss={self.loss!r} writes most of the others off as outliers. If "
                    "they are real, as claims or sales are, predict the mean with "
                    'loss="poisson" (for y >= 0) or loss="squared_error".'
                )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        loss = REGRESSION_LOSSES.get(str(self.loss), self.loss)
        tags.target_tags.positive_only = getattr(loss, "target_range", [-1])[0] >= 0
        return tags


def _doubts_of_total(
    y: NDArray, predicted: NDArray, weight: NDArray | None
) -> Iterator[str]:
    weight, errors = np.ones(len(y)) if weight is None else weight, y - predicted
    is_skewed = weight @ y > (1 + _LARGE_SHORTFALL) * median(y, weight) * weight.sum()
    if y.min() >= 0 and is_skewed and _leans_upwards(errors, weight):
        lacking = weight @ errors / (weight @ y)
        if lacking > _LARGE_SHORTFALL:
            yield (
                f"The predictions add up to {lacking:.0%} less than the targets, as y "
                "is skewed and a robust loss estimates a typical value. Where totals "
                'matter, use loss="tweedie".'
            )


def _leans_upwards(errors: NDArray, weight: NDArray) -> bool:
    """Tell whether clearly more rows lie a little above their prediction than below.

    Wrong targets also raise a total, but they lie far from the others.
    """
    sizes = errors / (quantiles(np.abs(errors), weight, 0.5) or 1)
    above, below = (np.sum((side > 2) & (side < 8)) for side in (sizes, -sizes))
    return bool(above - below > 3 * np.sqrt(above + below))
