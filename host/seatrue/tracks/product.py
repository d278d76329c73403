"""Products of small matrices, for the compiled kernel.

At a dozen rows BLAS spends most of its time packing its operands, and numba will not keep a tile
of sums in vector registers. So one tile is written in LLVM's vector types, which it lowers for
any processor. That makes a Kalman step about twice as fast.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from seatrue.tracks.kalman import PAD

# Functions that only compiled code calls need no wrappers, which take long to compile.
INNER: dict[str, Any] = {
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
}
_WIDE, _TALL = 2 * PAD, 4


def _tile(height: int, width: int) -> Any:
    """Compiles to `product` on the block of `out` that starts at (i, j)."""
    vector, lanes = ir.VectorType(ir.DoubleType(), width), ir.VectorType(ir.IntType(32), width)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        scale, weight, i, j = arguments[4:]
        kinds = signature.args[:4]
        arrays = [
            context.make_array(kind)(context, builder, arguments[n]) for n, kind in enumerate(kinds)
        ]
        out, a, b, base = range(4)

        def at(which: int, row: Any, column: Any) -> Any:
            pointer = cgutils.get_item_pointer(
                context, builder, kinds[which], arrays[which], [row, column]
            )
            return pointer if which == a else builder.bitcast(pointer, vector.as_pointer())

        def spread(number: Any) -> Any:
            first = builder.insert_element(vector(None), number, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, lanes(None))

        def plus_product(total: Any, x: Any, y: Any) -> Any:
            return builder.fadd(total, builder.fmul(x, y, flags=["contract"]), flags=["contract"])

        rows = [builder.add(i, i.type(n)) for n in range(height)]
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in rows]
        with cgutils.for_range(builder, builder.extract_value(arrays[b].shape, 0)) as loop:
            right = builder.load(at(b, loop.index, j), align=8)
            for row, total in zip(rows, sums, strict=True):
                left = spread(builder.load(at(a, row, loop.index)))
                builder.store(plus_product(builder.load(total), left, right), total)
        unused = builder.fcmp_ordered("==", weight, weight.type(0))  # then base may hold NaN
        for row, total in zip(rows, sums, strict=True):
            kept = builder.fmul(spread(weight), builder.load(at(base, row, j), align=8))
            kept = builder.select(unused, vector(None), kept)
            result = plus_product(kept, spread(scale), builder.load(total))
            builder.store(result, at(out, row, j), align=8)

    @intrinsic
    def tile(
        _: Any, out: Any, a: Any, b: Any, base: Any, scale: Any, weight: Any, i: Any, j: Any
    ) -> Any:
        numbers = types.float64, types.float64, types.intp, types.intp
        return types.void(out, a, b, base, *numbers), generate

    return tile


_block, _narrow_block = _tile(_TALL, _WIDE), _tile(_TALL, PAD)
_line, _narrow_line = _tile(1, _WIDE), _tile(1, PAD)


@njit(**INNER)
def product(
    out: np.ndarray, a: np.ndarray, b: np.ndarray, base: np.ndarray, scale: float, weight: float
) -> None:
    """out = scale · a @ b + weight · base. Only `a` may be transposed, and only `base` be `out`."""
    rows, columns = out.shape
    tall, wide = rows - rows % _TALL, columns - columns % _WIDE
    for i in range(0, tall, _TALL):
        for j in range(0, wide, _WIDE):
            _block(out, a, b, base, scale, weight, i, j)
        for j in range(wide, columns, PAD):
            _narrow_block(out, a, b, base, scale, weight, i, j)
    for i in range(tall, rows):
        for j in range(0, wide, _WIDE):
            _line(out, a, b, base, scale, weight, i, j)
        for j in range(wide, columns, PAD):
            _narrow_line(out, a, b, base, scale, weight, i, j)
