"""Matrix products over lanes, with the sums held in registers."""

from collections.abc import Callable
from typing import Any, NamedTuple

from numba import types

# Emitting vector instructions needs numba's IR helpers, which its guide to extensions uses too.
from numba.core import cgutils
from numba.extending import intrinsic

from .._jit import kernel, subroutine
from .simd import N_VECTOR_REGISTERS, emit_add_product, emit_load, emit_pointer, emit_sum


class Matrix(NamedTuple):
    """A matrix within an array: entry (i, j) is at ``start + i * down + j * right``."""

    array: Any
    start: int
    down: int
    right: int


class Product(NamedTuple):
    """The size of a matrix product."""

    n_rows: int
    n_columns: int
    depth: int


# Reference counts on arrays that threads share are contended, and chart kernels never allocate.
chart_kernel = kernel(_nrt=False)
helper = subroutine(_nrt=False, forceinline=True)
step = subroutine(_nrt=False)


def _tiled_product(height: int, width: int, maximize: bool = False) -> Any:
    """Make the product that works on ``height * width`` entries at a time."""

    @intrinsic
    def product(typing: Any, out: Any, a: Any, b: Any, shape: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            whole = context.get_value_type(types.intp)

            def integers(kinds: Any, values: Any) -> list[Any]:
                pairs = zip(values, kinds, strict=True)
                return [context.cast(builder, value, kind, types.intp) for value, kind in pairs]

            def entry(emit: Any, kind: Any, matrix: Any) -> Callable[[Any, Any], Any]:
                array, *layout = cgutils.unpack_tuple(builder, matrix)
                start, down, right = integers(kind.types[1:], layout)

                def at(row: Any, column: Any) -> Any:
                    offset = builder.add(builder.mul(row, down), builder.mul(column, right))
                    return emit(context, builder, kind[0], array, builder.add(start, offset))

                return at

            def tile(first: Any, size: int, end: Any) -> list[Any]:
                # A tile that overhangs repeats the last index, so it needs no remainder loop.
                last = builder.sub(end, whole(1))
                wanted = [builder.add(first, whole(k)) for k in range(size)]
                return [builder.select(builder.icmp_signed("<", k, end), k, last) for k in wanted]

            out_at = entry(emit_pointer, out, args[0])
            a_at, b_at = entry(emit_load, a, args[1]), entry(emit_load, b, args[2])
            m, n, depth = integers(shape.types, cgutils.unpack_tuple(builder, args[3]))
            zero = b_at(whole(0), whole(0)).type(None)
            sums = [cgutils.alloca_once(builder, zero.type) for _ in range(height * width)]
            with (
                cgutils.for_range_slice(builder, whole(0), m, whole(height)) as (row, _),
                cgutils.for_range_slice(builder, whole(0), n, whole(width)) as (column, _),
            ):
                rows, columns = tile(row, height, m), tile(column, width, n)
                for total in sums:
                    builder.store(zero, total)
                with cgutils.for_range(builder, depth) as loop:
                    left = [a_at(i, loop.index) for i in rows]
                    right = [b_at(loop.index, j) for j in columns]
                    factors = [(x, y) for x in left for y in right]
                    for total, pair in zip(sums, factors, strict=True):
                        so_far = builder.load(total)
                        so_far = emit_add_product(builder, maximize, so_far, *pair)
                        builder.store(so_far, total)
                targets = [out_at(i, j) for i in rows for j in columns]
                results = [builder.load(total) for total in sums]
                if out[0].ndim == 1:
                    results = [
                        builder.fadd(builder.load(target), emit_sum(builder, result))
                        for target, result in zip(targets, results, strict=True)
                    ]
                for target, result in zip(targets, results, strict=True):
                    builder.store(result, target, align=4)

        return types.none(out, a, b, shape), generate

    return product


# Sums take half of the registers, which leaves room for their factors.
TILE_WIDTH = N_VECTOR_REGISTERS // 8
_square_tiles, _column_tiles = _tiled_product(4, TILE_WIDTH), _tiled_product(8, 1)
_lone_entries, _greatest_products = _tiled_product(1, 1), _tiled_product(4, 1, maximize=True)


@step
def matmul(out: Matrix, a: Matrix, b: Matrix, shape: Product) -> None:
    """Set ``out = a @ b``.

    A 1-D array as ``a`` is shared by the lanes. A 1-D array as ``out`` gains the lanes' sum.
    """
    if shape.n_rows == shape.n_columns == 1:
        _lone_entries(out, a, b, shape)
    elif shape.n_columns < min(TILE_WIDTH, 3):
        _column_tiles(out, a, b, shape)
    else:
        _square_tiles(out, a, b, shape)


@step
def sum_or_max_product(maximize: bool, out: Matrix, a: Matrix, b: Matrix, shape: Product) -> None:
    """Do :func:`matmul`, or keep the greatest term of each sum."""
    if maximize:
        _greatest_products(out, a, b, shape)
    else:
        matmul(out, a, b, shape)
