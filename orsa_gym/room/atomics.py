"""Atomic access to the entries of a 1-D integer array in compiled code, which numba offers only on GPUs."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    return cgutils.get_item_pointer(context, builder, kind, context.make_array(kind)(context, builder, array), [index])


@intrinsic
def swap_if(typing: Any, array: Any, index: Any, expected: Any, new: Any) -> Any:
    """Set `array[index]` to `new` if it is `expected`, and say whether it was.

    A thread that finds the new value also sees all that was written before it.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = builder.cmpxchg(_address(context, builder, array, *arguments[:2]), *arguments[2:], "seq_cst")
        return builder.extract_value(result, 1)

    return types.boolean(array, types.intp, array.dtype, array.dtype), generate
