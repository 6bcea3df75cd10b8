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
from skrobust._noise import ROWS_PER_BIN, NoiseProfile
from skrobust._parameters import SHARED_RULES, Rule, number, one_of, positive
from skrobust._sample import Sample
from skrobust._scaling import TargetScaling
from skrobust._statistics import median
from skrobust._training._regression import LOSS_NAMES, RegressionObjective
from skrobust._training._rows import Batch
from skrobust._validation import check_numeric_target, check_same_shape

_ROBUST_LOSSES = ("absolute_error", "huber", "cauchy", "tukey")
# A robust loss pulls no harder beyond this many deviations, but one such value would
# drown all others in a float32 sum of losses.
_FARTHEST_TARGET = 1e4
_MAX_ROWS_TO_DESCRIBE = 20_000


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
        a new model takes about 200 steps on Huber's first. A callable maps a
        prediction and a target, scaled tensors of shape (n_rows, n_outputs), to one
        value a row, and may have an attribute `lipschitz_constant`.
    hidden_layer_sizes : int or sequence of int, default=(128, 128)
        The width of each hidden layer. Ignored with a `module`.
    activation : {"relu", "leaky_relu", "tanh", "logistic", "identity"}, default="relu"
        The activation of the hidden layers. Ignored with a `module`.
    solver : {"adam", "sgd", "lbfgs"}, default="adam"
        The optimiser. "lbfgs" uses all rows at once, and ignores `batch_size`,
        `shuffle`, the learning rate, `early_stopping`, `n_iter_no_change`,
        `weight_decay`, `ema_decay` and `callbacks`.
    alpha : float, default=0.0001
        The L2 penalty on the weight matrices. It is divided by the batch's size.
    batch_size : int or "auto", default="auto"
        Rows a step. "auto" takes about 128, growing to 1,024 on large data.
    learning_rate : {"cosine", "constant", "invscaling", "adaptive"}, default="cosine"
        The schedule. "cosine" falls to zero over the fit or, in `partial_fit`, to a
        tenth. "invscaling" divides the rate by `t_ ** power_t`, and "adaptive" by 5
        at each stall of `fit`; both are constant unless `solver="sgd"`. Ignored if
        `callbacks` holds an `LRScheduler`.
    learning_rate_init : float, default=0.01
        The highest learning rate.
    power_t : float, default=0.5
        The exponent of "invscaling". Ignored by the other schedules.
    max_iter : int or None, default=None
        The number of epochs, or of L-BFGS iterations, in all: the radius search and
        the schedule fit inside it. None takes a budget that is counted in steps, and
        never gives a `ConvergenceWarning`.
    shuffle : bool, default=True
        Whether to shuffle the rows in each epoch. Ignored if they fit one batch.
    random_state : int, RandomState instance or None, default=None
        Seeds the first weights, the splits and the shuffling.
    tol : float, default=0.0001
        Training stalls when the loss fails to improve by this much for
        `n_iter_no_change` epochs. A stall ends training, under "cosine" after that
        many more epochs in which the rate falls to zero. Ignored under "cosine" with
        `max_iter=None` and no early stopping. For L-BFGS it bounds the gradient.
    verbose : bool or int, default=False
        Whether to show a progress bar.
    warm_start : bool, default=False
        Whether `fit` continues from the last fit's weights, scaling and `b_M_`.
    momentum : float, default=0.9
        The momentum. Ignored unless `solver="sgd"`.
    nesterovs_momentum : bool, default=True
        Whether the momentum is Nesterov's. Ignored unless `solver="sgd"`.
    early_stopping : bool, default=False
        Whether to judge stalls by `loss` on validation rows, and to keep the best
        epoch. Ignored by `partial_fit`.
    validation_fraction : float, default=0.1
        The share of rows held out for early stopping, or for callbacks that need
        validation rows. Ignored without those, and when `fit` gets `X_val`.
    beta_1 : float, default=0.9
        The decay of Adam's mean gradient. Ignored by the other solvers.
    beta_2 : float, default=0.999
        The decay of Adam's mean squared gradient. Ignored by the other solvers.
    epsilon : float, default=1e-8
        Adam's guard against division by zero. Ignored by the other solvers.
    n_iter_no_change : int or inf, default=10
        See `tol`, and ignored when that is.
    max_fun : int, default=15000
        The most evaluations of the loss. Ignored unless `solver="lbfgs"`.
    b_M : float, "auto" or None, default="auto"
        The radius of the Frobenius ball onto which each weight matrix is projected
        after every update. None leaves the weights free. "auto" widens the ball while
        held-out rows gain from it, and then trains on all rows.
    weight_decay : float, default=0.0
        Each step multiplies the weight matrices by `1 - rate * weight_decay`.
    ema_decay : float or None, default=None
        If set, predict with a moving average of the weights that has this decay.
    callbacks : list of skorch callbacks or None, default=None
        Copied for each call to `fit` or `partial_fit`. They see the final fit, on the
        scaled data, and not the radius search.
    device : str or torch.device, default="auto"
        Where to train. "auto" takes a CUDA device, if there is one, for large networks.
    standardize : bool, default=True
        Whether to scale each column by its median and interquartile range, fill
        blanks, and scale y by its median and median deviation (for "poisson", by its
        mean alone). False feeds the network what you pass.
    clip_inputs : float or None, default=3.0
        Where scaled inputs saturate, smoothly. It tames wild cells and flattens
        extrapolation. Ignored with `standardize=False`.
    fit_intercept : bool, default=True
        Whether the layers have biases. Ignored with a `module`.
    module : torch.nn.Module, object with a `build` method, or None, default=None
        Your own network in place of the MLP. It is copied, never changed.
        `build(input_shape, n_outputs)` must return a new module.
    loss_scale : float or "auto", default="auto"
        The threshold of "huber", "cauchy" and "tukey", in the units of y. "auto"
        follows the residuals. Ignored by the other losses.
    quantile : float, default=0.5
        The quantile to estimate. Ignored unless `loss="quantile"`.

    Attributes
    ----------
    b_M_ : float or None
        The radius used.
    loss_scale_ : float, ndarray of shape (n_outputs,) or None
        The threshold used, in the units of y. None for a loss without one.
    coefs_ : list of ndarray of shape (fan_in, fan_out)
        Copies of the weight matrices. They act on the scaled inputs.
    intercepts_ : list of ndarray of shape (fan_out,)
        Copies of the biases, or zeros.
    input_center_ : ndarray of shape (n_features_in_,)
        What is subtracted from each column.
    input_scale_ : ndarray of shape (n_features_in_,)
        What each column is then divided by.
    target_center_ : ndarray of shape (n_outputs,)
        What is subtracted from y.
    target_scale_ : ndarray of shape (n_outputs,)
        What y is then divided by.
    net_ : skorch.NeuralNet
        The fitted net, from scaled inputs to scaled outputs.
    loss_ : float
        The last training loss, on the scaled data and with the L2 penalty.
    loss_curve_ : list of float
        The training loss of each iteration, the radius search included.
    best_loss_ : float or None
        The least training loss. None after early stopping.
    validation_scores_ : list of float or None
        Minus the validation loss of each epoch after the radius search. None without
        validation rows.
    best_validation_score_ : float or None
        The highest of the last fit's `validation_scores_`.
    n_iter_ : int
        The iterations of the last call, the radius search included.
    t_ : int
        The number of rows trained on, counted again in each iteration.
    n_layers_ : int
        The number of layers, with the input and the output.
    n_outputs_ : int
        The number of outputs.
    out_activation_ : str
        "exp" for the Poisson loss, and "identity" otherwise.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names, if X had names that are all strings.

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

    _rules: ClassVar[dict[str, Rule]] = SHARED_RULES | {
        "loss": one_of(LOSS_NAMES, or_callable=True),
        "loss_scale": positive("auto"),
        "quantile": number(0, 1, "neither"),
    }
    _objective_class: ClassVar[type[RegressionObjective]] = RegressionObjective
    _records: ClassVar[dict[str, type]] = BaseMLP._records | {
        "_target_scaling": TargetScaling,
        "_noise": NoiseProfile,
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

    def _check_target(self, y: Any, reset: bool) -> NDArray:
        y = check_numeric_target(y)
        if self.loss == "poisson" and y.min() < 0:
            raise ValueError(f"loss='poisson' needs y >= 0, but y holds {y.min()}.")
        if not reset and y.shape[1] != self._architecture.n_outputs:
            raise ValueError(
                f"y has {y.shape[1]} outputs, but the model has "
                f"{self._architecture.n_outputs}."
            )
        return y

    def _prepare_target(self, sample: Sample, reset: bool) -> None:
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

        if len(sample.y) > _MAX_ROWS_TO_DESCRIBE:
            rng = np.random.default_rng(0)
            sample = sample.take(
                rng.choice(len(sample.y), _MAX_ROWS_TO_DESCRIBE, False)
            )
        fitted = self._in_target_units(self._outputs(sample.X)), sample.y, sample.weight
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
