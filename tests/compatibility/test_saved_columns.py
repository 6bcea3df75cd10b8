"""Saved models read their columns as they did. Run this file to add today's format."""

import json
import lzma
import pickle
import re
import sys
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from skrobust import RobustMLPRegressor, WDROClassifier, bound_report, to_onnx

# A script does not get pytest's `pythonpath`.
sys.path.append(str(Path(__file__).parents[1]))

from compatibility.saved_tables import N_ROWS, TABLES, drawn, new

HERE = Path(__file__).parent
# Compressed, as the words of one text column take 256 KB that are nearly all zeros.
SAVED = sorted(HERE.glob("format_*/columns/*.pickle.xz"))
SAVED_AGAIN = sorted(HERE.glob("format_*/columns/from_format_1.pickle"))
EXPORTED = ("category_dtype_as_cells", "pandas_times")
TRAINING, FRESH = slice(N_ROWS), slice(N_ROWS, None)
#: Each form of the new cells, and the containers that give the same for it.
FORMS = {
    "text": ["pandas", "typed pandas", "polars", "string array", "list of rows"],
    "objects": ["pandas", "object array", "list of rows"],
    "pandas": ["pandas"],
    "polars": ["polars", "arrow"],
}
#: More containers for typed columns that are all numbers, or all dates.
ARRAYS = {"f": ["array", "sparse"], "M": ["array"]}

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning",
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore:X (does not have valid|has) feature names",
)


def contained(columns, container):
    """Return the columns as one X. Only "typed pandas" infers the dtype of a list."""
    if container in ("polars", "arrow"):
        frame = pl.DataFrame(columns)
        return frame.to_arrow() if container == "arrow" else frame
    if container == "typed pandas":
        return pd.DataFrame(columns)
    if container in ("array", "sparse"):
        array = pd.DataFrame(columns).to_numpy()
        return sparse.csr_array(array.astype(float)) if container == "sparse" else array
    frame = pd.DataFrame(
        {
            name: pd.Series(cells, dtype=object) if isinstance(cells, list) else cells
            for name, cells in columns.items()
        }
    )
    return {
        "pandas": lambda: frame,
        "numbered pandas": lambda: frame.set_axis(range(len(columns)), axis=1),
        "object array": lambda: frame.to_numpy(object),
        "string array": lambda: frame.to_numpy(object).astype(str),
        "list of rows": lambda: frame.to_numpy(object).tolist(),
    }[container]()


def rows(table, chosen):
    columns, y = drawn(table, chosen)
    return contained(columns, table.container), y


def new_rows(table):
    """Yield each form's name and cells, once for every container that holds them."""
    for form, containers in FORMS.items():
        columns = new(table, form)
        if all(isinstance(cells, pd.Series) for cells in columns.values()):
            kind = contained(columns, "array").dtype.kind
            containers = containers + ARRAYS.get(kind, [])
        for container in containers:
            yield form, container, columns


def weights(table):
    return np.arange(N_ROWS) % 4.0 if table.is_weighted else None


def predictions(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def certifies(model, table):
    """A report gives no certificate on rows that it recognises from training."""
    parts = {"training": TRAINING, "half of training": slice(1, 76), "fresh": FRESH}
    return {
        part: "holdout_size" in bound_report(model, *rows(table, chosen)).terms_
        for part, chosen in parts.items()
    }


def train_on(model, table):
    """Return what one more epoch gives, on rows that the encoder should know again."""
    model.partial_fit(*rows(table, TRAINING), sample_weight=weights(table))
    return predictions(model, rows(table, slice(N_ROWS, N_ROWS + 20))[0])


def column_of(input_name, table):
    """Return the column that an input such as "city=Oslo" or "x2: days" comes from."""
    name = re.split("[=:]", input_name)[0]
    return name if name in table.columns else list(table.columns)[int(name[1:])]


def name_of(path):
    return path.name.removesuffix(".pickle.xz")


def load(path):
    return pickle.loads(lzma.decompress(path.read_bytes())), TABLES[name_of(path)]


@cache
def expected_of(path):
    record = path.with_name(f"{name_of(path)}.json.xz")
    return json.loads(lzma.decompress(record.read_bytes()))


def label(path):
    return f"{path.parents[1].name}/{name_of(path)}"


def differences(encoded, expected, columns, table):
    """Describe the first cell that differs in each column."""
    found = {}
    for (name, wanted), values in zip(expected, encoded.T, strict=True):
        # Words are scored in float32.
        tolerance = 1e-5 if ": words' " in name else 1e-10
        is_same = np.isclose(values, wanted, tolerance, tolerance, equal_nan=True)
        if not is_same.all():
            column, row = column_of(name, table), int(is_same.argmin())
            found.setdefault(
                column,
                f"Column {column!r}, cell {columns[column][row]!r:.60}: "
                f"{name!r} was {wanted[row]} and is {values[row]}",
            )
    return list(found.values())


def test_format_2_has_its_models():
    assert sum(path.parents[1].name == "format_2" for path in SAVED) >= 28
    assert SAVED_AGAIN


@pytest.mark.parametrize("path", SAVED, ids=label)
def test_a_saved_model_reads_new_rows_as_it_did(path):
    (model, table), expected = load(path), expected_of(path)
    model = pickle.loads(pickle.dumps(model))
    kinds = dict(zip(table.columns, model.column_kinds_, strict=True))
    assert kinds == expected["column_kinds"]
    assert list(model.to_torch().input_names) == expected["input_names"]
    tolerance = 1e-5 if "text" in kinds.values() else 1e-7
    for form, container, columns in new_rows(table):
        X, where = contained(columns, container), f"{form} in {container}"
        inputs = zip(expected["input_names"], expected[form]["encoded"], strict=True)
        found = differences(model.encode(X), list(inputs), columns, table)
        assert not found, "\n".join([where, *found])
        if container == FORMS[form][0]:
            wanted = expected[form]["predictions"]
            assert_allclose(
                predictions(model, X), wanted, tolerance, tolerance, err_msg=where
            )


@pytest.mark.parametrize("path", SAVED, ids=label)
def test_a_saved_model_recognises_its_training_rows(path):
    assert certifies(*load(path)) == expected_of(path)["certifies"]


@pytest.mark.parametrize("path", SAVED, ids=label)
def test_a_saved_model_goes_on_with_partial_fit(path):
    (model, table), expected = load(path), expected_of(path)
    curve, first_weights = list(model.loss_curve_), model.coefs_[0].copy()
    observed = train_on(model, table)
    assert model.loss_curve_[:-1] == curve
    assert np.linalg.norm(model.coefs_[0] - first_weights) > 0
    assert np.isfinite(observed).all()
    assert list(model.to_torch().input_names) == expected["input_names"]
    # The classifiers' noise comes from torch's generator, which may change.
    if not hasattr(model, "classes_"):
        assert_allclose(observed, expected["after_partial_fit"], 1e-4, 1e-4)


@pytest.mark.parametrize(
    "path", [p for p in SAVED if name_of(p) in EXPORTED], ids=label
)
def test_a_saved_model_is_exported_with_the_predictions_that_it_gave(path, tmp_path):
    model, table = load(path)
    to_onnx(model, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    X, inputs = contained(new(table, "pandas"), "pandas"), {}
    for wanted, (_, column) in zip(session.get_inputs(), X.items(), strict=True):
        if column.dtype.kind == "M":
            column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
        if column.dtype.kind == "m":
            column = column.dt.total_seconds()
        is_text = wanted.type == "tensor(string)"
        inputs[wanted.name] = column.to_numpy(object if is_text else float)
    wanted = expected_of(path)["pandas"]["predictions"]
    assert_allclose(session.run(None, inputs)[-1], wanted, 1e-7, 1e-7)


@pytest.mark.parametrize("name", ["few_levels", "binary"])
def test_a_model_with_only_hashes_of_some_levels_is_exported_after_a_refit(
    name, tmp_path
):
    """The first of two levels has no feature, and so no name. Nor has a rare one."""
    model, table = load(HERE / "format_2" / "columns" / f"{name}.pickle.xz")
    with pytest.raises(
        ValueError, match=r"0\.2\.0.*column '(two levels|store)'.*again"
    ):
        to_onnx(model, tmp_path / "model.onnx")
    to_onnx(model.fit(*rows(table, TRAINING)[:2]), tmp_path / "model.onnx")
    assert onnxruntime.InferenceSession(tmp_path / "model.onnx").get_outputs()


@pytest.mark.parametrize("path", SAVED, ids=label)
def test_a_saved_model_opens_without_a_library_of_frames(path):
    class Unpickler(pickle.Unpickler):
        def find_class(self, module, name):
            assert module.split(".")[0] in ("builtins", "numpy", "skrobust")
            return super().find_class(module, name)

    with lzma.open(path) as file:
        Unpickler(file).load()


@pytest.mark.parametrize("path", SAVED_AGAIN, ids=lambda path: path.parents[1].name)
def test_a_model_of_format_1_that_was_saved_again_reads_dates_as_counts(path):
    model, counts = pickle.loads(path.read_bytes()), np.arange(6).reshape(2, 3)
    for dtype in ("M8[D]", "m8[s]"):
        assert_allclose(model.encode(counts.astype(dtype)), counts)


def observe(model, table):
    observed = {
        "column_kinds": dict(zip(table.columns, model.column_kinds_, strict=True)),
        "input_names": list(model.to_torch().input_names),
        "certifies": certifies(model, table),
    }
    for form, containers in FORMS.items():
        X = contained(new(table, form), containers[0])
        observed[form] = {
            "encoded": model.encode(X).T.tolist(),
            "predictions": predictions(model, X).tolist(),
        }
    return observed | {"after_partial_fit": train_on(model, table).tolist()}


def save_what_is_missing(folder):
    """A file that exists is never written again."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in TABLES.items():
        paths = folder / f"{name}.pickle.xz", folder / f"{name}.json.xz"
        if any(path.exists() for path in paths):
            continue
        is_classifier = table.target.endswith(("classes", "labels"))
        model = (WDROClassifier if is_classifier else RobustMLPRegressor)(
            hidden_layer_sizes=(3,), max_iter=20, n_members=1, b_M=10.0, random_state=0
        )
        model.set_params(**table.parameters or {})
        model.fit(*rows(table, TRAINING), sample_weight=weights(table))
        saved = pickle.dumps(model, protocol=5)
        record = json.dumps(observe(pickle.loads(saved), table)).encode()
        for path, content in zip(paths, (saved, record), strict=True):
            path.write_bytes(lzma.compress(content))
    if not (path := folder / "from_format_1.pickle").exists():
        model = pickle.loads((HERE / "format_1" / "sparse.pickle").read_bytes())
        path.write_bytes(pickle.dumps(model, protocol=5))


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        save_what_is_missing(HERE / sys.argv[1] / "columns")
