"""The members of a new model: their folds, their kinds, and each kind's share."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar

from skrobust._fit import holding_out
from skrobust._fit.kinds import Kind
from skrobust._fit.plan import FEWEST_ROWS_TO_SPLIT
from skrobust._fit.rows import Outputs, Rows
from skrobust._fit.search import Result, Search
from skrobust._fit.stages import Trained, Trainer
from skrobust._loss.base import Loss
from skrobust._loss.classification import CrossEntropyLoss
from skrobust._model.perceptron import Perceptron

# Shares are multiples of one over this. Finer ones would follow the held-out noise.
_PORTIONS = 12


def fit_members(
    trainer: Trainer,
    network: Perceptron,
    rows: Rows,
    validation: Rows | None,
    radius: Any,
    can_judge: bool,
) -> Result:
    """Each member is blind to one fold, so the model that is judged is the one kept."""
    plan, is_searched = trainer.plan, radius == "auto"
    rows, in_cv = holding_out.for_members(rows, network.n_members, plan, trainer.rng)
    may_lengthen = can_judge and plan.has_default_budget
    kinds = plan.kinds if may_lengthen and is_searched else (Kind(),)
    blend, by_cv = Blend(trainer, network, rows, validation), None
    if can_judge and in_cv is not None and validation is None:
        # Search on splits that the members cannot keep, and then start them afresh.
        by_cv = Blend(trainer, network, in_cv, None)
        by_cv.search(kinds, radius)
        blend.follow(by_cv, climbs=is_searched)
    elif is_searched or may_lengthen:
        blend.search(kinds, radius)
    else:
        blend.add(Kind())

    if may_lengthen:
        result = blend.lengthened(keeps_shares=by_cv is not None)
        if validation is not None:
            losses = (loss for search in blend.searches for loss in search.losses)
            trainer.log.validation_scores = [-loss for loss in losses]
    else:
        (search,) = blend.searches
        own, radius = search.trainer, search.radius or radius
        trained = own.finish(search.network, rows, validation, radius)
        trainer.objective.state = own.objective.state
        result = Result(trained, radius, blend.judge(trained.network))
    if is_searched:
        # The widest rungs may only have given the weights more time to grow.
        assert isinstance(result.trained.network, Perceptron)
        assert result.radius is not None
        least = _rounded_up(result.trained.network.least_radius)
        result = result._replace(radius=min(result.radius, least))
    if by_cv is not None:
        return result._replace(held_out=by_cv.held_out)
    if rows.count_distinct() < FEWEST_ROWS_TO_SPLIT:
        return result._replace(held_out=None)
    loss, result = trainer.objective.loss, result._replace(is_out_of_fold=True)
    is_log_loss = type(loss) is CrossEntropyLoss and not loss.q
    if is_searched and is_log_loss and not plan.perturbation.label_smoothing:
        return _sharpened(result, loss)
    return result


class Blend:
    """One search for each kind, on the same folds."""

    def __init__(
        self, trainer: Trainer, network: Perceptron, rows: Rows, validation: Rows | None
    ) -> None:
        self._trainer, self._network, self._rows = trainer, network, rows
        self.searches: list[Search] = []
        self.shares = np.ones(1)
        self._judged = rows if validation is None else validation
        self._judge_of = partial(holding_out.judge_of, trainer.backend)
        self.judge = self._judge_of(self._judged)
        self._judge_moved: Any = None

    @property
    def held_out(self) -> Outputs:
        return _mean([search.held_out for search in self.searches], self.shares)

    def add(self, kind: Kind) -> Search:
        trainer = self._trainer
        if kind.lasso and self._rows.inputs.shape[1] > len(self._rows):
            # Or the network would fit every row before the lasso could act.
            kind = kind._replace(is_focused=True)
        objective, plan = copy.copy(trainer.objective), replace(trainer.plan, kind=kind)
        if plan.is_cautious_unasked and not kind.is_cautious:
            plan = replace(
                plan, perturbation=plan.perturbation.without_automatic_noise()
            )
            objective.penalty = None
        own = replace(
            trainer, plan=plan, objective=objective, born_at=trainer.log.steps
        )
        network = kind.network_from(self._network)
        self.searches.append(Search(own, network, self._rows, self.judge))
        return self.searches[-1]

    def search(self, kinds: Sequence[Kind], radius: Any) -> None:
        """All kinds try two radii, and those that then count go on."""
        if radius != "auto":
            self.add(kinds[0]).follow(radius, climbs=False)
            return
        if len(kinds) > 1 and self._trainer.plan.is_cautious_unasked:
            scale = self._trainer.objective.perturbation_scale
            moved = holding_out.moved(self._judged, scale, self._trainer.rng)
            self._judge_moved = moved and self._judge_of(moved)
        for kind in kinds:
            self.add(kind).begin()
        self._deal_shares()
        for search in self._that_count():
            search.walk()
        self._deal_shares()

    def follow(self, other: "Blend", climbs: bool) -> None:
        """Train the kinds that have a share in the other, at its radii."""
        for found, share in zip(other.searches, other.shares, strict=True):
            if share:
                self.add(found.trainer.plan.kind).follow(found.radius, climbs)
        self.shares = other.shares[other.shares > 0]

    def lengthened(self, keeps_shares: bool) -> Result:
        """Train the kinds that count for longer, and join them into one network."""
        for search in self._that_count():
            search.lengthen()
        if not keeps_shares:
            self._deal_shares()
        largest = self.searches[int(self.shares.argmax())]
        self._trainer.objective.state = largest.trainer.objective.state
        pairs = zip(self.searches, self.shares, strict=True)
        kept = [search for search, share in pairs if share]
        if len(kept) == 1:
            return Result(largest.best, largest.radius, largest.held_out)
        parts = [search.network for search in kept]
        network = Perceptron.blend(parts, self.shares[self.shares > 0])
        radius = max(search.radius for search in kept) / parts[0].joined_radius
        # No one optimizer has a memory of this network.
        trained = Trained(network, largest.best.epochs, {}, {})
        return Result(
            trained, _rounded_up(radius * network.joined_radius), self.held_out
        )

    def _that_count(self) -> list[Search]:
        """A single portion is not worth more training."""
        pairs = zip(self.searches, self.shares, strict=True)
        return [search for search, share in pairs if share > 1.5 / _PORTIONS]

    def _deal_shares(self) -> None:
        """Give each portion to the kind that the held-out rows gain most from.

        A classifier's cautious kind always has one. It then takes more for as long as
        moved rows gain from that, and the rows as they are lose little.
        """
        if len(self.searches) == 1:
            return
        plan, clean = self._trainer.plan, [search.held_out for search in self.searches]
        row_losses = self.searches[0].trainer.objective.blending_losses(clean[0])

        def risk(counts: NDArray, parts: list[Outputs] = clean) -> float:
            mean = _mean(parts, counts)
            return mean.risk(row_losses(mean))

        one = np.eye(len(clean))
        counts = least = one[0] * (
            plan.is_cautious_unasked and plan.price_of_robustness > 0
        )
        while counts.sum() < _PORTIONS:
            counts = min(counts + one, key=risk)
        # A held-out output is one member's, so mixing in any other lowers its scatter.
        # The mean over the folds does that anyway, and needs less of the weaker kinds.
        counts = np.maximum(np.round(_PORTIONS * counts**2 / np.sum(counts**2)), least)
        if self._judge_moved:
            moved = [self._judge_moved(search.network) for search in self.searches]
            affordable = (1 + plan.price_of_robustness) * risk(counts)
            while counts[1:].any():
                more = min((counts + one[0] - one[1:])[counts[1:] > 0], key=risk)
                if risk(more) > affordable or risk(more, moved) >= risk(counts, moved):
                    break
                counts = more
        self.shares = counts / counts.sum()


def _mean(parts: Sequence[Outputs], shares: NDArray) -> Outputs:
    pairs = zip((shares / shares.sum()).tolist(), parts, strict=True)
    return parts[0]._replace(output=sum(share * part.output for share, part in pairs))


def _sharpened(result: Result, loss: Loss) -> Result:
    """Enlarge the logits as far as held-out rows bear that out, up to three times.

    Noise and the penalty leave a classifier less sure than it has reason to be. It is
    never made less sure: the mean of the members is already more careful than each.
    """
    trained, radius, held_out, _ = result
    assert isinstance(trained.network, Perceptron)
    assert held_out is not None
    assert radius is not None

    def risk(factor: float) -> float:
        return held_out.risk(loss(float(factor) * held_out.output, held_out.y))

    factor = float(round(minimize_scalar(risk, bounds=(1, 3)).x, 2))
    return result._replace(
        trained=trained._replace(network=trained.network.with_outputs_changed(factor)),
        radius=_rounded_up(radius * factor),
        held_out=held_out._replace(output=factor * held_out.output),
    )


def _rounded_up(radius: float) -> float:
    return math.ceil(round(10 * radius, 6)) / 10
