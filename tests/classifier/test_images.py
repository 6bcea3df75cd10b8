import pickle

import numpy as np
import pytest
import torch
from helpers import classifier, largest_norm, short_fits
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV

from skrobust import WideResNet
from skrobust.nn import FlipAndCrop
from skrobust.robustness import fgsm, make_corruption_scorer

pytestmark = short_fits


def image_classifier(**parameters):
    return classifier(
        **{"module": WideResNet(10, 1), "batch_size": 32, "max_iter": 1} | parameters
    )


@pytest.fixture(scope="module")
def fitted(images):
    settings = {
        "augment": FlipAndCrop(1),
        "mixup": 0.5,
        "ema_decay": 0.999,
        "max_iter": 8,
    }
    return image_classifier(**settings).fit(images[0][:128], images[1][:128])


def test_wrn_28_2_has_the_papers_size():
    network = WideResNet().build((3, 32, 32), 10)
    assert round(sum(p.numel() for p in network.parameters()), -4) == 1_470_000
    assert network[:-4](torch.zeros(2, 3, 32, 32)).shape == (2, 128, 8, 8)


def test_a_short_fit_learns_despite_a_long_average(images, fitted):
    assert fitted.score(images[0][128:], images[1][128:]) > 0.9
    assert fitted.b_M_ is None
    assert fitted.lambda_grad_ == 0.004


def test_channels_are_scaled_as_wholes(images, fitted):
    assert_allclose(fitted.input_scale_, images[0][:128].std(axis=(0, 2, 3)), rtol=0.01)


def test_pickle_and_to_torch(images, fitted):
    X = images[0]
    assert_array_equal(
        pickle.loads(pickle.dumps(fitted)).predict_proba(X), fitted.predict_proba(X)
    )
    logits = fitted.to_torch()(torch.tensor(X).double()).detach()
    assert_allclose(logits.softmax(1), fitted.predict_proba(X), atol=1e-4)


def test_an_attack_keeps_to_the_pixel_range(images, fitted):
    X, y = images
    # Far enough to push the background out of the range at both ends.
    attacked = fgsm(fitted, X, y, 200, scale=1, clip=(0, 255))
    assert (attacked.min(), attacked.max(), np.abs(attacked - X).max()) == (0, 255, 200)
    assert fitted.score(attacked, y) < fitted.score(X, y)


def test_the_ball_bounds_each_kernel_as_a_whole(images):
    assert 0.9 < largest_norm(image_classifier(b_M=1).fit(*images)) <= 1


def test_a_search_over_the_depth(images):
    scoring = make_corruption_scorer("salt_and_pepper", 0.02)
    search = GridSearchCV(
        image_classifier(), {"module__depth": [10, 16]}, scoring=scoring, cv=2
    )
    depth = search.fit(*images).best_params_["module__depth"]
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert len(search.best_estimator_.coefs_) == depth


def test_wrong_shapes_are_named(images, fitted, blobs):
    with pytest.raises(ValueError, match="WideResNet"):
        classifier().fit(*images)
    with pytest.raises(ValueError, match=r"\(n, C, H, W\)"):
        image_classifier().fit(*blobs)
    with pytest.raises(ValueError, match=r"6 n \+ 4"):
        image_classifier(module=WideResNet(12)).fit(*images)
    with pytest.raises(ValueError, match=r"fitted on \(2, 8, 8\)"):
        fitted.predict(images[0][..., :4])
