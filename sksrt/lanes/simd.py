"""A numba type for a vector of float64 lanes, one image in each, and the operations on it.

LLVM maps the type to the machine's own vectors. Spelling the lanes out keeps sums in registers
and compiles quickly, where loops left to the auto-vectoriser do neither.

Arrays of lanes have shape ``(n, LANES)``. Scalars broadcast wherever lanes are expected. Matrix
products also take float32 arrays, with twice the lanes.
"""

import math
import operator
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types

# Emitting vector instructions needs numba's IR helpers, which its guide to extensions uses too.
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable


def _has_wide_registers() -> bool:
    """Tell whether numba compiles for AVX-512, whose 32 registers hold eight floats each."""
    features = config.CPU_FEATURES  # NUMBA_CPU_FEATURES, where the user has set it
    return "+avx512f" in (
        binding.get_host_cpu_features().flatten() if features is None else features
    )


# AVX2 has 16 registers of four floats, and NEON 32 of two: room for 16 vectors of four lanes.
LANES, N_VECTOR_REGISTERS = (8, 32) if _has_wide_registers() else (4, 16)
Lanes = Any  # exists only inside kernels

_FLOATS = ir.VectorType(ir.DoubleType(), LANES)
_BITS = ir.VectorType(ir.IntType(64), LANES)
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023
_EXP2_TAYLOR = [math.log(2) ** k / math.factorial(k) for k in range(12)]


def empty_lanes(n: int) -> np.ndarray:
    """Allocate ``(n, LANES)`` floats, with each row aligned to its size."""
    raw = np.empty((n + 1) * LANES)
    skip = -raw.ctypes.data % (8 * LANES) // 8
    return raw[skip : skip + n * LANES].reshape(n, LANES)


def many_lanes(**n_rows: int) -> dict[str, np.ndarray]:
    """Allocate several named arrays of lanes in one piece."""
    whole, ends = empty_lanes(sum(n_rows.values())), accumulate(n_rows.values())
    return {name: whole[end - n_rows[name] : end] for name, end in zip(n_rows, ends, strict=True)}


class _LanesType(types.Type):
    pass


_lanes = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def _floats(value: float) -> ir.Constant:
    return ir.Constant(_FLOATS, [float(value)] * LANES)


def _bits(value: int) -> ir.Constant:
    return ir.Constant(_BITS, [value] * LANES)


def _vector_of(scalar: ir.Type) -> ir.VectorType:
    return _FLOATS if scalar == _FLOATS.element else ir.VectorType(scalar, 2 * LANES)


def _broadcast(builder: Any, scalar: Any) -> Any:
    index, vector = ir.IntType(32), _vector_of(scalar.type)
    first = builder.insert_element(vector(None), scalar, index(0))
    return builder.shuffle_vector(first, first, ir.VectorType(index, vector.count)(None))


def _call(builder: Any, name: str, result: Any, *args: Any, **flags: Any) -> Any:
    kind, vector = ir.FunctionType(result, [arg.type for arg in args]), args[-1].type
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args, **flags)


def _lane_wise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Turn ``emit(builder, *vectors)`` into a numba code generator that broadcasts scalars."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = [
            arg
            if kind == _lanes
            else _broadcast(builder, context.cast(builder, arg, kind, types.float64))
            for arg, kind in zip(args, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    return generate


def _define(operation: Any, emit: Callable[..., Any]) -> None:
    @type_callable(operation)
    def infer(context: Any) -> Any:
        return lambda a, b: _lanes if _lanes in (a, b) else None

    for operands in (_lanes, _lanes), (_lanes, types.Number), (types.Number, _lanes):
        lower_builtin(operation, *operands)(_lane_wise(emit))


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.iadd, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _power_of_two(builder: Any, exponent: Any) -> Any:
    # Adding 2**52 leaves the biased integer in the low bits.
    shifted = builder.fadd(exponent, _floats(2**_MANTISSA_BITS + _EXPONENT_BIAS))
    bits = builder.shl(builder.bitcast(shifted, _BITS), _bits(_MANTISSA_BITS))
    return builder.bitcast(bits, _FLOATS)


def emit_add_product(builder: Any, maximize: bool, total: Any, a: Any, b: Any) -> Any:
    """Emit ``total + a * b``, or ``max(total, a * b)``."""
    if maximize:
        return _larger(builder, builder.fmul(a, b), total)
    return _call(builder, "fmuladd", total.type, a, b, total)


def emit_sum(builder: Any, vector: Any) -> Any:
    """Emit the sum over the lanes."""
    zero = ir.DoubleType()(-0.0)
    return _call(builder, "vector.reduce.fadd", zero.type, zero, vector, fastmath=("reassoc",))


def emit_pointer(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    """Emit the address of ``array[index]``, checked if numba's bounds checks are on."""
    # Unrolling loops over lanes gains no speed, and would take a quarter of the compilation.
    builder.function.attributes.add("optsize")
    fields = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        length = builder.extract_value(fields.shape, 0)
        cgutils.do_boundscheck(context, builder, index, length)
    vector = _vector_of(context.get_value_type(kind.dtype))
    start = fields.data if kind.ndim == 1 else builder.bitcast(fields.data, vector.as_pointer())
    return builder.gep(start, [index])


def emit_load(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    """Emit a row of lanes, or a broadcast entry of a 1-D array."""
    value = builder.load(emit_pointer(context, builder, kind, array, index), align=4)
    return _broadcast(builder, value) if kind.ndim == 1 else value


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """Read ``array[index]``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_load(context, builder, array, *args)

    return _lanes(array, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write ``array[index]``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], emit_pointer(context, builder, array, *args[:2]), align=8)

    return types.none(array, types.intp, _lanes), generate


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """Put a number in every lane."""
    return _lanes(value), _lane_wise(lambda builder, vector: vector)


@intrinsic
def lane_sum(typing: Any, value: Any) -> Any:
    """Add up the lanes."""
    return types.float64(value), _lane_wise(emit_sum)


@intrinsic
def larger(typing: Any, a: Any, b: Any) -> Any:
    """Return the maximum, or ``b`` where either is NaN."""
    return _lanes(a, b), _lane_wise(_larger)


@intrinsic
def if_above(typing: Any, value: Any, bound: Any, then: Any, otherwise: Any) -> Any:
    """Return ``then if value > bound else otherwise``."""

    def emit(builder: Any, a: Any, b: Any, *choices: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), *choices)

    return _lanes(value, bound, then, otherwise), _lane_wise(emit)


@intrinsic
def add_product(typing: Any, maximize: Any, total: Any, a: Any, b: Any) -> Any:
    """Return ``max(total, a * b)`` if ``maximize``, else ``total + a * b``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def emit(builder: Any, *vectors: Any) -> Any:
            result = cgutils.alloca_once(builder, _FLOATS)
            with builder.if_else(args[0], likely=False) as branches:
                for is_max, branch in zip((True, False), branches, strict=True):
                    with branch:
                        builder.store(emit_add_product(builder, is_max, *vectors), result)
            return builder.load(result)

        return _lane_wise(emit)(context, builder, _lanes(total, a, b), args[1:])

    return _lanes(types.boolean, total, a, b), generate


@intrinsic
def floor(typing: Any, value: Any) -> Any:
    """Round down."""
    return _lanes(value), _lane_wise(lambda builder, x: _call(builder, "floor", _FLOATS, x))


@intrinsic
def sqrt(typing: Any, value: Any) -> Any:
    """Return the square root."""
    return _lanes(value), _lane_wise(lambda builder, x: _call(builder, "sqrt", _FLOATS, x))


@intrinsic
def power_of_two(typing: Any, exponent: Any) -> Any:
    """Return ``2 ** exponent`` for whole exponents within ±1022."""
    return _lanes(exponent), _lane_wise(_power_of_two)


@intrinsic
def exp2(typing: Any, exponent: Any) -> Any:
    """Return ``2 ** exponent`` for exponents within ±1022, to 1e-14."""

    def emit(builder: Any, x: Any) -> Any:
        whole = _call(builder, "rint", _FLOATS, x)
        fraction = builder.fsub(x, whole)
        series = _floats(_EXP2_TAYLOR[-1])
        for coefficient in _EXP2_TAYLOR[-2::-1]:
            series = emit_add_product(builder, False, _floats(coefficient), series, fraction)
        return builder.fmul(series, _power_of_two(builder, whole))

    return _lanes(exponent), _lane_wise(emit)


@intrinsic
def binary_exponent(typing: Any, value: Any) -> Any:
    """Return ``floor(log2(value))`` of a positive value, and -1023 for zero."""

    def emit(builder: Any, x: Any) -> Any:
        biased = builder.lshr(builder.bitcast(x, _BITS), _bits(_MANTISSA_BITS))
        magic = _floats(2**_MANTISSA_BITS)
        shifted = builder.bitcast(builder.or_(biased, builder.bitcast(magic, _BITS)), _FLOATS)
        return builder.fsub(shifted, _floats(2**_MANTISSA_BITS + _EXPONENT_BIAS))

    return _lanes(value), _lane_wise(emit)
