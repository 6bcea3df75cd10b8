"""The public attributes that describe a fitted model."""

from typing import Any

from skrobust._arrays import to_array
from skrobust._model.fitted import FittedModel
from skrobust._model.targets import ClassTargets, NumericTargets


def fitted_attributes(model: FittedModel) -> dict[str, Any]:
    """The weights and scales are copies, so that changing one changes nothing."""
    coefs, intercepts = model.network.layers()
    feature_map, progress = model.feature_map, model.progress
    of_targets: Any = _of_classes if model.targets.is_classifier else _of_numbers
    return {
        **feature_map.reader.attributes(),
        **of_targets(model),
        "column_kinds_": feature_map.reader.kinds,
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


def _of_numbers(model: FittedModel[NumericTargets]) -> dict[str, Any]:
    targets, threshold = model.targets, None
    loss: Any = model.loss
    if loss.efficient_scale is not None:
        threshold = to_array(loss.scale) * targets.scale
        threshold = threshold.item() if threshold.size == 1 else threshold
    return {
        "loss_scale_": threshold,
        "target_center_": targets.center.copy(),
        "target_scale_": targets.scale.copy(),
        "out_activation_": targets.link.inverse_name,
    }


def _of_classes(model: FittedModel[ClassTargets]) -> dict[str, Any]:
    targets = model.targets
    return {
        "classes_": targets.classes,
        "class_weight_": targets.class_weight,
        "lambda_grad_": model.transport.lambda_grad,
        "out_activation_": "logistic" if targets.has_independent_logits else "softmax",
    }
