"""A fitted model, for other runtimes."""

from skrobust._export.exporting import to_onnx

__all__ = ["to_onnx"]
