"""Small operations for kernels, which Numba would otherwise compile from Python source for each type."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _select_by(sign: str) -> Any:
    def typed(typing: Any, first: Any, second: Any) -> Any:
        number = typing.unify_pairs(types.unliteral(first), types.unliteral(second))

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            compare = builder.fcmp_ordered if isinstance(number, types.Float) else builder.icmp_signed
            return builder.select(compare(sign, *arguments[::-1]), *arguments[::-1])

        return number(number, number), generate

    return intrinsic(typed)


# `min` and `max` of two floats or signed integers.
minimum, maximum = _select_by("<"), _select_by(">")

# A cast to int64, which `int` is not in a kernel: it keeps a narrow type narrow.
widened: Callable[[Any], int] = cast(Any, np.int64)


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@intrinsic
def copy_range(_: Any, source: Any, copy: Any, first: Any, last: Any) -> Any:
    """copy[first:last] = source[first:last], for contiguous arrays of one type and first ≤ last."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        starts = (
            builder.gep(context.make_array(source)(context, builder, a).data, arguments[2:3]) for a in arguments[1::-1]
        )
        count = builder.sub(arguments[3], arguments[2])
        cgutils.raw_memmove(builder, *starts, count, source.dtype.bitwidth // 8)
        return context.get_dummy_value()

    return (types.void(source, copy, types.intp, types.intp), generate) if source.dtype == copy.dtype else None
