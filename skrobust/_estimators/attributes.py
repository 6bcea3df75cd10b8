"""The public attributes that describe a fitted model."""

from typing import Any

from skrobust._arrays import to_array
from skrobust._model.fitted import FittedModel


def fitted_attributes(model: FittedModel) -> dict[str, Any]:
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
            threshold = to_array(loss.scale) * targets.scale
            threshold = threshold.item() if threshold.size == 1 else threshold
        attributes["loss_scale_"] = threshold
        attributes["target_center_"] = targets.center.copy()
        attributes["target_scale_"] = targets.scale.copy()
        attributes["out_activation_"] = targets.link.inverse_name
    return attributes | {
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
