"""What can be exported, and how the file is written."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from skrobust._estimators.predictor import Predictor, UnknownWrapper, predictor_of
from skrobust._model.fitted import FittedModel


def to_onnx(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model as one ONNX file, which onnxruntime runs alone.

    The file prepares numbers, blanks, categories, text and dates as `predict` does. A
    model that was fitted on a frame has an input of shape (n_samples,) for each column,
    under its name: strings for categories, text and IDs, and float64 for numbers and
    for dates, as seconds since 1970. One that was fitted on a matrix of numbers has
    one float64 input, "X". A regressor's output is "prediction", and a classifier's
    are "label" and "probabilities". The metadata's "fingerprint" is the one that a
    report on the same model shows.

    This needs the onnx package, which skrobust's extra "onnx" installs.

    Parameters
    ----------
    model : RobustMLPRegressor or WDROClassifier
        Fitted, with the built-in network. It may be inside a fixed or tuned threshold,
        a CalibratedClassifierCV, a refitted search, a FrozenEstimator, or a Pipeline
        that has no other step, and these may be nested.
    path : str or path-like
        The file to write. If the export fails, a file that is there stays as it was.
        A link is followed, and a file keeps its permissions.
    """
    predictor = _exportable(model)
    try:
        from skrobust._export.model import onnx_model
    except ImportError as error:
        raise ImportError(
            'to_onnx needs the onnx package. Install skrobust\'s extra "onnx": in its '
            'folder, run pip install ".[onnx]".'
        ) from error
    content, path = onnx_model(predictor).SerializeToString(), Path(path).resolve()
    # A server that watches the path must never see half a file.
    with TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(content)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)


def _exportable(wrapped: Any) -> Predictor:
    def unknown(name: str) -> TypeError:
        return TypeError(
            f"to_onnx cannot see through {name}. It takes RobustMLPRegressor and "
            "WDROClassifier, alone, frozen, calibrated, under a fixed or tuned "
            "threshold, or in a search with refit=True. Export the fitted estimator "
            "inside it."
        )

    try:
        predictor = predictor_of(wrapped)
    except UnknownWrapper as error:
        raise unknown(type(error.args[0]).__name__) from None
    for each in predictor.nested():
        if each.target_transformers:
            raise unknown("TransformedTargetRegressor")
        if steps := [name for name, _ in each.steps]:
            raise ValueError(
                f"to_onnx cannot export the Pipeline's steps {steps}. Fit the "
                "estimator on the raw table, which it scales and encodes itself, or "
                "export the last step alone and send it what the other steps return."
            )
        if isinstance(each.core, FittedModel) and not each.core.network.is_built_in:
            raise ValueError(
                "to_onnx exports the built-in network, and this model has a module of "
                "its own. Pass model.to_torch() to torch.onnx.export, and send that "
                "file what model.encode(X) returns."
            )
    return predictor
