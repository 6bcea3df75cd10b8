import numpy as np
import pandas as pd
import polars as pl
import pytest
from columns.reading import reader_of

from skrobust._table.encode.encoder import TableEncoder
from skrobust._table.settle.kinds import fit_reader
from skrobust._table.settle.stated import Stated


@pytest.fixture(scope="session", params=[pd.DataFrame, pl.DataFrame], ids=["pd", "pl"])
def frame(request):
    """Make a frame of each library from lists of cells, given by keyword."""
    return lambda **columns: request.param(columns)


@pytest.fixture(scope="session")
def read(frame):
    """Fit a reader on one column, and return its values on those or other cells."""

    def read(cells, later=None):
        reader = reader_of(frame(x=cells))
        return reader.read(frame(x=cells if later is None else later)).columns[0]

    return read


@pytest.fixture(scope="session")
def kind(frame):
    return lambda cells: reader_of(frame(x=cells, size=range(len(cells)))).kinds[0]


class Encoded:
    """A reader and an encoder, fitted in five folds. Call it to encode other rows."""

    def __init__(self, X, y=None, weight=None, categorical_features="from_dtype"):
        rows = np.arange(len(X))
        target = np.asarray(rows * 1.0 if y is None else y)
        target = target.reshape(len(X), -1) if target.dtype.kind == "f" else target
        self.reader, table = fit_reader(
            X, Stated(categorical_features), None if y is None else target
        )
        self.encoder, self.matrix = TableEncoder.fit(
            self.reader, table, target, weight, rows % 5
        )
        self.names = list(self.encoder.names)

    def __call__(self, X):
        return self.encoder.transform(self.reader.read(X))

    def __getitem__(self, name):
        return self.matrix[:, self.names.index(name)]


@pytest.fixture(scope="session")
def encode():
    return Encoded
