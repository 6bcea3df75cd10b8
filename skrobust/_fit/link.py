"""Whether a regressor learns its targets or their logarithms."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from skrobust._fit import holding_out
from skrobust._fit.kinds import Kind
from skrobust._fit.objective import RegressionObjective
from skrobust._fit.plan import Plan
from skrobust._fit.rows import Rows
from skrobust._fit.search import Search
from skrobust._fit.stages import Backend, Log, Trainer
from skrobust._model.fitted import FittedModel
from skrobust._model.perceptron import Perceptron
from skrobust._model.targets import NumericTargets
from skrobust._table.statistics import capped, quantiles

# Only this share of the targets may be zero or less, and they then count as outliers.
_FEW = 0.02
# Past this ratio of the outer deciles, only a logarithm tells small targets from zero.
_MANY_DECADES = 100
_TRIAL_ROWS = 10_000


def with_better_link(
    backend: Backend,
    plan: Plan,
    model: FittedModel[NumericTargets],
    rows: Rows,
    rng: np.random.Generator,
) -> tuple[FittedModel, Rows]:
    """Return them under the log link if that suits the targets, or as they are."""
    y, weight = rows.sample.y, capped(rows.sample.weight)
    low, middle, high = np.transpose(
        [quantiles(own, weight, [0.1, 0.5, 0.9]) for own in y.T]
    )
    is_positive = np.average(y <= 0, axis=0, weights=weight).max() <= _FEW
    is_skewed = (high > 2 * middle) & (high - middle > 2 * (middle - low))
    if not (is_positive and is_skewed.all()):
        return model, rows
    logged = replace(model, targets=model.targets.logged())
    labels = logged.targets.scaled(y).astype(rows.dtype)
    candidates = [(model, rows), (logged, replace(rows, labels=labels))]
    if (high > _MANY_DECADES * low).all():
        return candidates[1]
    if (network := model.network).n_members == 1:
        return candidates[0]

    assert isinstance(network, Perceptron)
    some = rows.spaced(_TRIAL_ROWS)
    some, _ = holding_out.for_members(some, network.n_members, plan, rng)
    start = Kind(coarseness=4).network_from(network)
    trial = replace(plan, max_iter=None)
    searches = []
    for own, labelled in candidates:
        own_rows = replace(some, labels=labelled.labels)
        objective = RegressionObjective(own, plan.follows_noise, plan.solver == "adam")
        objective.observe(backend.outputs(start, own_rows.spaced(256)))
        trainer = Trainer(backend, trial, objective, Log(), rng, network.n_members, {})
        judge = holding_out.judge_of(backend, own_rows)
        searches.append(Search(trainer, start, own_rows, judge))

    # A network that has learnt little favours the logarithm, so a lead must last.
    y, targets = y[some.held_out()[0].index], (model.targets, logged.targets)
    for step, least in ((lambda search: search.try_rung(1), 0), (Search.walk, 2)):
        for search in searches:
            step(search)
        if not _lead(searches, targets, y) > least:
            return candidates[0]
    return candidates[1]


def _lead(
    searches: list[Search], targets: tuple[NumericTargets, ...], y: NDArray
) -> float:
    """Return by how many standard errors the second's absolute errors are smaller.

    A target that is far from both predictions may be wrong, and has no say. No other
    has more than the distance between them.
    """
    first, second = (
        np.abs(y - own.predictions(search.held_out.output.astype(float)))
        for search, own in zip(searches, targets, strict=True)
    )
    are_far = [search.trainer.objective.are_far(search.held_out) for search in searches]
    gains = ((first - second) / targets[0].spread).sum(axis=1) * ~np.all(
        are_far, axis=0
    )
    if (weight := capped(searches[0].held_out.weight)) is not None:
        gains = gains * weight
    # Or the few largest targets would hide any difference in their own scatter.
    gains = np.clip(gains, *np.multiply([-1, 1], np.quantile(np.abs(gains), 1 - _FEW)))
    return float(gains.sum() / (np.linalg.norm(gains - gains.mean()) or 1))
