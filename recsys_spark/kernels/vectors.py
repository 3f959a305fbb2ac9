"""A whole factor row as one SIMD value inside a kernel.

A loop over a row of unknown length keeps its sums in memory. These vectors carry their width in their
type, so LLVM keeps them in registers, whatever SIMD the machine has. A kernel is compiled once per width.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LINE_BYTES = 64
LANES = LINE_BYTES // 4  # float32 values in a line
_INT = ir.IntType(32)
_FUSED = ("contract",)


def padded(rows: int, columns: int, dtype: Any = np.float32) -> np.ndarray:
    """A zeroed matrix with at least `columns` columns, each row on whole cache lines."""
    size = np.dtype(dtype).itemsize
    lanes = LINE_BYTES // size
    width = max(-(-columns // lanes), 1) * lanes
    memory = np.zeros(rows * width + lanes, dtype)
    start = -(memory.ctypes.data // size) % lanes
    return memory[start : start + rows * width].reshape(rows, width)


def pad(matrix: np.ndarray, dtype: Any = np.float32) -> np.ndarray:
    """A padded copy."""
    copy = padded(len(matrix), matrix.shape[1], dtype)
    copy[:, : matrix.shape[1]] = matrix
    return copy


def lines_of(matrix: np.ndarray) -> tuple[int, ...]:
    """The argument that tells `load` a padded matrix's width: Numba types a tuple by its length."""
    return (0,) * (matrix.shape[1] * matrix.itemsize // LINE_BYTES)


class Vector(types.Type):
    """An array of line-wide LLVM vectors: one vector of an odd width, such as 80, compiles to slow code."""

    def __init__(self, scalar: Any, lines: int) -> None:
        self.scalar, self.lines, self.lanes = scalar, lines, LINE_BYTES * 8 // scalar.bitwidth
        super().__init__(f"Vector({scalar}, {lines})")

    @property
    def line(self) -> Any:
        return ir.VectorType(ir.FloatType() if self.scalar.bitwidth == 32 else ir.DoubleType(), self.lanes)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.ArrayType(vector.line, vector.lines))


def _addresses(context: Any, builder: Any, signature: Any, args: Any, lines: int) -> list[Any]:
    """Where each line of row `args[1]` of the padded matrix `args[0]` lies."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    row = context.cast(builder, args[1], signature.args[1], types.intp)
    line = Vector(signature.args[0].dtype, lines).line
    first = builder.gep(builder.bitcast(data, line.as_pointer()), [builder.mul(row, row.type(lines))])
    return [builder.gep(first, [_INT(number)]) for number in range(lines)]


def _pick(builder: Any, line: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(line, line, ir.VectorType(_INT, len(lanes))(list(lanes)))


def _line_by_line(builder: Any, operation: Any, left: Any, right: Any) -> list[Any]:
    pairs = zip(cgutils.unpack_tuple(builder, left), cgutils.unpack_tuple(builder, right), strict=True)
    return [operation(a, b, flags=_FUSED) for a, b in pairs]


@intrinsic
def load(_: Any, matrix: Any, row: Any, lines: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        addresses = _addresses(context, builder, signature, args, len(lines))
        return cgutils.pack_array(builder, [builder.load(address, align=4) for address in addresses])

    return Vector(matrix.dtype, len(lines))(matrix, row, lines), emit


@intrinsic
def store(_: Any, matrix: Any, row: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for line, address in enumerate(_addresses(context, builder, signature, args, vector.lines)):
            builder.store(builder.extract_value(args[2], line), address, align=4)

    return types.none(matrix, row, vector), emit


def _emit_prefetch(builder: Any, address: Any) -> None:
    flags = [_INT(flag) for flag in (0, 3, 1)]  # to be read, kept near, and not run
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), *flags])


@intrinsic
def prefetch_element(_: Any, array: Any, at: Any) -> Any:
    """Start bringing an element into the cache. It is harmless beyond the array's end."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        _emit_prefetch(builder, builder.gep(data, [args[1]]))

    return types.none(array, types.intp), emit


@intrinsic
def prefetch(_: Any, matrix: Any, row: Any, lines: Any) -> Any:
    """Start bringing a row into the cache."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for address in _addresses(context, builder, signature, args, len(lines)):
            _emit_prefetch(builder, address)

    return types.none(matrix, row, lines), emit


@intrinsic
def dot(_: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = reduce(partial(builder.fadd, flags=_FUSED), _line_by_line(builder, builder.fmul, *args))
        for half in (8, 4, 2, 1)[left.lanes < 16 :]:
            low, high = _pick(builder, total, range(half)), _pick(builder, total, range(half, 2 * half))
            total = builder.fadd(low, high)
        return builder.extract_element(total, _INT(0))

    return left.scalar(left, right), emit


@intrinsic
def _add(_: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.pack_array(builder, _line_by_line(builder, builder.fadd, *args))

    return left(left, right), emit


@intrinsic
def _multiply(_: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.pack_array(builder, _line_by_line(builder, builder.fmul, *args))

    return left(left, right), emit


@intrinsic
def _scale(_: Any, scalar: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(vector.line(ir.Undefined), args[0], _INT(0))
        line = _pick(builder, first, [0] * vector.lanes)
        spread = cgutils.pack_array(builder, [line] * vector.lines)
        return cgutils.pack_array(builder, _line_by_line(builder, builder.fmul, spread, args[1]))

    return vector(vector.scalar, vector), emit


@overload(operator.add, strict=False)
def _vector_plus_vector(left: Any, right: Any) -> Callable[..., Any] | None:
    return (lambda left, right: _add(left, right)) if isinstance(right, Vector) else None


@overload(operator.mul, strict=False)
def _times_vector(left: Any, right: Any) -> Callable[..., Any] | None:
    if isinstance(left, Vector) and isinstance(right, Vector):
        return lambda left, right: _multiply(left, right)
    return (lambda left, right: _scale(left, right)) if isinstance(right, Vector) else None
