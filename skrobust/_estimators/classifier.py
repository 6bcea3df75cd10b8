"""The Wasserstein-robust classifier."""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from skrobust._checks import Rule, brief, number
from skrobust._estimators.base import BaseMLP, can_partial_fit, fitted_model
from skrobust._estimators.docstrings import with_shared_docs
from skrobust._estimators.parameters import CLASSIFIER_RULES
from skrobust._fit.kinds import CLASSIFIER_KINDS, Kind
from skrobust._fit.perturbation import Perturbation
from skrobust._fit.plan import Plan
from skrobust._fit.train import OutOfFold
from skrobust._loss.base import Loss
from skrobust._model.fitted import FittedModel, Transport
from skrobust._model.losses import classification_loss
from skrobust._model.targets import ClassTargets, TargetMap
from skrobust._model.uncertainty import judging
from skrobust._model.uncertainty.label_noise import WORTH_A_LOOK
from skrobust._table.feature_map import FeatureMap
from skrobust._table.per_column import per_column
from skrobust._table.sample import Sample
from skrobust._table.settle.targets import as_classes
from skrobust._table.statistics import ColumnRule, center_and_winsorized_deviation
from skrobust._table.validation import (
    check_class_count,
    check_labels,
    class_weights,
)
from skrobust.nn import CellReplacement, GaussianNoise

# These four were chosen on five public tables of numbers. Strong noise on a few rows
# guards a wider margin than weak noise on all, and the other rows keep the fine detail.
_LAMBDA_FOR_TABLES = 0.02
_NOISE_FOR_TABLES = 0.4
_NOISY_ROWS_FOR_TABLES = 0.2
_WILD_CELLS_FOR_TABLES = 0.01
# The share of its log loss that a blend may pay for robustness, if all inputs can move.
_PRICE = 0.07
# The penalty triples a step's cost, so members pay it at every fourth, four times over.
_STEPS_PER_PENALTY = 4
# Kwon et al.'s value. The penalty sums over far more inputs than a table has.
_LAMBDA_FOR_IMAGES = 0.004


@with_shared_docs
@dataclass(repr=False, eq=False)
class WDROClassifier(ClassifierMixin, BaseMLP):
    """A neural network classifier that is trained to withstand noise in its inputs.

    It runs Algorithm 1 of Kwon, Kim, Won and Paik, "Principled Learning Method for
    Wasserstein Distributionally Robust Optimization with Local Perturbations": it
    perturbs each batch, and penalises the gradient of each row's loss in that row. It
    takes every parameter of :class:`~sklearn.neural_network.MLPClassifier`, and applies
    them to the scaled data.

    Penalties, radii and `augment` act on the scaled inputs: a unit is a column's
    standard deviation, taken without its wildest values and at most two interquartile
    ranges, or, with `standardize=False`, its own unit. Only numbers move: categories,
    text and dates stay as they are.

    Parameters
    ----------
    %(network)s
    loss : {"log_loss", "gce"} or callable, default="log_loss"
        "gce" is the generalised cross-entropy with q = 0.7. It is bounded, for wrong
        labels, and each stage of training starts on the log loss. A callable maps
        logits and target probabilities, of shape (n_rows, n_outputs), to one value a
        row. Two classes share one logit.
    %(training)s
    lambda_grad : float, "auto" or None, default="auto"
        The weight of the mean squared norm of the input gradients. 0 or None turns the
        penalty off. "auto" is 0.02 for a table, 0.004 for images, and off with a
        `wasserstein_radius`. In a blend only the cautious members have it. Without a
        blend, it is less the more of a table is not numbers.
    wasserstein_radius : float or None, default=None
        If set, minimise Theorem 4's surrogate for the worst risk within this
        Wasserstein distance, in place of the penalty `lambda_grad`.
    wasserstein_order : float, default=2.0
        The order p of that distance, above 1 and possibly `math.inf`. Ignored without
        `wasserstein_radius`.
    transport_norm : {"l2", "linf", "l1"}, default="l2"
        The norm in which rows move. Gradients are measured in its dual. Ignored
        without a penalty or a radius.
    perturbation_scale : float, sequence, mapping or None, default=None
        How far each column may move, relative to 1, in the penalty, the surrogate and
        `augment`. 0 fixes a column, under mixup too. A mapping takes column names or
        positions. It also sets the unit of a report's radii.
    mixup : float, pair of float or None, default=None
        The parameters of the Beta distribution by which each row is mixed with
        another. None is off.
    augment : callable, list of callables, "auto" or None, default="auto"
        Any other perturbation: `augment(X, generator)` maps a scaled batch and a
        `torch.Generator` to a batch. :mod:`skrobust.nn` has `GaussianNoise`,
        `CellReplacement` and `FlipAndCrop`. "auto" adds
        `GaussianNoise(0.4, share=0.2)` and `CellReplacement(0.01)`, or less as for
        `lambda_grad`, to the penalty on a standardised table, unless `mixup` is on or
        the solver is "lbfgs". Otherwise it is None.
    label_smoothing : float, default=0.0
        The share of each training label that is spread evenly over all classes.
    class_weight : dict, "balanced" or None, default=None
        Multiplies each row's weight in the loss. "balanced" gives every class the same
        total. Not for several labels a row.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes or, with several labels a row, the labels' positions.
    class_weight_ : ndarray of shape (n_classes,)
        The weight of each class.
    lambda_grad_ : float
        The weight of the penalty that was used, in a blend by its cautious members.
    out_activation_ : str
        "softmax" for three or more classes, and "logistic" otherwise.
    %(attributes)s

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skrobust import WDROClassifier
    >>> from skrobust.robustness import gaussian_noise
    >>> X, y = load_wine(return_X_y=True)
    >>> model = WDROClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.score(gaussian_noise(X[1::2], 0.3, random_state=0), y[1::2]) > 0.9
    True
    """

    loss: Any = field(default="log_loss", kw_only=True)
    _: KW_ONLY
    lambda_grad: float | Literal["auto"] | None = "auto"
    learning_rate_init: float = 0.02
    encoding_bins: int | Literal["auto", "mixed"] | None = "mixed"
    wasserstein_radius: float | None = None
    wasserstein_order: float = 2.0
    transport_norm: Literal["l2", "linf", "l1"] = "l2"
    perturbation_scale: Any = None
    mixup: float | tuple[float, float] | None = None
    augment: Any = "auto"
    label_smoothing: float = 0.0
    class_weight: dict[Any, float] | Literal["balanced"] | None = None

    _rules: ClassVar[dict[str, Rule]] = CLASSIFIER_RULES
    _kinds: ClassVar[Sequence[Kind]] = CLASSIFIER_KINDS
    # A unit of perturbation should be what users mean by one: a standard deviation.
    _column_rule: ClassVar[ColumnRule] = center_and_winsorized_deviation

    @available_if(can_partial_fit)
    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """Train for one epoch on the given rows.

        The first call fixes the scaling, so give it a representative chunk. There is
        no radius search and no early stopping. Not available with `solver="lbfgs"`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights.
        classes : array-like of shape (n_classes,), default=None
            All classes that will ever occur. The first call needs it.

        Returns
        -------
        self : object
            The updated estimator.
        """
        named = None if classes is None else np.unique(classes)
        if self.__sklearn_is_fitted__():
            known = fitted_model(self).targets.classes.tolist()
            if named is not None and named.tolist() != known:
                raise ValueError(
                    f"classes={brief(named.tolist())} differs from {brief(known)}, "
                    "which the model was first trained on."
                )
        elif named is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        elif self.class_weight == "balanced":
            raise ValueError(
                "A stream's first chunk cannot tell class_weight='balanced'. Pass a "
                "dict, such as one from sklearn.utils.compute_class_weight."
            )
        return self._train(X, y, sample_weight, incremental=True, known=named)

    def decision_function(self, X: Any) -> NDArray:
        """Return the logits.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The features.

        Returns
        -------
        logits : ndarray of shape (n_samples, n_classes) or (n_samples,)
            With two classes, the log odds of the second.
        """
        logits = fitted_model(self).outputs_for(X)
        return logits[:, 0] if logits.shape[1] == 1 else logits

    def predict_log_proba(self, X: Any) -> NDArray:
        """Return the logarithm of `predict_proba`, which stays finite.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The features.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        exact = self._log_probabilities(X)
        # Equal to log(predict_proba) to the last digit, wherever that is finite.
        return np.log(np.exp(exact), out=exact, where=exact > -700)

    def predict_proba(self, X: Any) -> NDArray:
        """Return each class's probability or, with several labels, each label's.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The features.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        return np.exp(self._log_probabilities(X))

    def predict(self, X: Any) -> NDArray:
        """Return the likeliest class or, with several labels, 0 or 1 for each.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The features.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_labels)
            The predictions.
        """
        return fitted_model(self).predict(X)

    def flag_outliers(
        self, X: Any, y: ArrayLike, threshold: float = WORTH_A_LOOK
    ) -> NDArray:
        """Tell for each row whether its label is suspect.

        A label is judged by its probability, and by how often `fit` found held-out
        labels to be wrong, so one row can be judged alone. The model has learnt its
        training labels in part: for those, :func:`audit` finds more.
        :func:`skrobust.metrics.outlier_scores` gives the scores.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            The labels to judge. One that is not among `classes_` is flagged.
        threshold : float, default=0.25
            What a label's estimated chance of being wrong must exceed, in (0, 1).

        Returns
        -------
        flags : ndarray of bool of shape (n_samples,)
            True where any of the row's labels is suspect.
        """
        number(0, 1, closed="neither")("threshold", threshold)
        return judging.label_scores(fitted_model(self), X, y).max(axis=1) > threshold

    def _log_probabilities(self, X: Any) -> NDArray:
        model = fitted_model(self)
        return model.targets.log_probabilities(model.outputs_for(X))

    def score(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the accuracy of the predictions.

        Parameters
        ----------
        X : {DataFrame, array-like, sparse matrix} of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            The labels, which are read as in `fit`.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights.

        Returns
        -------
        score : float
            As from :func:`sklearn.metrics.accuracy_score`.
        """
        labels = as_classes(check_labels(y), fitted_model(self).targets.classes)
        return super().score(X, labels, sample_weight)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        is_penalised = self.lambda_grad not in ("auto", None, 0)
        if self.wasserstein_radius is not None and is_penalised:
            raise ValueError(
                f"wasserstein_radius={self.wasserstein_radius} replaces the penalty "
                f"lambda_grad={self.lambda_grad}. Give only one of them."
            )
        is_random = self.mixup is not None or self._own_augmentations()
        if self.solver == "lbfgs" and is_random:
            raise ValueError(
                "solver='lbfgs' needs a fixed objective, and mixup and augment are "
                "random. Set them to None, or use solver='adam'."
            )

    def _read_target(self, y: Any, known: Any) -> tuple[NDArray, Any]:
        """`known` may also be the classes that `partial_fit` was given."""
        labels = check_labels(y, for_new_model=known is None)
        if not isinstance(known, ClassTargets):
            if known is not None:
                classes = known
            elif labels.ndim == 1:
                classes = np.unique(labels)
            else:
                classes = np.arange(labels.shape[1])
            check_class_count(len(classes) if labels.ndim == 1 else 2)
            known = ClassTargets(classes, labels.ndim == 2, np.ones(len(classes)))
        return known.positions(labels), known

    def _target_map(self, sample: Sample, known: Any, incremental: bool) -> TargetMap:
        if self.class_weight is None:
            return replace(known, class_weight=np.ones(len(known.classes)))
        if known.multilabel:
            raise ValueError(
                "class_weight needs one label a row. With several, use sample_weight."
            )
        if incremental and self.class_weight == "balanced":
            return known
        weights = class_weights(
            self.class_weight, known.classes, sample.y, sample.weight
        )
        return replace(known, class_weight=weights)

    def _objective(
        self, plan: Plan, feature_map: FeatureMap, targets: Any
    ) -> tuple[Loss, Transport]:
        if self.lambda_grad != "auto":
            strength = float(self.lambda_grad or 0)
        elif len(feature_map.scaling.row_shape) == 1:
            strength = _LAMBDA_FOR_TABLES * _reach(plan, feature_map) ** 2
        else:
            strength = _LAMBDA_FOR_IMAGES
        scale, names = self.perturbation_scale, feature_map.column_keys
        if scale is not None:
            scale = per_column(scale, names, 1.0, "perturbation_scale")
        return classification_loss(self.loss, targets.multilabel), Transport(
            scale=feature_map.perturbation_scale(scale),
            lambda_grad=strength if self.wasserstein_radius is None else 0.0,
            radius=float(self.wasserstein_radius or 0),
            order=float(self.wasserstein_order),
            norm=str(self.transport_norm),
        )

    def _completed(self, plan: Plan, model: FittedModel) -> Plan:
        augment = copy.deepcopy(self._own_augmentations())
        is_table = len(model.feature_map.scaling.row_shape) == 1 and self.standardize
        is_free = self.augment == "auto" and not self.mixup and self.solver != "lbfgs"
        # The penalty hardly acts on rows that are surely right, and noise does.
        if is_automatic := bool(is_table and is_free and model.transport.lambda_grad):
            reach = _reach(plan, model.feature_map)
            augment = [
                GaussianNoise(_NOISE_FOR_TABLES * reach, _NOISY_ROWS_FOR_TABLES),
                CellReplacement(_WILD_CELLS_FOR_TABLES * reach**2),
            ]
        mixup = None if self.mixup is None else np.broadcast_to(self.mixup, 2).tolist()
        targets = model.targets
        n_answers = 2 if targets.has_independent_logits else targets.n_outputs
        changes = Perturbation(
            augment, mixup, float(self.label_smoothing), n_answers, is_automatic
        )
        is_unasked = bool(self.lambda_grad == "auto" and model.transport.lambda_grad)
        steps = _STEPS_PER_PENALTY if is_unasked and model.network.n_members > 1 else 1
        return replace(
            plan,
            perturbation=changes,
            steps_per_penalty=steps,
            is_cautious_unasked=is_unasked,
            price_of_robustness=_PRICE
            * float(model.feature_map.is_movable.mean()) ** 2,
        )

    def _own_augmentations(self) -> list[Any]:
        if isinstance(self.augment, (list, tuple)):
            return list(self.augment)
        return [] if self.augment in ("auto", None) else [self.augment]

    def _doubts(
        self, model: FittedModel, sample: Sample, unseen: OutOfFold | None
    ) -> Iterator[str]:
        targets = model.targets
        if model.loss.supremum == math.inf or targets.multilabel:
            return
        common = targets.classes[np.flatnonzero(np.bincount(sample.y) >= 5)]
        predicted = model.predictions(sample.X)
        if ignored := np.setdiff1d(common, predicted).tolist():
            yield (
                f"loss={self.loss!r} never predicts {brief(ignored)}: it may have "
                "taken a rare class for wrong labels. Set class_weight='balanced', "
                "or use loss='log_loss'."
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _reach(plan: Plan, feature_map: FeatureMap) -> float:
    """Return the share of the features that may move.

    Where most are fixed, smoothness in the rest guards little of a row, and costs as
    much accuracy as ever. So the automatic noise and penalty shrink with this share,
    unless the held-out rows can weigh them against a kind that has none.
    """
    return 1.0 if len(plan.kinds) > 1 else float(feature_map.is_movable.mean())
