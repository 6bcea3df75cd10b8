"""A fitted model as a graph: from features to inputs, outputs and predictions."""

from collections.abc import Callable

import numpy as np
import onnx

from skrobust._estimators.fingerprint import fingerprint
from skrobust._estimators.predictor import Predictor
from skrobust._export.classes import add_classes
from skrobust._export.columns import ROWS, read_features
from skrobust._export.graph import Value, concatenate
from skrobust._loss.base import Link, LogLink
from skrobust._model.fitted import FittedModel
from skrobust._model.perceptron import LEAKY_SLOPE, Perceptron
from skrobust._model.ramps import Ramps
from skrobust._model.targets import NumericTargets
from skrobust._table.scaling import InputScaling

_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "identity": lambda x: x,
    "logistic": Value.logistic,
    "tanh": lambda x: x.op("Tanh"),
    "relu": lambda x: x.op("Relu"),
    "leaky_relu": lambda x: x.at_least(x * LEAKY_SLOPE),
}
_INVERSE_LINKS: dict[type, Callable[[Value], Value]] = {
    Link: lambda x: x,
    LogLink: lambda x: x.op("Exp"),
}


def onnx_model(predictor: Predictor) -> onnx.ModelProto:
    """Return what `predict` computes, in float64, for built-in networks."""
    cores = (each.core for each in predictor.nested())
    # The folds of a calibrator around a frozen model share it.
    models = {id(core): core for core in cores if isinstance(core, FittedModel)}
    features = read_features([model.feature_map for model in models.values()])
    outputs = {
        key: _model_outputs(models[key], own)
        for key, own in zip(models, features, strict=True)
    }
    core = predictor.core
    if isinstance(core, FittedModel) and isinstance(core.targets, NumericTargets):
        _add_prediction(core.targets, outputs[id(core)])
    else:
        add_classes(predictor, lambda model: outputs[id(model)])
    content = features[0].graph.to_model()
    onnx.helper.set_model_props(content, {"fingerprint": fingerprint(predictor)})
    return content


def _model_outputs(model: FittedModel, features: Value) -> Value:
    feature_map = model.feature_map
    assert isinstance(model.network, Perceptron)
    outputs = _outputs(model.network, _scaled(feature_map.scaling, features))
    # A graph cannot raise, so a row that `predict` would refuse gets NaN.
    is_refused = features.op("IsInf", dtype=bool)
    if not feature_map.reader.allows_blanks:
        is_refused |= features.isnan() & feature_map.is_number
    is_refused = is_refused.astype(np.int64).sum(1, keepdims=True) > 0
    return outputs.replace(is_refused, np.nan)


def _scaled(scaling: InputScaling, features: Value) -> Value:
    """Do what `InputScaler` does."""
    is_blank = features.isnan()
    scaled = ((features - scaling.center) / scaling.scale).replace(is_blank, 0)
    if scaling.clip is not None:
        ratio = (scaled / scaling.clip).clip(-1e9, 1e9)
        scaled = ratio * scaling.clip / (ratio * ratio + 1).op("Sqrt")
    if not len(scaling.indicated):
        return scaled
    return concatenate([scaled, is_blank.take(scaling.indicated, 1).astype(float)], 1)


def _with_ramps(ramps: Ramps, inputs: Value) -> Value:
    values, ends = inputs.take(ramps.columns, axis=1), (ramps.starts, ramps.ends)
    low, high, slope = ramps.tails
    rises = (values.clip(*ends) - np.clip(0, *ends)) * ramps.slopes
    return concatenate([inputs, rises + (values - values.clip(low, high)) * slope], 1)


def _outputs(network: Perceptron, inputs: Value) -> Value:
    """Return the members' mean. They lie along a leading axis, even if only one."""
    values = inputs if network.ramps is None else _with_ramps(network.ramps, inputs)
    for depth, weight in enumerate(network.weights):
        if depth:
            values = _ACTIVATIONS[network.activation](values)
        values = values @ weight.mT
        if network.biases:
            values += network.biases[depth].mT
    return (values * network.member_shares[:, None, None]).sum(0)


def _add_prediction(targets: NumericTargets, outputs: Value) -> None:
    if (inverse := _INVERSE_LINKS.get(type(targets.link))) is None:
        raise ValueError(
            "to_onnx knows the identity and the log link, and this model's loss has a "
            f"{type(targets.link).__name__}. Pass model.to_torch() to "
            "torch.onnx.export, and send that file what model.encode(X) returns."
        )
    prediction = inverse(outputs) * targets.scale + targets.center
    if targets.n_outputs == 1:
        outputs.graph.output("prediction", prediction.take(0, axis=1), [ROWS])
    else:
        outputs.graph.output("prediction", prediction, [ROWS, targets.n_outputs])
