"""SciPy's matrix product, for code without reference counts. `np.dot` needs those."""

from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address

from skrobust._fit.backends.kernel.vectors import intrinsic

_NAMES = {32: "sgemm", 64: "dgemm"}
for _name in _NAMES.values():
    # By name, since code that holds an address cannot be cached.
    _address = get_cython_function_address("scipy.linalg.cython_blas", _name)
    llvmlite.binding.add_symbol(f"skrobust_{_name}", _address)


@intrinsic
def matrix(_: Any, array: Any, start: Any, n_rows: Any, width: Any) -> Any:
    """View a part of a contiguous array, from a flat index on."""
    kind = types.Array(array.dtype, 2, "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole = context.make_array(array)(context, builder, values[0])
        view, (start, *shape) = context.make_array(kind)(context, builder), values[1:]
        if context.enable_boundscheck:
            end = builder.add(start, builder.mul(*shape))
            limit = builder.add(whole.nitems, end.type(1))
            cgutils.do_boundscheck(context, builder, end, limit)
        strides = builder.mul(shape[1], whole.itemsize), whole.itemsize
        data = builder.gep(whole.data, [start])
        context.populate_array(
            view,
            data=data,
            shape=shape,
            strides=strides,
            itemsize=whole.itemsize,
            meminfo=None,
        )
        return view._getvalue()  # noqa: SLF001 (Numba's guide does so)

    return kind(array, types.intp, types.intp, types.intp), generate


@intrinsic
def dot(_: Any, left: Any, right: Any, out: Any) -> Any:
    """Store the product of two contiguous matrices, which may be transposed."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        a, b, c = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, values, strict=True)
        )
        (m, k), (_, n) = (cgutils.unpack_tuple(builder, x.shape) for x in (a, b))
        one, byte = m.type(1), ir.IntType(8)
        # BLAS counts by columns, so it is given the transposes in the other order.
        strides = n if right.layout == "C" else k, k if left.layout == "C" else m, n
        ldb, lda, ldc = (
            builder.select(builder.icmp_signed(">", x, one), x, one) for x in strides
        )
        flips = (byte(ord("N" if x.layout == "C" else "T")) for x in (right, left))
        alpha, beta = (context.get_constant(out.dtype, x) for x in (1, 0))
        arguments = *flips, n, m, k, alpha, b.data, ldb, a.data, lda, beta, c.data, ldc
        # A little-endian BLAS reads an integer rightly, whether it takes 32 bits or 64.
        pointers = [
            x if x.type.is_pointer else cgutils.alloca_once_value(builder, x)
            for x in arguments
        ]
        kind = ir.FunctionType(ir.VoidType(), [x.type for x in pointers])
        name = f"skrobust_{_NAMES[out.dtype.bitwidth]}"
        with builder.if_else(builder.icmp_signed(">", k, k.type(0))) as (some, none):
            with some:
                gemm = cgutils.get_or_insert_function(builder.module, kind, name)
                builder.call(gemm, pointers)
            with none:
                cgutils.memset(builder, c.data, builder.mul(c.nitems, c.itemsize), 0)

    return types.void(left, right, out), generate
