"""One name for a model's answers, which its report and its ONNX file both carry.

It hashes values, and not a pickle, whose bytes depend on the machine, on versions and
on which objects happen to be shared.
"""

import copyreg
import hashlib
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from scipy import sparse

from skrobust._arrays import is_tensor, to_array
from skrobust._estimators.predictor import Calibration, Predictor
from skrobust._model.saving.schema import SCHEMA, to_plain

_BYTES = 16
#: A version and a memory address, which scikit-learn keeps beside the fitted state.
_INCIDENTAL = "_sklearn_version", "_stop_words_id"


def fingerprint(predictor: Predictor) -> str:
    """Return 32 hexadecimal digits of a SHA-256 hash.

    It covers how X is read, the weights, the classes, the intervals, a calibration, a
    threshold and the state of a Pipeline's steps. As in a pickle, a class or a function
    that has a name counts by that name, and not by its code.
    """
    return _digest(_deciding_parts(predictor))[:_BYTES].hex()


def _deciding_parts(predictor: Predictor) -> dict[str, Any]:
    parts: dict[str, Any] = {
        "steps": [transformer for _, transformer in predictor.steps],
        "target_transformers": predictor.target_transformers,
    }
    if threshold := predictor.threshold:
        parts["threshold"] = threshold.level, threshold.positive, threshold.is_logit
    if isinstance(core := predictor.core, Calibration):
        folds = [(_deciding_parts(f.predictor), f.method, f.curves) for f in core.folds]
        return parts | {"classes": core.classes, "folds": folds}
    inputs = core.feature_map.reader, core.feature_map.encoder, core.feature_map.scaling
    model = *inputs, core.network, core.targets, core.summary.intervals
    return parts | {"model": _without_defaults(to_plain(model))}


def _without_defaults(plain: Any) -> Any:
    """A field that a later release adds then leaves a signed fingerprint as it was."""
    if type(plain) is tuple:
        return tuple(map(_without_defaults, plain))
    if not (isinstance(plain, dict) and "record" in plain):
        return plain
    kind = SCHEMA[plain["record"]][0]
    return {
        name: _without_defaults(value)
        for name, value in plain.items()
        if not hasattr(kind, name) or _digest(value) != _digest(getattr(kind, name))
    }


def _digest(value: Any, parents: tuple[int, ...] = ()) -> bytes:
    hashed = hashlib.sha256()
    for piece in _pieces(value, parents):
        content = piece.encode(errors="surrogatepass") if type(piece) is str else piece
        assert isinstance(content, bytes)
        hashed.update(len(content).to_bytes(8, "little") + content)
    return hashed.digest()


def _pieces(value: Any, parents: tuple[int, ...]) -> Iterator[str | bytes]:
    """Yield a value's kind, and then its content or the digests of its parts."""
    if id(value) in parents:
        yield from ("cycle", str(parents[::-1].index(id(value))))
        return

    def digest(part: Any) -> bytes:
        return _digest(part, (*parents, id(value)))

    if is_tensor(value):
        value = to_array(value)
    elif isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()

    if value is None or isinstance(value, int | float | complex):
        yield from ("number", repr(value))
    elif isinstance(value, str | bytes):
        yield from ("text", str(value)) if isinstance(value, str) else ("bytes", value)
    elif isinstance(value, np.ndarray):
        yield from ("array", repr(value.shape))
        if value.dtype.kind == "f":
            # Machines differ in the bits of their NaN.
            floats = np.where(np.isnan(value), np.nan, value)
            yield from ("floats", floats.astype("<f8").tobytes())
        elif value.dtype.kind in "iumM":
            unit = value.dtype.name if value.dtype.kind in "mM" else "integers"
            yield from (unit, value.astype("<i8").tobytes())
        else:
            yield from map(digest, value.ravel().tolist())
    elif sparse.issparse(value):
        yield from ("sparse", digest([value.shape, *sparse.find(value)]))
    elif isinstance(value, list | tuple):
        yield "sequence"
        yield from map(digest, value)
    elif isinstance(value, set | frozenset):
        yield "set"
        yield from sorted(map(digest, value))
    elif isinstance(value, Mapping):
        items = (item for item in value.items() if str(item[0]) not in _INCIDENTAL)
        yield "mapping"
        yield from sorted(map(digest, items))
    elif isinstance(value, FunctionType) and "<" in value.__qualname__:
        # A lambda or a local function has no name to go by.
        code, scope = value.__code__, value.__globals__
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        used = [scope[name] for name in code.co_names if name in scope]
        defaults = value.__defaults__, value.__kwdefaults__
        yield from ("function", digest([code, cells, used, defaults]))
    elif isinstance(value, CodeType):
        yield from ("code", value.co_code, digest([value.co_consts, value.co_names]))
    elif isinstance(value, type | FunctionType | ModuleType):
        yield from ("name", getattr(value, "__qualname__", value.__name__))
    else:
        # What a pickle would hold: a name, or how to build the object, and its state.
        reduce: Any = copyreg.dispatch_table.get(type(value))
        recipe = reduce(value) if reduce else value.__reduce_ex__(4)
        if not isinstance(recipe, str):
            recipe = [list(p) if isinstance(p, Iterator) else p for p in recipe]
        yield from ("object", digest(recipe))
