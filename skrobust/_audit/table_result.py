"""The result of an audit of every cell."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from skrobust._audit.findings import Finding, Remark


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TableAudit:
    """What :func:`audit_table` found."""

    scores_: NDArray
    flagged_: NDArray
    #: One for each flagged cell, worst first.
    findings: tuple[Finding, ...]
    remarks: tuple[Remark, ...]
    #: A copy of the user's table, of its own type.
    table: Any
