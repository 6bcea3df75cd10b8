"""A user's table, as it is, to a matrix of floats.

`TableReader` settles what each column holds and parses it into a `Table`, without y.
`TableEncoder` turns a `Table` into the matrix.
"""

from skrobust._data.columns.encoder import TableEncoder
from skrobust._data.columns.reader import TableReader
from skrobust._data.columns.table import Table

__all__ = ["Table", "TableEncoder", "TableReader"]
