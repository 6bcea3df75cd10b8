"""A loss from outside the package, with a link of its own."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from helpers import quick_regressor, regressor, short_fits
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import entr, expit, xlogy
from sklearn.linear_model import LogisticRegression

from skrobust import bound_report, nn
from skrobust._arrays import namespace, special
from skrobust._model.losses import REGRESSION_LOSSES

pytestmark = short_fits


class LogitLink(nn.Link):
    inverse_name = "logistic"

    def __call__(self, prediction):
        return special(prediction).logit(prediction.clip(1e-12, 1 - 1e-12))

    def inverse(self, output):
        return special(output).expit(output)


@dataclass(frozen=True)
class ShareLoss(nn.RegressionLoss):
    """Half the binomial deviance, for a target that is a share."""

    link = LogitLink()
    target_range = (0, 1)
    lipschitz_constant = 1.0

    def elementwise(self, prediction, target):
        xp, entr = namespace(target), special(target).entr
        softplus = xp.logaddexp(xp.zeros_like(prediction), prediction)
        return softplus - target * prediction - entr(target) - entr(1 - target)

    def gradient(self, prediction, target):
        return self.link.inverse(prediction) - target


class TorchLink(LogitLink):
    def __call__(self, prediction):
        return prediction.logit(eps=1e-12)

    def inverse(self, output):
        return output.sigmoid()


class TorchLoss(ShareLoss):
    """A user's own, which has no name, may count on tensors."""

    link = TorchLink()

    def elementwise(self, prediction, target):
        entropy = torch.special.entr(target) + torch.special.entr(1 - target)
        return torch.nn.functional.softplus(prediction) - target * prediction - entropy


@pytest.fixture(params=["by name", "as an object"])
def loss(request, monkeypatch):
    if request.param == "as an object":
        return TorchLoss()
    monkeypatch.setitem(REGRESSION_LOSSES, "share", ShareLoss)
    return "share"


@pytest.fixture(scope="module")
def shares(linear):
    X, y = linear
    return X, np.random.default_rng(0).binomial(10, expit(y / 3)) / 10


def test_without_hidden_layers_it_is_logistic_regression(shares, loss):
    X, y = shares
    plain = {"b_M": None, "alpha": 0, "clip_inputs": None, "encoding_bins": None}
    ours = regressor(
        loss=loss, hidden_layer_sizes=(), solver="lbfgs", tol=1e-9, **plain
    )
    theirs = LogisticRegression(C=1e9, tol=1e-9)
    theirs.fit(np.r_[X, X], np.repeat([1, 0], 300), np.r_[y, 1 - y])
    assert_allclose(ours.fit(X, y).predict(X), theirs.predict_proba(X)[:, 1], atol=1e-3)
    assert ours.out_activation_ == "logistic"


def test_it_reports_exports_and_is_saved(shares, loss):
    X, y = shares
    model = quick_regressor(loss=loss).fit(X[:200], y[:200])
    report, p, y = (
        bound_report(model, X[200:], y[200:]),
        model.predict(X[200:]),
        y[200:],
    )
    deviance = -xlogy(y, p) - xlogy(1 - y, 1 - p) - entr(y) - entr(1 - y)
    clipped = np.minimum(deviance, report.terms_["M"])
    assert report.terms_["holdout_risk"] == pytest.approx(clipped.mean(), rel=1e-4)
    assert "has a link" in report.to_dict()["absent"]["Theorem 4"]
    assert_allclose(model.to_torch()(torch.tensor(X[200:])).detach()[:, 0], p)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X[200:]), p)


def test_targets_outside_its_range_are_refused(shares, loss):
    with pytest.raises(ValueError, match="needs y <= 1, but y holds 2"):
        quick_regressor(loss=loss).fit(shares[0], 2 * shares[1])


@pytest.mark.parametrize(
    ("named", "given"),
    [
        ({"loss": "poisson"}, nn.PoissonLoss()),
        ({"loss": "quantile", "quantile": 0.8}, nn.QuantileLoss(0.8)),
        ({"loss": "tukey", "loss_scale": 2, "standardize": False}, nn.TukeyLoss(2.0)),
    ],
)
def test_a_built_in_loss_is_the_same_as_an_object(linear, named, given):
    X, y = linear[0], np.round(np.exp(linear[1] / 4))
    by_name = quick_regressor(**named).fit(X, y)
    by_object = quick_regressor(**named | {"loss": given}).fit(X, y)
    assert_allclose(by_object.predict(X), by_name.predict(X), rtol=1e-5)
    terms = [bound_report(m, X + 1, y).terms_ for m in (by_name, by_object)]
    assert terms[1] == pytest.approx(terms[0], rel=1e-4)
