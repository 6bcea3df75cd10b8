"""What an estimator makes of odd cells, IDs, codes, stated kinds, and of y."""

import io
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import SEED, quick_classifier, quick_regressor, short_fits, small_regressor
from numpy.testing import assert_allclose, assert_array_equal

from skrobust import audit, bound_report, robustness
from skrobust._table.parse.spelling import composed
from skrobust._table.related.groups import group_keys

pytestmark = short_fits
N = 200


@pytest.fixture
def rng():
    return np.random.default_rng(SEED)


def fitted(X, y, **parameters):
    return quick_regressor(max_iter=2, b_M=10, **parameters).fit(X, y)


@pytest.mark.parametrize("others", [{}, {"city": ["Oslo", "Lima"] * 100}])
def test_one_odd_cell_costs_one_cell(frame, rng, others):
    floors = rng.integers(9, size=N).tolist()
    model = fitted(frame(floor=floors, **others), floors)
    with pytest.warns(
        UserWarning, match="'floor' holds 'ground'.*1 odd cell in 200"
    ) as caught:
        predicted = model.predict(
            frame(floor=["ground", *map(str, floors[1:])], **others)
        )
    assert len(caught) == 1
    assert_array_equal(
        predicted, model.predict(frame(floor=[None, *floors[1:]], **others))
    )
    with pytest.raises(
        ValueError, match=r"'floor' holds 'ground'.*200 odd.*column_kinds"
    ):
        model.predict(frame(floor=["ground"] * N, **others))


def test_mixed_objects_are_levels_also_in_a_batch_of_floats():
    X = pd.DataFrame({"x": [1, 2.5, "3+"] * 20})
    model = fitted(X, [0, 5, 1] * 20)
    assert model.column_kinds_.tolist() == ["category"]
    assert len(np.unique(model.encode(X), axis=0)) == 3
    assert_array_equal(
        model.encode(pd.DataFrame({"x": [1.0, 2.5]})), model.encode(X)[:2]
    )


def test_a_column_that_was_all_blank_takes_text(frame, rng):
    size = rng.normal(size=N)
    model = fitted(frame(size=size, note=np.full(N, np.nan)), size)
    assert_array_equal(
        model.predict(frame(size=size, note=["new"] * N)),
        model.predict(frame(size=size, note=np.full(N, np.nan))),
    )


def test_arrow_s_large_integers_and_string_views_are_read():
    large, names = [2**53 + 2**40 * n + 1 for n in range(20)], ["elm", "fir"] * 10
    table = pa.table({"n": large, "tree": pa.array(names, pa.string_view())})
    pandas = pd.DataFrame({"n": large, "tree": names})
    model = fitted(table, range(20))
    assert model.column_kinds_.tolist() == ["number", "category"]
    assert_array_equal(model.encode(table), model.encode(pandas))
    assert_allclose(model.encode(table)[:, 0], large)


def test_a_lazy_frame_must_be_collected():
    X = pl.DataFrame({"x": [1.0, 2.0]})
    for call in lambda X: fitted(X, [1, 2]), fitted(X, [1, 2]).predict:
        with pytest.raises(TypeError, match=r"collect\(\)"):
            call(X.lazy())


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table, pa.record_batch])
def test_swapped_columns_are_refused(make):
    model = fitted(make({"a": [1.0, 2.0], "b": [3.0, 5.0]}), [1, 2])
    assert model.feature_names_in_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(make({"b": [3.0], "a": [1.0]}))


@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv])
def test_a_saved_index_is_ignored(read_csv, rng):
    y = np.sort(rng.normal(size=N))
    X = read_csv(io.StringIO(pd.DataFrame({"year": range(N), "z": y}).to_csv()))
    assert fitted(X, y).column_kinds_.tolist() == ["ignored", "number", "number"]


@pytest.mark.parametrize(
    ("name", "spell", "kind"),
    [
        ("customerID", lambda row, amount: amount, "ignored"),
        ("order_id", "RM{1}".format, "ignored"),
        ("ticket", "F-1{0:03}".format, "ignored"),
        ("phone", lambda row, amount: f"555-{row * 7919 % 9973:04}", "ignored"),
        ("price", "RM{1}".format, "number"),
        ("price index", lambda row, amount: amount, "number"),
        ("paid", lambda row, amount: row, "number"),
        ("listing_id", lambda row, amount: 9001 * (row ^ 1), "number"),
        ("shop_id", lambda row, amount: row % 7, "number"),
    ],
)
def test_what_is_an_id_in_rows_that_are_sorted_by_y(frame, rng, name, spell, kind):
    amounts = np.sort(rng.choice(90_000, N, replace=False)).tolist()
    X = frame(**{name: list(map(spell, range(N), amounts))}, z=rng.normal(size=N))
    assert fitted(X, amounts).column_kinds_[0] == kind


@pytest.fixture
def coded(rng):
    """y jumps about with `shop`, and rises with `rooms` and `size`."""
    X = pd.DataFrame(
        {"shop": rng.integers(30, size=600), "rooms": rng.integers(8, size=600)}
    )
    X["size"] = rng.normal(size=600)
    return X, rng.normal(size=30)[X["shop"]] + 0.3 * X["rooms"] + 0.3 * X["size"]


def test_only_integers_that_y_jumps_about_with_are_codes(coded):
    X, y = coded
    assert fitted(X, y).column_readings_.tolist() == ["also a category", "", ""]
    for parameters in [
        {"standardize": False},
        {"monotonic_cst": {"shop": 1}},
        {"column_kinds": {"shop": "number"}},
    ]:
        assert_array_equal(fitted(X, y, **parameters).encode(X), X)
    assert_array_equal(fitted(X.to_numpy(), y).encode(X.to_numpy()), X)


@pytest.mark.parametrize("n_copies", [1, 5])
def test_noise_makes_no_codes(rng, n_copies):
    X = pd.DataFrame({n: rng.integers(3 + 3 * n, size=N) for n in range(30)})
    X, y = X.loc[X.index.repeat(n_copies)], rng.normal(size=N).repeat(n_copies)
    assert not fitted(X, y).column_readings_.any()


def test_a_code_is_held_fixed_and_the_report_says_so(coded):
    X, y = coded
    labels = y > y.median()
    model = quick_classifier().fit(X[:450], labels[:450])
    assert model.column_readings_[0] == "also a category"
    attacked = robustness.projected_gradient_attack(model, X[450:], labels[450:], 0.5)
    assert_array_equal(attacked["shop"], X["shop"][450:])
    assert (attacked["rooms"] != X["rooms"][450:]).any()
    assert "stay fixed: shop" in " ".join(
        str(bound_report(model, X[450:], labels[450:])).split()
    )


def test_an_attack_keeps_each_cell_s_template(rng):
    values = rng.integers(1, 99, N)
    X = pd.DataFrame({"x": [f"{['', '>'][v % 2]}{v}" for v in values]})
    X["pay"] = [f"{v}k" for v in rng.integers(20, 90, N)]
    model = fitted(X, values)
    attacked = robustness.fgsm(model, X, values, 0.1)
    moves = model.encode(attacked) - model.encode(X)
    assert model.to_torch().input_names[1] == "x: >#"
    assert not moves[:, 1].any()
    limits = 0.1 * model.encode(X)[:, [0, 2]].std(axis=0)
    assert_allclose(np.abs(moves[:, [0, 2]]).max(axis=0), limits)


@pytest.mark.parametrize(
    "cells",
    [
        ["1 stop", "2 stops", "3 stops", "5 stops", "8 stops"],
        ["RM1", "RM2", "RM30", "RM40", "RM500"],
        pd.Categorical(list("edcba"), list("edcba"), ordered=True),
    ],
    ids=["unit", "wrapped", "ordered"],
)
def test_a_constraint_holds_on_what_has_an_order(cells):
    X = pd.DataFrame({"x": cells})
    model = small_regressor(monotonic_cst={"x": 1})
    model.fit(pd.concat([X] * 20), np.tile([0, 3, 1, 4, 8], 20))
    assert np.diff(model.predict(X)).min() >= 0 < np.ptp(model.predict(X)) - 4


def test_column_kinds_overrule_the_reader(frame, rng):
    X = frame(
        zip=rng.integers(5, size=N),
        shop=[f"S{n % 9}" for n in range(N)],
        id=list(range(N)),
        note=["a", "b"] * 100,
        size=rng.normal(size=N),
        day=["01/02/03"] * N,
    )
    kinds = ["category", "number", "number", "text", "ignored", "%y/%m/%d"]
    stated = dict(zip(["zip", "shop", 2, "note", "size", "day"], kinds, strict=True))
    model = pickle.loads(pickle.dumps(fitted(X, range(N), column_kinds=stated)))
    assert model.column_kinds_.tolist() == [*kinds[:-1], "date"]
    assert model.column_readings_[[1, 5]].tolist() == ["written 's#'", "%y/%m/%d"]
    assert "%y/%m/%d" in model._repr_html_()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"column_kinds": {"z": "text"}}, "column_kinds names.*'z'"),
        ({"column_kinds": {"x": "float"}}, "'x' the kind 'float'"),
        ({"column_kinds": {"x": "%Q"}}, "strptime"),
        ({"column_kinds": {"x": "text", 0: "date"}}, "name and position"),
        ({"column_kinds": {"x": "text"}, "categorical_features": [0]}, "only one"),
        ({"column_kinds": {"x": "number"}}, "'x' holds 'elm'.*20 odd cells"),
        ({"column_kinds": {"x": "date"}}, "'x' holds 'elm'.*20 odd cells"),
        ({"column_kinds": {"x": "ignored"}}, "only IDs or ignored"),
    ],
)
def test_wrong_column_kinds(parameters, message):
    with pytest.raises(ValueError, match=message):
        fitted(pd.DataFrame({"x": ["elm", "fir"] * 10}), range(20), **parameters)


def test_an_audit_takes_column_kinds(rng):
    X, y = pd.DataFrame({"day": ["01/02/03", "02/02/03"] * 10}), rng.normal(size=20)
    with pytest.raises(ValueError, match="ambiguous"):
        audit(X, y)
    assert len(audit(X, y, column_kinds={"day": "%d/%m/%y"}).scores_) == 20


def test_amounts_as_targets_give_the_same_model(frame, rng):
    X, y = frame(x=rng.normal(size=N)), rng.integers(9000, size=N)
    written = [f"${amount:,}" for amount in y]
    model, twin = fitted(X, written), fitted(X, y)
    assert_array_equal(model.predict(X), twin.predict(X))
    assert model.score(X, written) == twin.score(X, y)


@pytest.mark.parametrize("series", [pd.Series, pl.Series, np.array, list])
def test_spellings_of_a_label_are_one_class(series, rng):
    X, clean = rng.normal(size=(60, 1)), ["yes", " no"] * 30
    dirty = series(["YES", "no", *[" yes", " no"] * 10, *clean[22:]])
    model, twin = (quick_classifier(max_iter=2).fit(X, y) for y in (dirty, clean))
    assert model.classes_.tolist() == [" no", "yes"]
    assert_array_equal(model.predict_proba(X), twin.predict_proba(X))
    assert model.score(X, dirty) == twin.score(X, clean)
    assert (
        bound_report(model, X + 1, dirty).terms_
        == bound_report(twin, X + 1, clean).terms_
    )
    for blank in "", " ":
        with pytest.raises(ValueError, match="blank in 1 of 60 rows"):
            model.fit(X, series([blank, *clean[1:]]))


@pytest.mark.parametrize("loss", ["poisson", "huber"])
def test_a_row_of_totals_is_left_out(frame, rng, loss):
    shops, y = ["Oslo", "Lima"] * 50, rng.poisson(20, 100).tolist()
    X = frame(shop=shops, staff=y[::-1])
    with pytest.warns(UserWarning, match="Row 100.*totals"):
        model = fitted(
            frame(shop=[*shops, "Total"], staff=[*y[::-1], None]),
            [*y, sum(y)],
            loss=loss,
        )
    assert_array_equal(model.predict(X), fitted(X, y, loss=loss).predict(X))


def test_a_classifier_finds_totals_in_its_columns(rng):
    X = pd.DataFrame(rng.integers(1, 50, (40, 2)), columns=["a", "b"])
    X.loc[40] = X.sum()
    with pytest.warns(UserWarning, match="Row 40.*totals"):
        quick_classifier(max_iter=1).fit(X, [0, 1] * 20 + [1])


def test_an_audit_flags_a_row_of_totals(rng):
    X = pd.DataFrame({"x": rng.uniform(1, 9, 100)})
    y = 3 * X["x"] + rng.normal(size=100)
    y[99] = y[:99].sum()
    found = audit(X, y, random_state=SEED)
    assert found.flagged_[99]
    assert found.causes_[99] == "a row of totals"


@pytest.mark.parametrize("other", [1.0, "a"])
def test_an_integer_past_every_float_is_named(other):
    with pytest.raises(ValueError, match="too large for a float"):
        fitted([[10**400, other], [1, other]], [1, 2])
    with pytest.raises(ValueError, match="y holds an integer too large"):
        fitted([[1, other], [2, other]], [10**400, 2])


def test_a_long_name_of_a_group_does_not_pad_the_others(rng):
    groups = ["x" * 20_000, *map(str, rng.integers(99, size=19_999))]
    tracemalloc.start()
    keys = group_keys(groups, 20_000), group_keys(pd.Series(groups), 20_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7
    assert_array_equal(*keys)
    assert len(set(keys[0])) == 100


def test_a_stack_of_accents_is_cut_into_runs_that_sort_quickly():
    cut = composed("a" + "\u0301\u0316" * 40_000).split("\N{COMBINING GRAPHEME JOINER}")
    assert max(map(len, cut)) <= 65


def test_too_many_indicators_are_refused_from_the_first_rows(monkeypatch):
    monkeypatch.setattr("skrobust._table.encode.encoder.MOST_INDICATOR_CELLS", 1000)
    monkeypatch.setattr("skrobust._table.settle.kinds.Evidence", None)
    with pytest.raises(ValueError, match="3 indicators in 900 rows"):
        fitted(pd.DataFrame({"x": ["a", "b", "c"] * 300}), range(900))


def test_a_warm_start_on_mostly_old_rows_does_not_trust_noise(rng):
    words = ["".join(rng.choice(list("abcdefghijklm"), 6)) for _ in range(900)]
    notes = [" ".join(row) for row in rng.choice(words, (2600, 8))]
    X = pd.DataFrame({"note": notes, "x": rng.normal(size=2600)})
    y = X["x"] + rng.normal(size=2600)
    model = small_regressor(warm_start=True).fit(X[:550], y[:550])
    before = np.std(model.predict(X[600:]) - y[600:])
    after = np.std(model.fit(X[:600], y[:600]).predict(X[600:]) - y[600:])
    assert after < 1.05 * before
