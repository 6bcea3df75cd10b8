from skrobust._table.settle.kinds import fit_reader
from skrobust._table.settle.stated import Stated


def reader_of(X, categorical_features="from_dtype", **column_kinds):
    return fit_reader(X, Stated(categorical_features, column_kinds))[0]
