import numpy as np
import pandas as pd
import pytest
import torch
from helpers import SEED, quick_classifier, short_fits
from scipy import special, stats
from sklearn.metrics import confusion_matrix, f1_score, make_scorer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

from skrobust import bound_report

pytestmark = short_fits


def logistic_model(X, y, weight, **settings):
    model = quick_classifier(
        hidden_layer_sizes=(),
        fit_intercept=False,
        standardize=False,
        batch_size=999,
        **settings,
    )
    model.fit(X, y).net_.module_.layers[0].weight.data.fill_(weight)
    return model


def test_the_worked_values():
    X, y = np.array([[1.0], [-1.0]]), [1, -1]
    report = bound_report(logistic_model(X, y, 1), X, y, radius=0.5)
    expected = {"empirical_risk": 0.313262, "surrogate": 0.447732, "lipschitz": 1}
    expected |= {"worst_case_lower": 0.474077, "worst_case_upper": 0.478982}
    assert {name: report.terms_[name] for name in expected} == pytest.approx(
        expected, abs=1e-6
    )
    assert report.transform([[3.0]]).tolist() == [[3, 1, 3]]


def test_the_search_finds_a_linear_models_worst_case():
    """With two rows, the worst way to share the budget can be found on a grid."""
    X, y = np.array([[0.3], [-1.5]]), [1, 0]
    angles = np.linspace(0, np.pi / 2, 10_001)
    moves = 0.4 * 2**0.5 * np.array([np.cos(angles), np.sin(angles)])
    worst = np.logaddexp(0, moves - np.abs(X)).mean(axis=0).max()
    terms = bound_report(logistic_model(X, y, 1), X, y, radius=0.4).terms_
    assert worst - 1e-5 < terms["worst_case_lower"] <= worst + 1e-9


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"lambda_grad": 0.3}, lambda terms: 0.6 * terms["gradient_norm"]),
        ({"wasserstein_radius": 0.07}, lambda terms: 0.07),
        ({"lambda_grad": 0}, lambda terms: 0.1),
    ],
)
def test_the_default_radius(blobs, settings, expected):
    terms = bound_report(quick_classifier(**settings).fit(*blobs), *blobs).terms_
    assert terms["radius"] == pytest.approx(expected(terms))


def test_the_radius_is_told_in_each_columns_units(blobs):
    X = pd.DataFrame(blobs[0] * [1, 100, 1], columns=list("abc"))
    model = quick_classifier(perturbation_scale={"a": 0, "c": 2}).fit(X, blobs[1])
    radii = bound_report(model, X, blobs[1], radius=0.1).to_dict()["radius_by_column"]
    assert [r["radius"] for r in radii] == pytest.approx(
        model.input_scale_ * [0, 0.1, 0.2]
    )


@pytest.fixture(scope="module")
def rare():
    rng = np.random.default_rng(SEED)
    y = np.where(rng.random(4000) < 0.03, "fraud", "usual")
    X = rng.normal(size=(4000, 2)) + (y == "fraud")[:, None]
    return X[:2000], X[2000:], y[:2000], y[2000:]


def assert_counts(report, y, predicted):
    matrix = confusion_matrix(y, predicted)
    for index, row in enumerate(report.to_dict()["classes"]):
        assert (row["rows"], row["errors"]) == (
            matrix[index].sum(),
            matrix[index, 1 - index],
        )
        interval = stats.binomtest(
            row["errors"], row["rows"], alternative="less"
        ).proportion_ci()
        assert row["bound"] == pytest.approx(interval.high)


def test_a_small_error_rate_on_rare_positives_is_called_vacuous(rare):
    X, X_test, y, y_test = rare
    model = quick_classifier().fit(X, y)
    report = bound_report(model, X_test, y_test)
    assert report.terms_["holdout_bound"] < 0.05
    assert report.terms_["constant_error"] == pytest.approx(np.mean(y_test == "fraud"))
    assert report.to_dict()["terms"]["holdout_bound"]["vacuous"]
    at_threshold = np.where(model.predict_proba(X_test)[:, 1] >= 0.95, "usual", "fraud")
    assert_counts(
        bound_report(model, X_test, y_test, threshold=0.95), y_test, at_threshold
    )


@pytest.mark.parametrize("method", ["auto", "decision_function"])
@pytest.mark.parametrize("label", ["fraud", "usual"])
@pytest.mark.parametrize("tuned", [True, False])
def test_it_sees_through_a_threshold(rare, tuned, label, method):
    X, X_test, y, y_test = rare
    inner = quick_classifier(class_weight="balanced", batch_size=500, max_iter=10)
    wrapper = FixedThresholdClassifier(inner, threshold=0.7, pos_label=label)
    if tuned:
        wrapper = TunedThresholdClassifierCV(
            inner, scoring=make_scorer(f1_score, pos_label=label), cv=2, thresholds=10
        )
    wrapper.set_params(response_method=method).fit(X, y)
    assert_counts(
        bound_report(wrapper, X_test, y_test), y_test, wrapper.predict(X_test)
    )


def test_a_threshold_needs_two_classes(blobs):
    with pytest.raises(ValueError, match="needs two classes"):
        bound_report(quick_classifier().fit(*blobs), *blobs, threshold=0.3)


def test_a_class_that_training_never_met_counts_as_errors(blobs):
    X, y = blobs
    model = quick_classifier().fit(X[:200], y[:200] % 2)
    report = bound_report(model, X[200:], y[200:])
    assert f"never met, such as 2, hold {np.sum(y[200:] == 2)} of" in str(report)
    last = report.to_dict()["classes"][-1]
    assert (last["class"], last["errors"], last["bound"]) == (
        "2",
        np.sum(y[200:] == 2),
        1,
    )


def test_rare_classes_do_not_crowd_out_the_common_ones():
    """Their bounds are the highest, as one row can show nothing."""
    rng = np.random.default_rng(SEED)
    y = np.r_[np.arange(200) % 4, 4:10, 9, 9]
    X, X_test = rng.normal(size=(2, len(y), 3)) + 3 * np.eye(10, 3)[y]
    report = bound_report(quick_classifier().fit(X, y), X_test, y)
    lines = str(report).split("at most\n")[1].splitlines()
    classes = report.to_dict()["classes"]
    most_missed = max(classes[4:], key=lambda each: each["errors"])["class"]
    assert [line.split()[0] for line in lines[:5]] == [*"0123", most_missed]
    assert "no worse, or have under 20 rows; to_html() lists all 10." in lines[5]


def test_a_class_that_is_always_missed_is_a_worry(blobs):
    X, y = blobs
    model = quick_classifier().fit(X[:200], y[:200] == 0)
    assert "misses all" not in str(bound_report(model, X[200:], y[200:] == 0))
    never = bound_report(model, X[200:], y[200:] == 0, threshold=1 - 1e-15)
    assert f"misses all {np.sum(y[200:] == 0)} rows of class True." in str(never)


def test_a_users_module_gets_no_upper_bound_and_no_radius(images):
    X, y = images
    module = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(128, 1))
    report = bound_report(
        quick_classifier(module=module).fit(X[:100], y[:100]), X[100:], y[100:]
    )
    assert {"surrogate", "worst_case_lower", "holdout_bound"} <= set(report.terms_)
    assert not {"lipschitz", "worst_case_upper"} & set(report.terms_)
    assert list(report.get_feature_names_out()) == ["margin", "gradient_norm"]
    assert "only known for the built-in MLP" in " ".join(str(report).split())


def test_the_certificate_misses_no_more_often_than_t():
    rng = np.random.default_rng(SEED)

    def draw(n_rows):
        X = rng.normal(size=(n_rows, 2))
        chance = special.expit(3 * X[:, 0])
        return X, rng.random(n_rows) < chance, chance

    model = quick_classifier().fit(*draw(500)[:2])
    X, _, chance = draw(100_000)
    risk = np.where(model.predict(X), 1 - chance, chance).mean()

    # The number of errors is binomial, so one report for each gives the exact chance.
    X, counts = X[:60], np.arange(15)
    labels = (model.predict(X) ^ (np.arange(60) < count) for count in counts)
    limits = np.array(
        [
            bound_report(model, X, y, confidence=0.8).terms_["holdout_bound"]
            for y in labels
        ]
    )
    assert (np.diff(limits) > 0).all()
    assert limits[-1] > risk
    assert 0.05 < stats.binom.pmf(counts, 60, risk)[limits < risk].sum() <= 0.2
