import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from skrobust.nn import CrossEntropyLoss


def draw(n_outputs):
    generator = torch.Generator().manual_seed(0)
    return 3 * torch.randn(2, 20, n_outputs, generator=generator).double()


def test_the_log_loss_is_torchs():
    logits, other = draw(4)
    assert_close(
        CrossEntropyLoss()(logits, other.softmax(1)),
        F.cross_entropy(logits, other.softmax(1), reduction="none"),
    )
    each = F.binary_cross_entropy_with_logits(logits, other.sigmoid(), reduction="none")
    assert_close(
        CrossEntropyLoss(multilabel=True)(logits, other.sigmoid()), each.sum(1)
    )


def test_gce_has_its_closed_form_and_its_bound():
    logits, _ = draw(3)
    first, loss = F.one_hot(torch.zeros(20).long(), 3), CrossEntropyLoss(0.7)
    assert_close(loss(logits, first), (1 - logits.softmax(1)[:, 0] ** 0.7) / 0.7)
    assert loss(1e6 * logits, first).max() == pytest.approx(1 / 0.7)


@pytest.mark.parametrize("q", [0, 0.7])
def test_one_logit_stands_for_two_classes(q):
    logit, other = draw(1)
    yes = other.sigmoid()
    both = CrossEntropyLoss(q)(F.pad(logit, (1, 0)), torch.cat([1 - yes, yes], dim=1))
    assert_close(CrossEntropyLoss(q)(logit, yes), both)
