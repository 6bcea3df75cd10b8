"""SIMD vectors for Numba, which LLVM maps to the host's registers.

LLVM's own vectoriser is made for long loops. A layer is a few vectors wide, and would
spend most of its time in their scalar remainders.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import (
    lower_builtin,
    models,
    register_model,
    type_callable,
)
from numpy.typing import DTypeLike, NDArray

#: A cache line: one register of AVX-512, two of AVX2, or four of NEON.
BYTES = 64
# Its first parameter is Numba's own, which a type checker cannot know.
intrinsic: Callable[..., Any] = extending.intrinsic


def padded(width: int, dtype: DTypeLike) -> int:
    """Round up to whole vectors."""
    return width + -width % (BYTES // np.dtype(dtype).itemsize)


def aligned_zeros(shape: int | tuple[int, ...], dtype: DTypeLike) -> NDArray:
    """Return an array that starts on a cache line."""
    n_bytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(n_bytes + BYTES, np.uint8)
    start = -memory.ctypes.data % BYTES
    return memory[start : start + n_bytes].view(dtype).reshape(shape)


class Vector(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype, self.lanes = dtype, 8 * BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _as_vector(context: Any, builder: Any, value: Any, given: Any, vector: Any) -> Any:
    """A number is repeated in every lane."""
    if given == vector:
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    value = context.cast(builder, value, given, vector.dtype)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    zeros = ir.Constant(ir.VectorType(ir.IntType(32), vector.lanes), None)
    return builder.shuffle_vector(first, empty, zeros)


def _lanewise(build: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = [
            _as_vector(context, builder, value, given, signature.return_type)
            for value, given in zip(values, signature.args, strict=True)
        ]
        return build(builder, *vectors)

    return generate


def _vector_among(*given: Any) -> Vector | None:
    return next((one for one in given if isinstance(one, Vector)), None)


def _call(builder: Any, name: str, result: Any, *values: Any, **flags: Any) -> Any:
    vector = values[-1].type
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, values, **flags)


def _define(function: Any, instruction: str) -> None:
    def build(builder: Any, left: Any, right: Any) -> Any:
        return getattr(builder, instruction)(left, right, flags=["contract"])

    type_callable(function)(lambda _: lambda left, right: _vector_among(left, right))
    for pair in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *pair)(_lanewise(build))


for _name, _instruction in [
    ("add", "fadd"),
    ("sub", "fsub"),
    ("mul", "fmul"),
    ("truediv", "fdiv"),
]:
    _define(getattr(operator, _name), _instruction)
    _define(getattr(operator, f"i{_name}"), _instruction)

_FUNCTIONS: dict[Any, str] = {math.sqrt: "sqrt", abs: "fabs"}
for _function, _name in _FUNCTIONS.items():
    type_callable(_function)(lambda _: lambda value: _vector_among(value))
    lower_builtin(_function, Vector)(
        _lanewise(lambda builder, v, name=_name: _call(builder, name, v.type, v))
    )


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, vector = signature.args[0], Vector(signature.args[0].dtype)
    array = context.make_array(kind)(context, builder, values[0])
    at = context.cast(builder, values[1], signature.args[1], types.intp)
    if context.enable_boundscheck:
        for end in (at, builder.add(at, at.type(vector.lanes - 1))):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    pointer = context.get_value_type(vector).as_pointer()
    return builder.bitcast(builder.gep(array.data, [at]), pointer)


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """Return the vector that starts at a flat index of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=1)

    return Vector(array.dtype)(array, at), generate


@intrinsic
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    """Undo `load`. A number fills the whole vector."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        value = _as_vector(context, builder, values[2], vector, Vector(array.dtype))
        builder.store(value, _address(context, builder, signature, values), align=1)

    return types.void(array, at, vector), generate


@intrinsic
def lanes(_: Any, array: Any) -> Any:
    """Return how many of an array's values make a vector."""
    count = Vector(array.dtype).lanes
    return types.intp(array), lambda context, *_: context.get_constant(
        types.intp, count
    )


@intrinsic
def zeros(_: Any, array: Any) -> Any:
    """Return a vector of zeros in an array's dtype."""
    vector = Vector(array.dtype)
    return vector(array), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic
def if_above(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Return `np.where(left > right, then, otherwise)`."""

    def build(builder: Any, left: Any, right: Any, *choices: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", left, right), *choices)

    vector: Any = _vector_among(left, right)
    return vector(left, right, then, otherwise), _lanewise(build)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """Return the sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        zero = context.get_constant(vector.dtype, -0.0)
        name, flags = "vector.reduce.fadd", ["reassoc"]
        return _call(builder, name, zero.type, zero, *values, fastmath=flags)

    return vector.dtype(vector), generate


@intrinsic
def count_above(_: Any, left: Any, right: Any) -> Any:
    """Return `np.sum(left > right)`."""
    vector: Any = _vector_among(left, right)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        sides = (_as_vector(context, builder, *pair, vector) for pair in pairs)
        bits = builder.fcmp_ordered(">", *sides)
        count = builder.ctpop(builder.bitcast(bits, ir.IntType(vector.lanes)))
        return builder.zext(count, ir.IntType(64))

    return types.int64(left, right), generate


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start to bring a flat index into the cache. It need not be a valid one."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        # For reading, into all levels, and of data.
        arguments = [address, *map(ir.IntType(32), (0, 3, 1))]
        kind = ir.FunctionType(ir.VoidType(), [one.type for one in arguments])
        name = "llvm.prefetch.p0"
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, name), arguments
        )

    return types.void(array, types.intp), generate
