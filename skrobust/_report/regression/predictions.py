"""What a report reads from a regressor's network and loss."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skrobust import nn
from skrobust._loss.penalties import dual_norms
from skrobust._model.fitted import FittedModel
from skrobust._model.losses import on_arrays
from skrobust._report.rows.holdout import Weights
from skrobust._report.say import suffixes
from skrobust._report.subject import Features, Subject
from skrobust._table.validation import check_same_shape

#: A loss's usual name, the factor to its usual value, and the power of y's unit in it.
#: Without a power it stays in the network's units, as the theorem's terms do.
_USUAL: dict[type, tuple[str, float, float | None]] = {
    nn.SquaredLoss: ("mean squared error", 2, 2),
    nn.PoissonLoss: ("Poisson deviance", 2, 1),
    nn.AbsoluteLoss: ("mean absolute error", 1, 1),
    nn.QuantileLoss: ("pinball loss", 1, 1),
    nn.HuberLoss: ("Huber loss", 1, None),
    nn.CauchyLoss: ("Cauchy loss", 1, None),
    nn.TukeyLoss: ("Tukey loss", 1, None),
}


class Predictions(NamedTuple):
    """The model and the best constant on a report's rows."""

    #: In the units of the user's y. The constant has shape (1, n_outputs).
    predictions: NDArray
    constant: NDArray
    #: The constant is the rows' own mean or, if this is a number, that quantile.
    level: float | None
    #: Each row's loss under both, in the network's units. `unit` leads back to y's.
    losses: NDArray
    rivals: NDArray
    unit: float
    loss_name: str
    #: y as our estimator was given its own.
    transformed_y: NDArray
    #: The root mean square of each output's residuals, in the network's units.
    residual_rms: NDArray


@np.errstate(over="ignore")
def predict(
    subject: Subject, features: Features, y: NDArray, weights: Weights
) -> Predictions:
    model, loss = subject.model, subject.model.loss
    outputs = np.concatenate(list(subject.outputs(features)))
    predictions = subject.predictions(outputs)
    check_same_shape(predictions, y)
    transformed_y = subject.transformed(y)
    target = model.targets.scaled(transformed_y)

    levels: list[float | None] = [0.5]
    if isinstance(loss, nn.QuantileLoss):
        levels = [loss.quantile]
    elif not loss.is_robust:
        # A user's function does not say what it aims at, so the better one serves.
        levels = [None, 0.5]
    link = on_arrays(loss.link)
    constants = [
        link(np.array([[weights.center(c, level) for c in target.T]]))
        for level in levels
    ]
    losses, *rivals = (
        model.row_losses(np.broadcast_to(each, target.shape), target)
        for each in (outputs, *constants)
    )
    best = np.nan_to_num([weights.mean(r) for r in rivals], nan=np.inf).argmin()

    name, unit, power = _USUAL.get(type(loss), ("loss", 1, None))
    if isinstance(loss, nn.TweedieLoss):
        name, unit = f"Tweedie deviance of power {loss.power:g}", 2
        power = 2 - loss.power
    if power is None or model.targets.n_outputs > 1:
        name = f"scaled {name}"
    else:
        unit *= float(model.targets.unit[0]) ** power
    if model.targets.is_logged:
        name += " of the logarithm"
    if subject.unwrapped.transformers:
        name += " of the transformed target"
    return Predictions(
        predictions=predictions,
        constant=subject.predictions(constants[best]),
        level=levels[best],
        losses=losses,
        rivals=rivals[best],
        unit=unit,
        loss_name=name,
        transformed_y=transformed_y,
        residual_rms=np.sqrt(np.square(target - outputs).mean(axis=0)),
    )


def has_class(model: FittedModel) -> bool:
    """Tell whether training kept to networks of a bounded size."""
    return model.summary.radius is not None and not model.network.has_constant_unit


def log_class_size(model: FittedModel) -> float:
    """Return ln B of the class that was trained over or, if it has none, of the fit.

    Then |f(x)| <= B |x|. Biases add a constant unit to each layer.
    """
    layers = model.network.layers()
    if has_class(model):
        return len(layers[0]) * math.log(model.summary.radius)
    squares = np.array(
        [np.sum(w**2) + np.sum(b**2) for w, b in zip(*layers, strict=True)]
    )
    squares[:-1] += model.network.has_constant_unit
    with np.errstate(divide="ignore"):
        return float(np.log(squares).sum() / 2)


def row_columns(subject: Subject) -> list[str]:
    model = subject.model
    predictions = [f"prediction{s}" for s in suffixes(model.targets.n_outputs)]
    if model.network.why_no_envelope:
        return [*predictions, "norm", "gradient_norm"]
    # The envelope is the network's, which under a link is not the prediction's.
    prefix = {nn.Link: "", nn.LogLink: "log_"}.get(type(model.targets.link), "link_")
    if subject.unwrapped.transformers:
        prefix = "link_"
    return [*predictions, "norm", f"{prefix}envelope", "gradient_norm"]


@np.errstate(over="ignore", invalid="ignore")
def row_values(subject: Subject, X: Any) -> NDArray:
    model, network = subject.model, subject.model.network
    sizes = [] if network.why_no_envelope else [np.exp(log_class_size(model))]
    blocks = []
    for (block,) in subject.blocks(subject.encode(subject.read(X))):
        squared_norm = network.squared_norms(model.feature_map.scaling.scaled(block))
        norm = np.sqrt(squared_norm + network.has_constant_unit)
        outputs, pullback = model.outputs_and_pullback(block)
        squares = np.zeros(len(block))
        for one_output in np.eye(outputs.shape[1]):
            gradient = pullback(np.broadcast_to(one_output, outputs.shape))
            squares += dual_norms(gradient * subject.unit) ** 2
        columns = [norm, *(size * norm for size in sizes), np.sqrt(squares)]
        # By the same products as in `predict`, so that every digit agrees.
        predicted = subject.predictions(model.outputs(block))
        blocks.append(np.column_stack([predicted, *columns]))
    return np.concatenate(blocks)
