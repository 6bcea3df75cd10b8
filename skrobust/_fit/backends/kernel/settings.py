"""A stage's settings as plain numbers and arrays, of the same types for every fit."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skrobust._fit.backends.kernel.batches import GAUSSIAN, REPLACEMENT, Noise
from skrobust._fit.backends.kernel.layers import ACTIVATIONS, Net
from skrobust._fit.backends.kernel.layout import WIDTH, Layout
from skrobust._fit.backends.kernel.penalty import Penalty
from skrobust._fit.backends.kernel.steps import Problem
from skrobust._fit.backends.kernel.update import Rule
from skrobust._fit.perturbation import HEAVY
from skrobust._fit.plan import Plan
from skrobust._fit.rows import Rows
from skrobust._fit.stages import Stage
from skrobust._model.fitted import FittedModel
from skrobust._model.perceptron import Perceptron
from skrobust.nn import GaussianNoise

# The places from which a row may take its noise, or its mask. Each stage draws anew.
_RANDOM_PLACES = 2**13


def dense_inputs(plan: Plan, model: FittedModel, rows: Rows) -> NDArray:
    """Mark the inputs that ramps, noise, mixup or a penalty reach."""
    transport = model.transport
    any_moves = plan.perturbation.moves_rows or transport.penalty() is not None
    scale = (
        np.ones(rows.inputs.shape[1]) if transport.scale is None else transport.scale
    )
    is_dense, ramps = any_moves & (scale != 0), getattr(model.network, "ramps", None)
    if ramps is not None:
        is_dense[ramps.columns] = True
    return is_dense


def for_predicting(layout: Layout, network: Perceptron) -> Problem:
    lookup, nothing = layout.lookup, np.empty(0, layout.dtype)
    net = Net(
        layout.layers, network.n_outputs, *ACTIVATIONS[network.activation], nothing, 1.0
    )
    noise = Noise(np.empty((0, 3)), nothing, nothing, math.inf)
    rule = Rule(
        is_adam=False,
        beta_1=0.0,
        beta_2=0.0,
        epsilon=0.0,
        weight_decay=0.0,
        ema_decay=0.0,
        radius=math.inf,
        has_biases=bool(network.biases),
        lows=nothing,
        highs=nothing,
        rate_power=0.0,
        is_focused=False,
        lasso=0.0,
        groups=np.zeros(len(lookup.order), np.int64),
        negligible=float(np.finfo(layout.dtype).tiny) ** (1 / 3),
    )
    tables = lookup.inputs.data, lookup.knots, lookup.tabulation, lookup.transposed
    return Problem(*tables, net, noise, Penalty.of(None), rule, 0.0, network.n_members)


def for_training(
    layout: Layout,
    network: Perceptron,
    rows: Rows,
    stage: Stage,
    rng: np.random.Generator,
) -> Problem:
    problem, plan = for_predicting(layout, network), stage.plan
    net = problem.net
    if plan.kind.dropout:
        kept, size = (
            1 - plan.kind.dropout,
            _RANDOM_PLACES + layout.layers[:, WIDTH].max(),
        )
        masks = (rng.random(size) < kept) / kept
        net = net._replace(masks=masks.astype(layout.dtype), kept=kept)
    labels = rows.labels.reshape(len(rows.labels), -1)
    data = problem.data._replace(labels=np.array(labels, layout.dtype, order="C"))
    return problem._replace(
        data=data if rows.weight is None else data._replace(weights=rows.weight),
        net=net,
        noise=_noise(layout, stage, rng),
        penalty=Penalty.of(stage.objective.penalty),
        rule=_rule(problem.rule, layout, network, stage),
        l2=float(plan.alpha) / rows.mean_weight,
    )


def _noise(layout: Layout, stage: Stage, rng: np.random.Generator) -> Noise:
    perturbation, n_dense = stage.plan.perturbation, layout.lookup.inputs.n_dense
    kinds = []
    for one in perturbation.augment:
        one.check()
        is_gaussian = isinstance(one, GaussianNoise)
        own: Any = (GAUSSIAN, one.std) if is_gaussian else (REPLACEMENT, 0)
        kinds.append((own[0], one.share, own[1]))
    scale = np.ones(n_dense, layout.dtype)
    if stage.objective.perturbation_scale is not None:
        scale[:] = stage.objective.perturbation_scale[layout.lookup.order[:n_dense]]
    normals = rng.standard_normal(
        bool(kinds) * (_RANDOM_PLACES + n_dense), layout.dtype
    )
    heaviest = HEAVY if perturbation.is_automatic else math.inf
    return Noise(np.array(kinds, float).reshape(-1, 3), scale, normals, heaviest)


def _rule(idle: Rule, layout: Layout, network: Perceptron, stage: Stage) -> Rule:
    plan, is_adam = stage.plan, stage.plan.solver == "adam"
    momenta = plan.momentum, plan.momentum * bool(plan.nesterovs_momentum)
    beta_1, beta_2 = (plan.beta_1, plan.beta_2) if is_adam else momenta
    rule = idle._replace(
        is_adam=bool(is_adam),
        beta_1=float(beta_1),
        beta_2=float(beta_2),
        epsilon=float(plan.epsilon),
        weight_decay=float(plan.weight_decay),
        ema_decay=float(plan.ema_decay or 0),
        radius=float(stage.radius or math.inf),
        is_focused=bool(plan.kind.is_focused),
        lasso=float(plan.kind.lasso),
    )
    if stage.learns_input_rates(network):
        rule = rule._replace(rate_power=float(plan.kind.rate_power))
    if plan.kind.lasso:
        rule = rule._replace(groups=stage.lasso_groups(network)[layout.lookup.order])
    if limits := network.weight_limits():
        lows, highs = (
            layout.packed(type(network)(side, (), network.activation))[0]
            for side in zip(*limits, strict=True)
        )
        rule = rule._replace(lows=lows, highs=highs)
    return rule
