"""What the two estimators share."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from skrobust._arrays import to_array
from skrobust._checks import Rule, check_parameters
from skrobust._estimators import building
from skrobust._estimators.sizing import check_size, is_blend
from skrobust._estimators.wrappers import Unwrapped, unwrap_all
from skrobust._fit.kinds import Kind
from skrobust._fit.plan import Data, Parameters, Plan
from skrobust._fit.train import OutOfFold, train
from skrobust._loss.base import LogLink, Loss
from skrobust._model import saving
from skrobust._model.fitted import FittedModel, Transport
from skrobust._model.targets import TargetMap
from skrobust._render.columns import columns_as_html
from skrobust._table.feature_map import FeatureMap
from skrobust._table.reading import as_table
from skrobust._table.sample import Sample, dense
from skrobust._table.statistics import ColumnRule, capped
from skrobust._table.validation import weighted_sample

if TYPE_CHECKING:
    import torch


class BaseMLP(Parameters, BaseEstimator, ABC):
    """Turns parameters into a plan and a new model, and keeps what training returns.

    A subclass says how to read its targets, and what to minimise.
    """

    # As with a group splitter, groups that a search is given arrive unasked.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    _rules: ClassVar[dict[str, Rule]]
    _column_rule: ClassVar[ColumnRule]
    _kinds: ClassVar[Sequence[Kind]]

    @abstractmethod
    def _read_target(self, y: Any, known: Any) -> tuple[NDArray, Any]:
        """Return y as rows keep it, and what `_target_map` needs to know of it.

        `known` is the `TargetMap` that training goes on with, or None.
        """

    @abstractmethod
    def _target_map(self, sample: Sample, known: Any, incremental: bool) -> TargetMap:
        """Fit the map, or bring the one from `_read_target` up to date."""

    @abstractmethod
    def _objective(
        self, plan: Plan, feature_map: FeatureMap, targets: Any
    ) -> tuple[Loss, Transport]:
        """Return the loss, and the penalty on moving rows."""

    @abstractmethod
    def _completed(self, plan: Plan, model: FittedModel) -> Plan:
        """Add what the subclass's own parameters say."""

    @abstractmethod
    def _doubts(
        self, model: FittedModel, sample: Sample, unseen: OutOfFold | None
    ) -> Iterator[str]:
        """Yield a warning wherever the loss may have written real rows off."""

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Train the network.

        If this raises, or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : {DataFrame, array-like, sparse matrix} of shape (n_samples, n_features)
            Numbers, categories, text and dates, from pandas, polars, Arrow or NumPy.
            Blank numbers are allowed unless `standardize=False`.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights, which also weigh the scaling. A row of weight 0 is dropped.
        X_val, y_val, sample_weight_val : array-like, default=None
            Your own validation rows. The radius search, early stopping and callbacks
            use them in place of a split, and they are never trained on.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group, such as a patient's, stay on one side of every split.
            A splitter in `cv` gets them too.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        validation = X_val, y_val, sample_weight_val
        return self._train(X, y, sample_weight, validation, groups, incremental=False)

    def encode(self, X: Any) -> NDArray:
        """Return X as the numbers that the module from `to_torch` takes.

        Parameters
        ----------
        X : {DataFrame, array-like, sparse matrix} of shape (n_samples, n_features)
            The features.

        Returns
        -------
        features : ndarray of shape (n_samples, n_inputs)
            In float64. A number stays as it is, with NaN for a blank. A category, a
            text or a date becomes several columns. `to_torch().input_names` names them.
        """
        return dense(fitted_model(self).feature_map.read(X)).astype(np.float64)

    def to_torch(self, dtype: Any = None, device: Any = "cpu") -> "torch.nn.Module":
        """Return the whole model, scaling included, as an independent torch module.

        Parameters
        ----------
        dtype : torch.dtype or None, default=None
            The dtype of the module and of its inputs. None is float64. In float32, a
            column with a large offset, such as a timestamp, loses digits before it is
            centred.
        device : str or torch.device, default="cpu"
            Where to put the module.

        Returns
        -------
        module : torch.nn.Module
            In eval mode, and differentiable. It maps what `encode` returns, which for
            a table of numbers is the table itself, to predictions of shape
            (n_samples, n_outputs) or to logits of shape (n_samples, n_classes). With
            two classes, the first logit is zero. Its attribute `input_names` names its
            input columns.
        """
        from skrobust.nn._converting import whole_module

        return whole_module(fitted_model(self), dtype, device)

    @property
    def net_(self) -> Any:
        # Built when it is first asked for, because it imports torch.
        state = self.__dict__
        if "_model" not in state:
            raise NotFittedError(f"This {type(self).__name__} has no net_ before fit.")
        if state["_net"] is None:
            from skrobust._fit.backends.torch.net import fitted_net

            state["_net"] = fitted_net(state["_model"], state["_callbacks"])
        return state["_net"]

    @property
    def feature_importances_(self) -> NDArray:
        model = fitted_model(self)
        if reason := model.why_no_histograms:
            raise AttributeError(f"This model has no feature_importances_: {reason}.")
        return model.importances.copy()

    def _train(
        self,
        X: Any,
        y: Any,
        weight: Any,
        validation: tuple[Any, Any, Any] = (None, None, None),
        groups: Any = None,
        *,
        incremental: bool,
        known: Any = None,
    ) -> Self:
        """Nothing of the estimator changes before `_adopt`."""
        self._check_parameters()
        state = vars(self) if incremental or self.warm_start else {}
        earlier, callbacks = state.get("_model"), state.get("_callbacks")
        shared = {one.name: getattr(self, one.name) for one in fields(Parameters)}
        plan = Plan(**shared, incremental=incremental, last_callbacks=callbacks)
        if earlier is None and is_blend(plan):
            plan = replace(plan, kinds=self._kinds)
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is "
                "None."
            )
        y, known = self._read_target(y, earlier.targets if earlier else known)
        X = as_table(X)
        if not incremental:
            weight = building.without_totals(X, y, weight)
        if earlier is None:
            reader, rows = building.new_reader(plan, type(self).__name__, X, y, weight)
        else:
            reader = earlier.feature_map.reader
            rows = reader.read(X)
        given = weighted_sample(rows, y, weight, **plan.splits_of(X, y, groups))
        if earlier is None and self.module is None:
            n_outputs = y.shape[1] if known is None else known.n_outputs
            check_size(plan, given.X.shape, n_outputs)
        data = Data.of(plan, given, reader.likeness, validation[0] is not None)
        typical = data.trained._replace(weight=capped(data.trained.weight))
        targets = self._target_map(data.trained, known, incremental)
        random_state = check_random_state(self.random_state)
        if earlier is None:
            feature_map, features = building.new_feature_map(
                plan, reader, typical, type(self)._column_rule
            )
            loss, transport = self._objective(plan, feature_map, targets)
            network = building.new_network(
                plan,
                feature_map,
                typical._replace(X=features),
                targets,
                loss,
                random_state,
            )
            start = FittedModel(feature_map, network, targets, loss, transport)
        else:
            loss, transport = self._objective(plan, earlier.feature_map, targets)
            building.check_can_continue(plan, earlier, loss)
            start = replace(earlier, targets=targets, loss=loss, transport=transport)
            features = start.feature_map.features_to_train_on(typical)
        held_out = _validation_sample(start, *validation)
        data = data.encoded(start.feature_map, features, held_out)
        seed = random_state.randint(2**31 - 1)
        sources, blanks = start.feature_map.sources, start.feature_map.scaling.indicated
        plan = replace(plan, input_groups=np.r_[sources, sources[blanks]])
        plan = self._completed(plan, start)
        outcome = train(plan, start, data, given, seed)
        model = outcome.model
        if not (incremental and earlier):
            for doubt in self._doubts(model, data.given, outcome.out_of_fold):
                warnings.warn(doubt, stacklevel=3)
        if not (incremental or outcome.converged or self.max_iter is None):
            warnings.warn(
                f"Training used all of max_iter={self.max_iter} (or of max_fun) while "
                f"the loss was still improving by more than tol={self.tol}. Raise it, "
                "or leave the budget to max_iter=None.",
                ConvergenceWarning,
                stacklevel=3,
            )
        progress = model.progress.after(start.progress)
        self._adopt(replace(model, progress=progress), outcome.callbacks)
        if (receiver := vars(self).get("_out_of_fold")) is not None:
            receiver.append(outcome.out_of_fold)
        return self

    def _check_parameters(self) -> None:
        check_parameters(self, self._rules)
        for hint in self._hints():
            warnings.warn(hint, stacklevel=4)

    def _hints(self) -> Iterator[str]:
        """Yield a message for each parameter that looks like another library's."""
        if self.epsilon >= 1:
            yield (
                f"epsilon={self.epsilon} is Adam's guard against division by zero, and "
                "this large it stalls training. For the threshold of a robust loss, "
                "set loss_scale, in the units of y."
            )

    def _adopt(self, model: FittedModel, callbacks: Any) -> None:
        """In one assignment, so that another thread never sees half of a refit."""
        attributes = _fitted_attributes(model)
        attributes |= {"_model": model, "_callbacks": callbacks, "_net": None}
        attributes["_fitted_names"] = (*attributes, "_fitted_names")
        self.__dict__ = self._unfitted_state() | attributes

    def _unfitted_state(self) -> dict[str, Any]:
        state = dict(vars(self))
        fitted = state.get("_fitted_names", ())
        return {name: value for name, value in state.items() if name not in fitted}

    @property
    def _repr_html_(self) -> Callable[[], str]:
        diagram = super()._repr_html_  # Absent if scikit-learn is set to show text.
        return lambda: diagram() + self._columns_as_html()

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**kwargs)
        if "text/html" in bundle:
            bundle["text/html"] += self._columns_as_html()
        return bundle

    def _columns_as_html(self) -> str:
        model = vars(self).get("_model")
        return "" if model is None else columns_as_html(model.feature_map)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = bool(self.standardize)
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return saving.saved(self._unfitted_state(), vars(self).get("_model"))

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes, model = saving.loaded(state, type(self).__name__)
        # A parameter that the state lacks gets its default from the class.
        self.__dict__.update(attributes)
        if model is not None:
            self._adopt(model, callbacks=None)


def can_partial_fit(estimator: BaseMLP) -> bool:
    if estimator.solver == "lbfgs":
        raise AttributeError("partial_fit needs solver='adam' or 'sgd', not 'lbfgs'.")
    return True


def fitted_model(estimator: BaseMLP) -> FittedModel:
    """Return an estimator's model. Read it once: a refit replaces it as a whole."""
    check_is_fitted(estimator)
    return vars(estimator)["_model"]


def models_inside(estimator: Any, caller: str) -> list[Unwrapped]:
    """Find our estimator in its wrappers. A calibrator has one for each fold."""
    found = unwrap_all(estimator)
    if not isinstance(inner := found[0].estimator, BaseMLP):
        raise TypeError(
            f"{caller} cannot see through {type(inner).__name__}. It takes "
            "RobustMLPRegressor and WDROClassifier, alone or inside a Pipeline, a "
            "refitted search, a FrozenEstimator, a TransformedTargetRegressor, a "
            "CalibratedClassifierCV or a fixed or tuned threshold."
        )
    check_is_fitted(inner)
    return found


def fit_out_of_fold(
    estimator: BaseMLP, X: Any, y: NDArray, groups: NDArray
) -> OutOfFold | None:
    """Fit, and return what the members made of the rows that each held out.

    A plain `fit` drops that, since a model keeps nothing of single rows.
    """
    received: list[OutOfFold | None] = []
    estimator.__dict__["_out_of_fold"] = received
    estimator.fit(X, y, groups=groups)
    del estimator.__dict__["_out_of_fold"]
    return received[-1]


def _validation_sample(
    model: FittedModel, X: Any, y: Any, weight: Any
) -> Sample | None:
    if X is None and y is None and weight is None:
        return None
    if X is None or y is None:
        raise ValueError("Validation rows need both X_val and y_val.")
    rows = model.feature_map.reader.read(X)
    return weighted_sample(rows, model.targets.read(y), weight)


def _fitted_attributes(model: FittedModel) -> dict[str, Any]:
    """The weights and scales are copies, so that changing one changes nothing."""
    coefs, intercepts = model.network.layers()
    feature_map, targets, progress = model.feature_map, model.targets, model.progress
    attributes = feature_map.reader.attributes()
    if targets.is_classifier:
        is_logistic = targets.has_independent_logits
        attributes["classes_"] = targets.classes
        attributes["class_weight_"] = targets.class_weight
        attributes["lambda_grad_"] = model.transport.lambda_grad
        attributes["out_activation_"] = "logistic" if is_logistic else "softmax"
    else:
        loss: Any = model.loss
        threshold = None
        if loss.efficient_scale is not None:
            threshold = to_array(loss.scale) * targets.unit
            threshold = threshold.item() if threshold.size == 1 else threshold
        attributes["link_"] = "log" if type(targets.link) is LogLink else "identity"
        attributes["loss_scale_"] = threshold
        attributes["target_center_"] = targets.center.copy()
        attributes["target_scale_"] = targets.scale.copy()
        attributes["out_activation_"] = targets.link.inverse_name
    return attributes | {
        "column_kinds_": feature_map.reader.kinds,
        "column_readings_": feature_map.reader.readings,
        "b_M_": model.summary.radius,
        "n_members_": model.network.n_members,
        "hidden_layer_sizes_": model.network.hidden_layer_sizes,
        "coefs_": coefs,
        "intercepts_": intercepts,
        "n_layers_": len(coefs) + 1,
        "n_outputs_": model.network.n_outputs,
        "input_center_": feature_map.by_column(feature_map.scaling.center),
        "input_scale_": feature_map.by_column(feature_map.scaling.scale),
        "n_iter_": progress.n_iter,
        "t_": progress.rows_seen,
        "loss_": progress.losses[-1],
        "loss_curve_": progress.losses,
        "best_loss_": progress.best_loss,
        "validation_scores_": progress.validation_scores,
        "best_validation_score_": progress.best_validation_score,
    }
