"""An ONNX graph, written as expressions on its values."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from skrobust._version import __version__

STRING = np.dtype(object)
# The first with StringConcat and RegexFullMatch.
_OPSETS = {"": 20, "ai.onnx.ml": 2, "com.microsoft": 1}
_IR_VERSION = 9
_LAST = np.iinfo(np.int64).max

Shape = Sequence[int | str]


def _binary(
    operator: str, dtype: DTypeLike | None = None
) -> Callable[["Value", Any], "Value"]:
    def apply(left: "Value", right: Any) -> "Value":
        return left.op(operator, left.like(right), dtype=dtype)

    return apply


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of a graph. Arithmetic broadcasts, and a constant takes its dtype."""

    graph: "Graph"
    name: str
    dtype: np.dtype

    __add__ = _binary("Add")
    __sub__ = _binary("Sub")
    __mul__ = _binary("Mul")
    #: Of integers, the quotient is an integer.
    __truediv__ = _binary("Div")
    __matmul__ = _binary("MatMul")
    __xor__ = _binary("BitwiseXor")
    __and__ = _binary("And")
    __or__ = _binary("Or")
    __lt__ = _binary("Less", bool)
    __le__ = _binary("LessOrEqual", bool)
    __gt__ = _binary("Greater", bool)
    __ge__ = _binary("GreaterOrEqual", bool)
    equals = _binary("Equal", bool)
    at_least = _binary("Max")
    at_most = _binary("Min")
    followed_by = _binary("StringConcat")

    def __invert__(self) -> "Value":
        return self.op("Not")

    def __mod__(self, modulus: Any) -> "Value":
        if self.dtype.kind == "f":
            # ONNX's own would take the sign of a negative value.
            return self - (self / modulus).op("Floor") * modulus
        return self.op("Mod", self.like(modulus))

    def op(
        self,
        operator: str,
        *others: Any,
        dtype: DTypeLike | None = None,
        **attributes: Any,
    ) -> "Value":
        """Apply an operator to this and other inputs. By default the dtype stays."""
        dtypes = [self.dtype if dtype is None else dtype]
        return self.graph.node(operator, [self, *others], dtypes, **attributes)[0]

    def like(self, other: Any) -> "Value":
        return self.graph.constant(other, self.dtype)

    def astype(self, dtype: DTypeLike) -> "Value":
        return self.op("Cast", dtype=dtype, to=_element_type(dtype))

    def clip(self, low: Any, high: Any) -> "Value":
        return self.at_least(low).at_most(high)

    def replace(self, where: "Value", other: Any) -> "Value":
        return where.op("Where", self.like(other), self, dtype=self.dtype)

    def isnan(self) -> "Value":
        return self.op("IsNaN", dtype=bool)

    def logistic(self) -> "Value":
        """Unlike onnxruntime's Sigmoid, this keeps the digits of a small result."""
        return self.like(1) / (self.op("Neg").op("Exp") + 1)

    def take(self, indices: Any, axis: int = 0) -> "Value":
        return self.op("Gather", self.graph.constant(indices, np.int64), axis=axis)

    def columns(self, start: int, end: int = _LAST, step: int = 1) -> "Value":
        return self.op("Slice", [start], [end], [1], [step])

    def expand_dims(self, axis: int) -> "Value":
        return self.op("Unsqueeze", [axis])

    def reshape(self, *shape: Any) -> "Value":
        return self.op("Reshape", self.graph.vector(*shape))

    def pad(self, count: Any, axis: int) -> "Value":
        """Append empty strings, which ONNX's Pad cannot."""
        shape = self.graph.vector(*[self.size(0)] * axis, count)
        return concatenate([self, self.like("").op("Expand", shape)], axis)

    def size(self, axis: int) -> "Value":
        return self.op("Shape", dtype=np.int64).take(axis)

    def sum(self, axis: int, keepdims: bool = False) -> "Value":
        return self.op("ReduceSum", [axis], keepdims=keepdims)

    def running_count(self, reverse: bool = False) -> "Value":
        """Sum along each row, up to and with each place."""
        return self.astype(np.int64).op("CumSum", 1, reverse=reverse)

    def unique(self) -> tuple["Value", "Value", "Value"]:
        """Return the distinct values of a vector, each one's index, and the counts."""
        dtypes: list[DTypeLike] = [self.dtype, np.int64, np.int64, np.int64]
        distinct, _, inverse, counts = self.graph.node("Unique", [self], dtypes)
        return distinct, inverse, counts

    def index_in(self, keys: Sequence[Any]) -> "Value":
        """Return the place of each string or integer among `keys`, or -1."""
        if not keys:
            return self.graph.constant(-1).op("Expand", self.op("Shape"))
        attribute = "keys_strings" if self.dtype == STRING else "keys_int64s"
        return self.op(
            "ai.onnx.ml.LabelEncoder",
            dtype=np.int64,
            values_int64s=range(len(keys)),
            default_int64=-1,
            **{attribute: keys},
        )


class Graph:
    """Collects nodes. No name that it makes up is among the `reserved` ones."""

    def __init__(self, reserved: Collection[str]) -> None:
        self._taken, self._numbers = set(reserved), count()
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._domains = {""}

    def input(self, name: str, dtype: DTypeLike, shape: Shape) -> Value:
        value = Value(self, name, np.dtype(dtype))
        self._inputs.append(_declared(value, shape))
        return value

    def output(self, name: str, value: Value, shape: Shape) -> None:
        named = Value(self, self.free_name(name), value.dtype)
        self._nodes.append(helper.make_node("Identity", [value.name], [named.name]))
        self._outputs.append(_declared(named, shape))

    def free_name(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def constant(self, values: Any, dtype: DTypeLike | None = None) -> Value:
        """Return a value as it is, and anything else as a constant."""
        if isinstance(values, Value):
            return values
        array = np.asarray(values, dtype)
        value = self._new(array.dtype)
        self._constants.append(numpy_helper.from_array(array, value.name))
        return value

    def vector(self, *integers: Any) -> Value:
        return concatenate([self.constant(n).expand_dims(0) for n in integers], 0)

    def node(
        self,
        operator: str,
        inputs: Sequence[Any],
        dtypes: Sequence[DTypeLike],
        **attributes: Any,
    ) -> list[Value]:
        """Add an operator, with its domain if it has one, and return its outputs."""
        domain, _, operator = operator.rpartition(".")
        self._domains.add(domain)
        outputs = [self._new(dtype) for dtype in dtypes]
        names = [self.constant(v).name for v in inputs], [v.name for v in outputs]
        self._nodes.append(
            helper.make_node(operator, *names, domain=domain, **attributes)
        )
        return outputs

    def loop(self, times: Any, step: Callable[[Value], Value], state: Value) -> Value:
        """Repeat `state = step(state)`, and return the last state."""
        return self._loop(times, lambda _, before: step(before), state, _declared)

    def collect(
        self, times: Any, step: Callable[[Value], Value], dtype: DTypeLike
    ) -> Value:
        """Return `step(0)`, `step(1)` and so on, joined along their first axis.

        A loop can stack its results itself, but then strings crash onnxruntime 1.22.
        """

        def declared(value: Value) -> onnx.ValueInfoProto:
            kind = _element_type(dtype)
            return helper.make_tensor_sequence_value_info(value.name, kind, None)

        def append(index: Value, pieces: Value) -> Value:
            return pieces.op("SequenceInsert", step(index))

        (empty,) = self.node("SequenceEmpty", [], [dtype], dtype=_element_type(dtype))
        return self._loop(times, append, empty, declared).op(
            "ConcatFromSequence", axis=0
        )

    def _loop(
        self,
        times: Any,
        step: Callable[[Value, Value], Value],
        state: Value,
        declared: Callable[[Value], onnx.ValueInfoProto],
    ) -> Value:
        outer, self._nodes = self._nodes, []
        index, goes_on = self._new(np.int64), self._new(bool)
        before = self._new(state.dtype)
        inputs = [_declared(index, ()), _declared(goes_on, ()), declared(before)]
        outputs = [_declared(goes_on.op("Identity")), declared(step(index, before))]
        body = helper.make_graph(self._nodes, "step", inputs, outputs)
        self._nodes = outer
        return self.node("Loop", [times, True, state], [state.dtype], body=body)[0]

    def choose(
        self, condition: Value, compute: Callable[[], Value], otherwise: Value
    ) -> Value:
        """Return `compute()`, if the condition holds, and else skip it."""
        outer, branches = self._nodes, {}
        for name, branch in (
            ("then_branch", compute),
            ("else_branch", lambda: otherwise),
        ):
            self._nodes = []
            result = _declared(branch().op("Identity"))
            branches[name] = helper.make_graph(self._nodes, name, [], [result])
        self._nodes = outer
        return self.node("If", [condition], [otherwise.dtype], **branches)[0]

    def to_model(self) -> onnx.ModelProto:
        graph = helper.make_graph(
            self._nodes, "skrobust", self._inputs, self._outputs, self._constants
        )
        return helper.make_model(
            graph,
            ir_version=_IR_VERSION,
            opset_imports=[
                helper.make_opsetid(domain, _OPSETS[domain])
                for domain in sorted(self._domains)
            ],
            producer_name="skrobust",
            producer_version=__version__,
        )

    def _new(self, dtype: DTypeLike) -> Value:
        return Value(self, self.free_name(f"v{next(self._numbers)}"), np.dtype(dtype))


def concatenate(values: Sequence[Value], axis: int) -> Value:
    return values[0].op("Concat", *values[1:], axis=axis)


def _element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _declared(value: Value, shape: Shape | None = None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(value.name, _element_type(value.dtype), shape)
