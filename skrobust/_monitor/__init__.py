"""How a batch without labels differs from the training rows."""

from skrobust._monitor.monitoring import monitor
from skrobust._monitor.result import Monitoring

__all__ = ["Monitoring", "monitor"]
