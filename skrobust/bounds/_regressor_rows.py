"""What a report says of each of a regressor's rows."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from skrobust._table.sample import to_tensor
from skrobust.bounds._findings import suffixes
from skrobust.bounds._lederer import log_class_size
from skrobust.bounds._subject import Subject
from skrobust.nn import Link, LogLink


def row_columns(subject: Subject) -> list[str]:
    model = subject.model
    predictions = [f"prediction{s}" for s in suffixes(model.targets.n_outputs)]
    # The envelope is the network's, which under a link is not the prediction's.
    prefix = {Link: "", LogLink: "log_"}.get(type(model.targets.link), "link_")
    prefix = "link_" if subject.wrapping.transformers else prefix
    envelope = [] if model.network.why_no_envelope else [f"{prefix}envelope"]
    return [*predictions, "norm", *envelope, "gradient_norm"]


@torch.enable_grad()
def row_values(subject: Subject, X: Any) -> NDArray:
    model, network, sizes = subject.model, subject.model.network, []
    if not network.why_no_envelope:
        sizes = [to_tensor(log_class_size(model)).exp()]
    blocks = []
    for (block,) in subject.blocks(subject.cells(X)):
        squared_norm = network.squared_norms(model.scaled(block)).cpu().double()
        norm = (squared_norm + network.has_constant_unit).sqrt()
        outputs, squares = model.forward(block.requires_grad_()), torch.zeros_like(norm)
        for output in outputs.T:
            (gradient,) = torch.autograd.grad(output.sum(), block, retain_graph=True)
            squares += (gradient * subject.unit).flatten(1).square().sum(dim=1)
        columns = [norm, *(size * norm for size in sizes), squares.sqrt()]
        blocks.append(
            np.column_stack([subject.predictions(outputs.detach()), *columns])
        )
    return np.concatenate(blocks)
