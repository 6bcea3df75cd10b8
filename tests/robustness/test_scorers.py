import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import SEED, classifier, quick_classifier, short_fits
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skrobust.robustness import (
    fgsm,
    make_attack_scorer,
    make_corruption_scorer,
    projected_gradient_attack,
    robustness_curve,
)

pytestmark = short_fits


@pytest.mark.parametrize("random_state", [0, None, np.random.RandomState(0)])
def test_every_candidate_gets_the_same_rows_even_after_pickling(blobs, random_state):
    scorer = make_corruption_scorer(
        "gaussian", 0.3, scoring="neg_log_loss", random_state=random_state
    )
    model = LogisticRegression().fit(*blobs)
    scores = {
        s(model, *blobs) for s in (scorer, scorer, pickle.loads(pickle.dumps(scorer)))
    }
    assert len(scores) == 1
    assert scores.pop() < -log_loss(blobs[1], model.predict_proba(blobs[0]))


def test_several_metrics_on_a_raw_frame_with_text(blobs):
    X = pd.DataFrame(blobs[0], columns=list("abc")).assign(kind=["x", "y"] * 150)
    encode = make_column_transformer(
        (OneHotEncoder(), ["kind"]), remainder="passthrough"
    )
    scorer = make_corruption_scorer(
        "impulse", 0.2, scoring=["accuracy", "f1_macro"], columns=["c"]
    )
    scores = cross_validate(
        make_pipeline(encode, LogisticRegression()), X, blobs[1], scoring=scorer
    )
    assert 0.6 < scores["test_accuracy"].mean() < 0.9
    assert "test_f1_macro" in scores


def test_sample_weights_reach_the_metric(blobs):
    X, y = blobs
    model, weight = LogisticRegression().fit(X, y), np.arange(300.0) ** 2
    assert make_corruption_scorer("missing", 0)(model, X, y, weight) == model.score(
        X, y, weight
    )


@pytest.mark.parametrize(
    ("name", "attack"), [("fgsm", fgsm), ("pgd", projected_gradient_attack)]
)
def test_the_attack_scorer_scores_the_last_step_on_its_attacked_inputs(
    blobs, name, attack
):
    X, y = blobs
    pipeline = make_pipeline(StandardScaler(), quick_classifier()).fit(X, y)
    scorer = pickle.loads(
        pickle.dumps(
            make_attack_scorer(name, 0.3, scoring="neg_log_loss", columns=[0, 2])
        )
    )
    attacked = attack(pipeline[-1], pipeline[0].transform(X), y, 0.3, columns=[0, 2])
    assert scorer(pipeline, X, y) == pytest.approx(
        -log_loss(y, pipeline[-1].predict_proba(attacked))
    )


def test_a_search_keeps_the_penalty_only_if_it_is_scored_under_attack():
    """One column separates the classes perfectly, but only by a hair."""
    rng = np.random.default_rng(SEED)
    y = np.arange(400) % 2
    X = np.column_stack([0.1 * y, 2.5 * y + rng.normal(size=400)])
    search = GridSearchCV(
        classifier(hidden_layer_sizes=16, standardize=False, b_M=None, max_iter=100),
        {"lambda_grad": [0, 1]},
        scoring={
            "clean": "accuracy",
            "attack": make_attack_scorer("pgd", 0.2, scale=1),
        },
        refit=False,
        cv=2,
    ).fit(X, y)
    assert search.cv_results_["rank_test_clean"].tolist() == [1, 2]
    assert search.cv_results_["rank_test_attack"].tolist() == [2, 1]


def test_the_curve_of_a_linear_regression_is_its_closed_form():
    X = np.random.default_rng(SEED).normal(size=(40_000, 2)) * [1, 50]
    y, strengths = X @ [3, 0.1], np.array([0, 0.3, 0.6])
    curve = robustness_curve(LinearRegression().fit(X, y), X, y, "gaussian", strengths)
    assert curve.scores.shape == (3, 5)
    assert_allclose(curve.mean_scores, 1 - strengths**2, atol=0.01)
    assert stats.tstd(curve.scores[2]) > 0


def test_an_attacks_curve_falls_and_names_its_space(blobs):
    pipeline = make_pipeline(StandardScaler(), quick_classifier()).fit(*blobs)
    curve = robustness_curve(pipeline, *blobs, "pgd", [0, 0.2, 0.5])
    assert_array_equal(curve.scores[0], [pipeline.score(*blobs)])
    assert (np.diff(curve.mean_scores) < 0).all()
    assert curve.space == "the last step's inputs"


def test_mistakes_show_when_the_scorer_is_made():
    with pytest.raises(ValueError, match="corruption must be one of"):
        make_corruption_scorer("gauss", 0.3)
    with pytest.raises(TypeError, match="colums"):
        make_corruption_scorer("gaussian", 0.3, colums=[0])
    with pytest.raises(TypeError, match="n_steps"):
        make_attack_scorer("fgsm", 0.3, n_steps=5)
