"""Explicit SIMD vectors of complex64 numbers for Numba, which vectorises these loops poorly.

A vector holds `LANES` complex numbers as (re, im) pairs. ``+ - * /`` act on the floats one by one,
so ``*`` is a complex product only if one side has the same real number in both halves of a pair.
Only LLVM's generic vector types are used, so this compiles for any processor.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

from scba.support.jit import inlined, kernel

_FEATURES = config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
Field = NDArray[np.complex64]
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Indices = NDArray[np.uint64]  # Numba reads these without a test for negative values
# What a kernel is given in place of an array that it does not need.
NO_ROW, NO_ROWS = np.empty(0, np.complex64), np.empty((0, 0), np.complex64)

LANES = 8 if "+avx512f" in _FEATURES else 4

_FLOATS = ir.VectorType(ir.FloatType(), 2 * LANES)
_PAIRS = ir.VectorType(ir.DoubleType(), LANES)


class _Vector(types.Type):
    pass


_vector = _Vector(f"complex64x{LANES}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def padded(count: int, multiple: int = LANES) -> int:
    """Round `count` up to a whole number of vectors."""
    return -(-count // multiple) * multiple


@kernel
def empty(size: int) -> NDArray[np.complex64]:
    """Return a flat array that starts on a cache line."""
    space = np.empty(size + 8, np.complex64)
    start = -np.int64(space.ctypes.data) % 64 // 8
    return space[start : start + size]


def packed(values: NDArray[Any]) -> Field:
    """Copy a row of numbers to where `load` reads them fastest."""
    result = empty(len(values))
    result[:] = values
    return result


@kernel
def zeros(size: int) -> NDArray[np.complex64]:
    result = empty(size)
    for i in range(size):
        result[i] = 0
    return result


def _address(context: Any, builder: Any, signature: Any, args: Any, kind: ir.Type) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), kind.as_pointer())


def _shuffle(builder: Any, vector: Any, order: list[int], second: Any = None) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(vector, second or vector, mask)


def _everywhere(builder: Any, value: Any, kind: Any = _FLOATS) -> Any:
    first = builder.insert_element(ir.Constant(kind, ir.Undefined), value, ir.IntType(32)(0))
    return builder.bitcast(_shuffle(builder, first, [0] * kind.count), _FLOATS)


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """Read a vector at a flat index of a contiguous array. Bounds are not checked."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # An empty instruction, which keeps LLVM from unrolling: these loops are too short for it.
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
        return builder.load(_address(context, builder, signature, args, _FLOATS), align=4)

    return _vector(array, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector at a flat index of a contiguous array. Bounds are not checked."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args, _FLOATS), align=4)
        return context.get_dummy_value()

    return types.none(array, types.intp, _vector), generate


@intrinsic
def broadcast(typing: Any, array: Any, index: Any) -> Any:
    """Read one complex number into every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args, ir.DoubleType())
        return _everywhere(builder, builder.load(address, align=4), _PAIRS)

    return _vector(array, types.intp), generate


@intrinsic
def spread(typing: Any, array: Any, index: Any) -> Any:
    """Read one float32 into both halves of every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = builder.load(_address(context, builder, signature, args, ir.FloatType()))
        return _everywhere(builder, value)

    return _vector(array, types.intp), generate


@intrinsic
def transpose(typing: Any, source: Any, start: Any, target: Any, to: Any, width: Any) -> Any:
    """Copy a square of `LANES` rows, which lie `width` apart in both arrays, to its transpose."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def row(array: Any, first: Any, n: int) -> Any:
            index = builder.add(first, builder.mul(args[4], args[4].type(n)))
            return _address(context, builder, signature, (array, index), _PAIRS)

        rows = [builder.load(row(args[0], args[1], n), align=4) for n in range(LANES)]
        for bit in (1 << n for n in range(LANES.bit_length() - 1)):  # swap it in row and column
            low = [LANES + j - bit if j & bit else j for j in range(LANES)]
            orders = low, [j + bit for j in low]
            rows = [
                _shuffle(builder, rows[n & ~bit], orders[bool(n & bit)], rows[n | bit])
                for n in range(LANES)
            ]
        for n in range(LANES):
            builder.store(rows[n], row(args[2], args[3], n), align=4)
        return context.get_dummy_value()

    return types.none(source, types.intp, source, types.intp, types.intp), generate


@intrinsic
def store_first(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write the first complex number of a vector at a flat index."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.extract_element(builder.bitcast(args[2], _PAIRS), ir.IntType(32)(0))
        builder.store(first, _address(context, builder, signature, args, ir.DoubleType()), align=4)
        return context.get_dummy_value()

    return types.none(array, types.intp, _vector), generate


@intrinsic
def pairs(typing: Any, real: Any, imag: Any) -> Any:
    """Put (real, imag) in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pair = ir.Constant(ir.VectorType(ir.FloatType(), 2), ir.Undefined)
        for place, value in enumerate(args):
            pair = builder.insert_element(pair, value, ir.IntType(32)(place))
        return _shuffle(builder, pair, [0, 1] * LANES)

    return _vector(types.float32, types.float32), generate


def _within_pairs(first: int, second: int) -> Any:
    order = [2 * lane + half for lane in range(LANES) for half in (first, second)]

    @intrinsic
    def rearrange(typing: Any, value: Any) -> Any:
        return _vector(_vector), lambda _, builder, __, args: _shuffle(builder, args[0], order)

    return rearrange


reals = _within_pairs(0, 0)
imags = _within_pairs(1, 1)
swapped = _within_pairs(1, 0)


@intrinsic
def planes(typing: Any, a: Any, b: Any) -> Any:
    """The real parts of two vectors, and their imaginary parts. Doing it twice undoes it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        order = [2 * (lane + side) for lane in range(LANES) for side in (0, LANES)]
        parts = [_shuffle(builder, args[0], [j + n for j in order], args[1]) for n in (0, 1)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(_vector, 2)(_vector, _vector), generate


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to fetch a flat index into the cache. It may lie outside the array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, whole = _address(context, builder, signature, args, ir.IntType(8)), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, whole, whole, whole])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, whole(0), whole(3), whole(1)])  # to read, keep, as data
        return context.get_dummy_value()

    return types.none(array, types.intp), generate


@intrinsic
def minimum(typing: Any, a: Any, b: Any) -> Any:
    """The lesser of each two floats."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *args), *args)

    return _vector(_vector, _vector), generate


@intrinsic
def spliced(typing: Any, a: Any, b: Any, count: Any) -> Any:
    """The first `count` lanes of `a`, and the others of `b`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = ir.Constant(_FLOATS, [float(j // 2) for j in range(2 * LANES)])
        bound = _everywhere(builder, builder.sitofp(args[2], ir.FloatType()))
        return builder.select(builder.fcmp_ordered("<", lanes, bound), args[0], args[1])

    return _vector(_vector, _vector, types.intp), generate


@intrinsic
def exceeds(typing: Any, a: Any, b: Any) -> Any:
    """Whether any float of `a` is above that of `b`, or is NaN."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered(">", *args), ir.IntType(2 * LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(_vector, _vector), generate


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=("contract",))

        return _vector(_vector, _vector), generate

    @overload(operation)
    def choose(a, b):  # type: ignore[no-untyped-def]  # Numba compares the two signatures
        return (lambda a, b: apply(a, b)) if a == b == _vector else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@inlined
def combine(by_real: Any, by_imag: Any) -> Any:
    """Finish complex products a·b from the sums of ``a * reals(b)`` and ``a * imags(b)``."""
    return by_real + swapped(by_imag) * pairs(-1, 1)


@inlined
def times(a: Any, b: Any) -> Any:
    """The complex product."""
    return combine(a * reals(b), a * imags(b))


@inlined
def lane_sum(value: Any, spare: Field) -> complex:
    """The sum of the lanes. It passes through the start of `spare`."""
    store(spare, 0, value)
    total = 0j
    for lane in range(LANES):
        total += spare[lane]
    return total


@inlined
def reciprocal(z: Any) -> Any:
    square = z * z
    return z * pairs(1, -1) / (square + swapped(square))
