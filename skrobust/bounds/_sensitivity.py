"""How far small errors in the numbers move a regressor's predictions."""

import math

import numpy as np
import torch

from skrobust._render.numbers import rounded
from skrobust.bounds._evidence import Evidence
from skrobust.bounds._findings import Findings, of_output, suffixes
from skrobust.bounds._subject import Subject

_STEP = 0.1
_MOST_ROWS, _MOST_CELLS = 2000, 2**23


@torch.no_grad()
def examine(findings: Findings, subject: Subject, evidence: Evidence) -> None:
    model, n_rows = subject.model, len(evidence.y)
    if not model.column_moves().any():
        return
    width = math.prod(model.feature_map.scaling.input_shape)
    size = min(n_rows, _MOST_ROWS, max(_MOST_CELLS // width, 1))
    rows, rng = np.arange(size) * n_rows // size, np.random.default_rng(0)
    before, after = [], []
    for (block,) in subject.blocks(evidence.cells[rows]):
        signs = torch.from_numpy(np.sign(rng.random(block.shape) - 0.5))
        before.append(model.forward(block))
        after.append(model.forward(block + _STEP * signs * subject.unit))
    still, moved = (subject.predictions(torch.cat(each)) for each in (before, after))
    y = evidence.y[rows]
    for index, suffix in enumerate(suffixes(y.shape[1])):
        shift, error, noisy_error = (
            evidence.weights.mean(np.abs(one - other)[:, index], rows)
            for one, other in [(moved, still), (still, y), (moved, y)]
        )
        findings.section("performance").measured(
            f"noise_shift{suffix}", shift, f"mean change under noise of {_STEP} scales"
        )
        findings.robustness.append(
            f"{of_output(suffix)}With every number moved up or down at random by "
            f"{_STEP} of its column's scale, predictions move by {rounded(shift)} on "
            f"average. The mean absolute error of {size:,} rows goes from "
            f"{rounded(error)} to {rounded(noisy_error)}."
        )
