"""The shares of an explanation, and their words."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from skrobust._checks import brief, count
from skrobust._render.numbers import rounded
from skrobust._render.quoting import as_shown
from skrobust._render.text import aligned, as_name, one_line
from skrobust._table.as_given import Library
from skrobust._table.reading import as_names
from skrobust._table.sample import Matrix, dense

_COLUMNS_IN_BRIEF, _WIDEST_CELL = 10, 40
# Of a row's largest share. Less is rounding.
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Explanation:
    """What :func:`explain` found.

    A row's values and its base value add up to a classifier's `decision_function`, and
    to a regressor's prediction or, under the log link, its logarithm. They are from
    before any calibration, and in the units of a transformed y.

    Attributes
    ----------
    values : ndarray of shape (n_samples, n_features)
        Each column's share. With several outputs, several labels, or three or more
        classes, it has a last axis for those.
    base_values : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        The mean over the background.
    feature_names : list
        The names of X's columns, or else their positions.
    output_names : list
        The class, or the position of the output or label, that each share is of.
    """

    values: NDArray
    base_values: NDArray
    feature_names: list[Any]
    output_names: list[Any]
    cells: Matrix
    task: Literal["regression", "classes", "labels"]
    #: What the values add up to, in words, and each output's usual spread in that.
    quantity: str
    units: NDArray
    library: Library

    def to_frame(self) -> Any:
        """Return the values, with a row for each of X's.

        Returns
        -------
        frame : DataFrame
            With X's columns or, if the values have a last axis, one for each column and
            output, as in "age: 2". For polars input it is polars'. Otherwise it is
            pandas', with the index of X.
        """
        names = self.feature_names
        if self.values.ndim == 3:
            names = [f"{name}: {own}" for name in names for own in self.output_names]
        values = self.values.reshape(len(self.values), -1).T
        return self.library.frame(dict(zip(names, values, strict=True)), True)

    def reasons(self, k: int = 3, *, output: Any = None) -> list[list[str]]:
        """Put each row's largest shares in words, with their cells.

        Parameters
        ----------
        k : int, default=3
            How many for each row. A column without a share is never one of them.
        output : class or int, default=None
            The class, label or output to speak of. None takes the second of two
            classes, the likeliest of more, and all of several labels or outputs. One of
            several classes is held against the mean of the others.

        Returns
        -------
        reasons : list of list of str
            For each row, its largest first.
        """
        count()("k", k)
        values, names = self._with_last_axis(), self.output_names
        if self.task == "classes" and len(names) > 1:
            values = values - values.mean(axis=2, keepdims=True)
            values *= len(names) / (len(names) - 1)
            totals = self.base_values + self.values.sum(axis=1)
            chosen = totals.argmax(axis=1)[:, None]
        else:
            chosen = np.tile(np.arange(len(names)), (len(values), 1))
        if output is not None:
            if output not in names:
                raise ValueError(
                    f"output must be one of {brief(names)}, got {output!r}."
                )
            chosen = np.full((len(values), 1), names.index(output))

        reasons = []
        for row, outputs in enumerate(chosen):
            own, cells = values[row][:, outputs], dense(self.cells[row : row + 1])[0]
            sizes = np.abs(own / self.units[outputs]).ravel()
            largest = np.argsort(-sizes, kind="stable")[:k]
            largest = largest[sizes[largest] > _NEGLIGIBLE * sizes.max()]
            reasons.append(
                [
                    self._sentence(column, cells[column], outputs[at], own[column, at])
                    for column, at in zip(
                        *np.divmod(largest, len(outputs)), strict=True
                    )
                ]
            )
        return reasons

    def to_shap(self) -> Any:
        """Return the explanation as SHAP's plots take it.

        Returns
        -------
        explanation : shap.Explanation
        """
        import shap

        outputs = list(map(str, self.output_names))
        return shap.Explanation(
            self.values,
            self.base_values,
            dense(self.cells),
            feature_names=as_names(self.feature_names),
            output_names=None if self.values.ndim == 2 else outputs,
        )

    def __repr__(self) -> str:
        sizes = np.abs(self._with_last_axis()).mean(axis=(0, 2))
        names = as_names(self.feature_names)
        largest = np.argsort(-sizes, kind="stable")[:_COLUMNS_IN_BRIEF]
        rows = [[one_line(names[n], _WIDEST_CELL), rounded(sizes[n])] for n in largest]
        subject = self._subject(0) if self.values.ndim == 2 else f"each {self.quantity}"
        n_rows = len(self.values)
        title = f"Explanation of {subject} in {n_rows:,} row{'s' * (n_rows != 1)}"
        return "\n".join([title, *aligned([["column", "mean absolute share"], *rows])])

    def _with_last_axis(self) -> NDArray:
        return self.values.reshape(*self.values.shape[:2], -1)

    def _subject(self, output: int) -> str:
        name = as_name(self.output_names[output])
        if self.task == "regression":
            return f"the {self.quantity}" + f" of output {name}" * (
                self.values.ndim > 2
            )
        return f"the {self.quantity} of {'label ' * (self.task == 'labels')}{name}"

    def _sentence(self, column: int, cell: Any, output: int, value: float) -> str:
        name = one_line(as_names([self.feature_names[column]])[0], _WIDEST_CELL)
        subject, size = self._subject(output), rounded(abs(value))
        if self.quantity == "log prediction":
            subject = subject.replace("log ", "")
            size = f"{rounded(100 * abs(np.expm1(value)))}%"
        verb = "raises" if value > 0 else "lowers"
        return f"{name} = {as_shown(cell)} {verb} {subject} by {size}"
