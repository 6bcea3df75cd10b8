"""Neural networks for dirty data, as scikit-learn estimators."""

from typing import TYPE_CHECKING, Any

from skrobust import bounds, metrics, nn, plot, robustness
from skrobust._audit.auditing import audit
from skrobust._audit.cells.auditing import audit_table
from skrobust._audit.corrections import apply_corrections
from skrobust._audit.result import Audit
from skrobust._audit.table_result import TableAudit
from skrobust._estimators.classifier import WDROClassifier
from skrobust._estimators.regressor import RobustMLPRegressor
from skrobust._explain import Explanation, explain
from skrobust._export import to_onnx
from skrobust._monitor import Monitoring, monitor
from skrobust._report.estimator import BoundReport, bound_report
from skrobust._version import __version__

if TYPE_CHECKING:
    from skrobust.nn import WideResNet

__all__ = [
    "Audit",
    "BoundReport",
    "Explanation",
    "Monitoring",
    "RobustMLPRegressor",
    "TableAudit",
    "WDROClassifier",
    "WideResNet",
    "__version__",
    "apply_corrections",
    "audit",
    "audit_table",
    "bound_report",
    "bounds",
    "explain",
    "metrics",
    "monitor",
    "nn",
    "plot",
    "robustness",
    "to_onnx",
]

# Pickles name the public path, so that the private modules can move.
for _class in (
    Audit,
    BoundReport,
    Explanation,
    Monitoring,
    RobustMLPRegressor,
    TableAudit,
    WDROClassifier,
):
    _class.__module__ = __name__


def __getattr__(name: str) -> Any:
    if name == "WideResNet":  # It imports torch.
        return nn.WideResNet
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
