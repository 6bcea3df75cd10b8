"""The robust regressor."""

import copy
import warnings
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skrobust._base import BaseMLP
from skrobust._docstrings import with_shared_docs
from skrobust._noise import ROWS_PER_BIN, NoiseProfile
from skrobust._parameters import REGRESSOR_RULES, Rule, positive
from skrobust._sample import Sample
from skrobust._scaling import TargetScaling
from skrobust._statistics import ColumnRule, center_and_range, median
from skrobust._summary import TrainingSummary
from skrobust._training._regression import RegressionObjective
from skrobust._training._rows import Batch
from skrobust._validation import check_numeric_target, check_same_shape

_ROBUST_LOSSES = ("absolute_error", "huber", "cauchy", "tukey")
# A robust loss pulls no harder beyond this many deviations, but one such value would
# drown all others in a float32 sum of losses.
_FARTHEST_TARGET = 1e4


@with_shared_docs
@dataclass(repr=False, eq=False)
class RobustMLPRegressor(RegressorMixin, BaseMLP):
    """A multi-layer perceptron regressor that outliers cannot drag.

    It minimises a robust loss while every weight matrix stays inside a ball, after
    Lederer, "Risk Bounds for Robust Deep Learning". With `fit_intercept=False` and
    `standardize=False` it is that paper's estimator. It takes every parameter of
    :class:`~sklearn.neural_network.MLPRegressor`, and applies them to the scaled data.

    A robust loss estimates a typical value, not the mean. Where totals matter, use
    `loss="poisson"` or `loss="squared_error"`.

    Parameters
    ----------
    loss : str or callable, default="cauchy"
        One of "cauchy", "huber", "tukey", "absolute_error", "quantile",
        "squared_error" and "poisson". Cauchy's and Tukey's losses are not convex, so
        training starts on Huber's, for Tukey's at each stage. A callable maps a
        prediction and a target, scaled tensors of shape (n_rows, n_outputs), to one
        value a row, and may have an attribute `lipschitz_constant`.
    %(network)s
    %(training)s
    loss_scale : float or "auto", default="auto"
        The threshold of "huber", "cauchy" and "tukey", in the units of y. "auto"
        follows the residuals. Ignored by the other losses.
    quantile : float, default=0.5
        The quantile to estimate. Ignored unless `loss="quantile"`.
    lambda_grad : float or None, default=0.0
        The weight of a penalty on the squared gradient of each row's loss in its
        scaled inputs, as in :class:`WDROClassifier`. It guards against noise in X.

    Attributes
    ----------
    loss_scale_ : float, ndarray of shape (n_outputs,) or None
        The threshold used, in the units of y. None for a loss without one.
    target_center_ : ndarray of shape (n_outputs,)
        What is subtracted from y.
    target_scale_ : ndarray of shape (n_outputs,)
        What y is then divided by.
    out_activation_ : str
        "exp" for the Poisson loss, and "identity" otherwise.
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
    lambda_grad: float | None = 0.0

    _rules: ClassVar[dict[str, Rule]] = REGRESSOR_RULES
    _column_rule: ClassVar[ColumnRule] = center_and_range
    _objective_class: ClassVar[type[RegressionObjective]] = RegressionObjective
    _records: ClassVar[dict[str, type]] = BaseMLP._records | {
        "_target_scaling": TargetScaling,
        "_noise": NoiseProfile,
        "_summary": TrainingSummary,
    }

    @available_if(BaseMLP._can_partial_fit)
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
        return self._partial_fit(X, y, sample_weight)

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
        prediction = self._in_target_units(self._predict_outputs(X))
        return prediction[:, 0] if self.n_outputs_ == 1 else prediction

    def flag_outliers(self, X: Any, y: ArrayLike, threshold: float = 4.0) -> NDArray:
        """Tell for each row whether its target is suspect.

        The rows may be the training rows or new ones. They are judged against the
        noise that `fit` found around similar predictions, so one row can be judged
        alone. :func:`skrobust.metrics.outlier_scores` gives the signed scores.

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
        prediction = self._in_target_units(self._predict_outputs(X))
        target = check_numeric_target(y)
        check_same_shape(prediction, target)
        return (np.abs(self._noise.scores(prediction, target)) > threshold).any(axis=1)

    def to_torch(
        self, dtype: torch.dtype = torch.float64, device: Any = "cpu"
    ) -> torch.nn.Module:
        """Return the whole model, scaling included, as an independent torch module.

        Parameters
        ----------
        dtype : torch.dtype, default=torch.float64
            The dtype of the module and of its inputs. In float32, a column with a
            large offset, such as a timestamp, loses digits before it is centred.
        device : str or torch.device, default="cpu"
            Where to put the module.

        Returns
        -------
        module : torch.nn.Module
            In eval mode, and differentiable. It maps raw features of shape
            (n_samples, n_features) to predictions of shape (n_samples, n_outputs).
        """
        check_is_fitted(self)
        return self._to_torch(self._target_scaling.to_module(), dtype, device)

    def _hints(self) -> Iterator[str]:
        yield from super()._hints()
        if self.loss == "quantile" and self.quantile == 0.5 and 0.01 <= self.alpha < 1:
            yield (
                f"alpha={self.alpha} is the L2 penalty, and this fit estimates the "
                f"median. For another quantile, set quantile={self.alpha}."
            )

    def _check_target(self, y: Any, reset: bool, incremental: bool) -> NDArray:
        y = check_numeric_target(y)
        if self.loss == "poisson" and y.min() < 0:
            raise ValueError(f"loss='poisson' needs y >= 0, but y holds {y.min()}.")
        if not reset and y.shape[1] != self._architecture.n_outputs:
            raise ValueError(
                f"y has {y.shape[1]} outputs, but the model has "
                f"{self._architecture.n_outputs}."
            )
        return y

    def _prepare_target(self, sample: Sample, reset: bool, incremental: bool) -> None:
        log_link = self.loss == "poisson"
        if reset:
            self._target_scaling = TargetScaling.fit(
                sample.y, sample.weight, self.standardize, log_link
            )
        elif log_link != self._target_scaling.log_link:
            raise ValueError(
                "Training cannot continue after a change to or from loss='poisson', "
                "which has its own link. Call fit with warm_start=False."
            )

    def _network_target(self, y: NDArray) -> NDArray:
        target = self._target_scaling.transform(y)
        if self.standardize and self.loss in (*_ROBUST_LOSSES, "quantile"):
            return target.clip(-_FARTHEST_TARGET, _FARTHEST_TARGET)
        return target

    def _describe_objective(self) -> dict[str, Any]:
        scaling = self._target_scaling
        auto = isinstance(self.loss_scale, str)
        return {
            "loss": copy.deepcopy(self.loss),
            "quantile": float(self.quantile),
            "threshold": None if auto else float(self.loss_scale) / scaling.scale,
            "spread": scaling.spread / scaling.scale,
            "lambda_grad": float(self.lambda_grad or 0),
            "mobility": self._input_scaling.mobility(None),
        }

    def _in_target_units(self, outputs: torch.Tensor) -> NDArray:
        return self._target_scaling.to_module()(outputs.cpu().double()).numpy()

    def _describe_fit(
        self, sample: Sample, held_out: Batch | None, incremental: bool
    ) -> None:
        scaling = self._target_scaling
        self.target_center_ = scaling.center.copy()
        self.target_scale_ = scaling.scale.copy()
        self.out_activation_ = "exp" if scaling.log_link else "identity"
        self.loss_scale_ = self.net_.criterion_.threshold
        if self.loss_scale_ is not None:
            threshold = self.loss_scale_ * scaling.scale
            self.loss_scale_ = threshold.item() if threshold.size == 1 else threshold

        outputs = self._outputs(sample.X)
        self._summary = self._summarise(sample, outputs)
        fitted = self._in_target_units(outputs), sample.y, sample.weight
        if incremental and len(sample.y) < ROWS_PER_BIN:
            self._noise: NoiseProfile = self._noise.nudged_to(*fitted)
            return
        self._noise = NoiseProfile.fit(*fitted, scaling.spread)
        if held_out is not None:
            self._noise = self._noise.widened_to(
                self._in_target_units(held_out.X),
                scaling.center + scaling.scale * held_out.y.numpy(force=True),
                held_out.weight_array(),
            )
        if self.loss in _ROBUST_LOSSES and not incremental:
            self._warn_if_written_off(*fitted)

    def _squared_input_norms(self, inputs: torch.Tensor) -> torch.Tensor:
        """Return each row's squared norm as the first weight matrix sees it."""
        if self._architecture.ramps is not None:
            inputs = self.net_.module_.ramps(inputs)
        return inputs.square().sum(dim=tuple(range(1, inputs.ndim))).to_dense()

    def _summarise(self, sample: Sample, outputs: torch.Tensor) -> TrainingSummary:
        losses = self.net_.criterion_.final_losses
        target = self._target_scaling.transform(sample.y)
        if self.loss == "poisson":
            constant = np.log(np.maximum(target.mean(axis=0), 1e-300))
        elif self.loss == "squared_error":
            constant = target.mean(axis=0)
        else:
            constant = np.quantile(
                target, self.quantile if self.loss == "quantile" else 0.5, axis=0
            )
        targets = torch.from_numpy(target)
        squares = map(self._squared_input_norms, self._network_inputs(sample.X))
        return TrainingSummary(
            n=len(target),
            risk=losses(outputs, targets).mean().item(),
            constant_risk=losses(torch.tensor(constant).expand_as(targets), targets)
            .mean()
            .item(),
            constant=constant,
            mean_squared_input=sum(part.sum().item() for part in squares) / len(target),
            mean_squared_target=targets.square().mean(dim=0).numpy(),
            weighted=sample.weight is not None and bool(np.ptp(sample.weight)),
            radius_was_searched=self.b_M == "auto",
        )

    def _warn_if_written_off(
        self, prediction: NDArray, y: NDArray, weight: NDArray | None
    ) -> None:
        """Warn where most targets share a value and the model ignores the rest."""
        for predicted, actual in zip(prediction.T, y.T, strict=True):
            common = median(actual, weight)
            differs = actual != common
            missed = differs & (np.abs(predicted - common) < np.abs(predicted - actual))
            share_differs = np.average(differs, weights=weight)
            share_missed = np.average(missed, weights=weight)
            if (
                share_differs < 0.5
                and share_missed > share_differs / 2
                and missed.sum() >= 5
            ):
                warnings.warn(
                    f"y is {common:g} in {1 - share_differs:.0%} of the rows, and "
                    f"loss={self.loss!r} writes most of the others off as outliers. If "
                    "they are real, as claims or sales are, predict the mean with "
                    'loss="poisson" (for y >= 0) or loss="squared_error".',
                    stacklevel=5,
                )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags
