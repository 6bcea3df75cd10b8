"""A fitted model as a graph: from cells to inputs, outputs and predictions."""

from collections.abc import Callable

import numpy as np
import onnx

from skrobust._export.columns import ROWS, read_cells
from skrobust._export.graph import STRING, Value, concatenate
from skrobust._model.fitted import FittedModel
from skrobust._model.network import Network
from skrobust._model.targets import ClassTargets, NumericTargets
from skrobust._table.scaling import InputScaling
from skrobust.nn import LEAKY_SLOPE, Link, LogLink, Ramps, count_members


def _logistic(x: Value) -> Value:
    """Unlike onnxruntime's Sigmoid, this keeps the digits of a small result."""
    return x.like(1) / (x.op("Neg").op("Exp") + 1)


_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "identity": lambda x: x,
    "logistic": _logistic,
    "tanh": lambda x: x.op("Tanh"),
    "relu": lambda x: x.op("Relu"),
    "leaky_relu": lambda x: x.at_least(x * LEAKY_SLOPE),
}
_INVERSE_LINKS: dict[type, Callable[[Value], Value]] = {
    Link: lambda x: x,
    LogLink: lambda x: x.op("Exp"),
}


def onnx_model(model: FittedModel) -> onnx.ModelProto:
    """Return what `predict` computes, in float64, for the built-in network."""
    feature_map, targets = model.feature_map, model.targets
    cells = read_cells(feature_map)
    outputs = _outputs(model.network, _scaled(feature_map.scaling, cells))
    # A graph cannot raise, so a row that `predict` would refuse gets NaN.
    is_refused = cells.op("IsInf", dtype=bool)
    if not feature_map.reader.allows_blanks:
        is_refused |= cells.isnan() & feature_map.is_number
    is_refused = is_refused.astype(np.int64).sum(1, keepdims=True) > 0
    outputs = outputs.replace(is_refused, np.nan)
    if isinstance(targets, ClassTargets):
        _add_classes(targets, outputs)
    else:
        _add_prediction(targets, outputs)
    return cells.graph.to_model()


def _scaled(scaling: InputScaling, cells: Value) -> Value:
    """Do what `InputScaler` does."""
    is_blank = cells.isnan()
    scaled = ((cells - scaling.center) / scaling.scale).replace(is_blank, 0)
    if scaling.clip is not None:
        ratio = (scaled / scaling.clip).clip(-1e9, 1e9)
        scaled = ratio * scaling.clip / (ratio * ratio + 1).op("Sqrt")
    if not len(scaling.indicated):
        return scaled
    return concatenate([scaled, is_blank.take(scaling.indicated, 1).astype(float)], 1)


def _with_ramps(ramps: Ramps, inputs: Value) -> Value:
    arrays = {name: values.numpy(force=True) for name, values in ramps.named_buffers()}
    cells = inputs.take(arrays["columns"], axis=1)
    ends = arrays["starts"], arrays["ends"]
    rises = (cells.clip(*ends) - np.clip(0, *ends)) * arrays["slopes"]
    if "tails" in arrays:
        low, high, slope = arrays["tails"]
        rises += (cells - cells.clip(low, high)) * slope
    return concatenate([inputs, rises], 1)


def _outputs(network: Network, inputs: Value) -> Value:
    """Return the members' mean. They lie along a leading axis, even if only one."""
    module = network.module
    values = inputs if module.ramps is None else _with_ramps(module.ramps, inputs)
    n_members = count_members(module)
    # An ensemble's own `layers` would fill in the zeros between its blocks.
    for depth, (weights, biases) in enumerate(
        zip(*Network.layers(network), strict=True)
    ):
        values = _ACTIVATIONS[module.activation](values) if depth else values
        blocks = np.stack(np.split(weights, n_members, axis=1))
        values = values @ blocks + biases.reshape(n_members, 1, -1)
    return values.sum(0) / n_members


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


def _add_classes(targets: ClassTargets, logits: Value) -> None:
    graph, classes = logits.graph, targets.classes
    shape: list[int | str] = [ROWS, len(classes)]
    if targets.multilabel:
        graph.output("label", (logits > 0).astype(np.int64), shape)
        graph.output("probabilities", _logistic(logits), shape)
        return
    if targets.n_outputs == 1:
        # The first class's logit is 0, but must be NaN in a row that is refused.
        logits = concatenate([logits * 0, logits], 1).columns(0, len(classes))
    if classes.dtype.kind not in "biuf":
        classes = classes.astype(str).astype(STRING)
    likeliest = logits.op("ArgMax", dtype=np.int64, axis=1, keepdims=False)
    graph.output("label", graph.constant(classes).take(likeliest), [ROWS])
    graph.output("probabilities", logits.op("Softmax", axis=1), shape)
