"""Vectors of eight numbers inside kernels, for the loops that LLVM does not vectorize by itself.

Arithmetic, shift and bit operators work lane by lane, on two vectors of one type or on a vector and
a scalar, which is converted to the vector's type. `>>` shifts in zeros. LLVM lowers each operation
to the instructions that the processor has. No index is checked.

Numba's disk cache does not notice changes to this file, so a function must keep its meaning.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANE_COUNT = 8
Lanes = Any  # the annotation of a vector in a kernel

# The methods of `ir.IRBuilder` for integers, and for floating-point numbers.
_INSTRUCTIONS = {
    (operator.add, operator.iadd): ("add", "fadd"),
    (operator.sub,): ("sub", "fsub"),
    (operator.mul,): ("mul", "fmul"),
    (operator.and_,): ("and_", None),
    (operator.or_,): ("or_", None),
    (operator.lshift,): ("shl", None),
    (operator.rshift,): ("lshr", None),
}


class _LanesType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Lanes[{dtype}]")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: _LanesType) -> None:
        element_type = manager.lookup(lanes_type.dtype).get_value_type()
        super().__init__(manager, lanes_type, ir.VectorType(element_type, LANE_COUNT))


@intrinsic
def broadcast(_: Any, scalar: Any) -> Any:
    """Return the vector that has `scalar` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _convert_to_lanes(context, builder, arguments[0], scalar, signature.return_type)

    return _LanesType(scalar)(scalar), generate


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """Return eight elements of a contiguous `array`, from the flat index `offset`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _get_lanes_pointer(context, builder, array, *arguments)
        return builder.load(pointer, align=1)

    return (_LanesType(array.dtype)(array, types.intp), generate) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Write `lanes` to a contiguous `array` of the same type, from the flat index `offset`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _get_lanes_pointer(context, builder, array, *arguments[:2]), 1)

    is_valid = array.layout == "C" and array.dtype == lanes.dtype
    return (types.void(array, types.intp, lanes), generate) if is_valid else None


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to load the element of a contiguous `array` at the flat index `offset` into the cache.

    An `offset` outside the array has no effect.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _get_lanes_pointer(context, builder, array, *arguments)
        address = builder.bitcast(pointer, ir.IntType(8).as_pointer())
        flags = [ir.IntType(32)(value) for value in (0, 3, 1)]  # read, keep in all levels, data
        function_type = ir.FunctionType(ir.VoidType(), [value.type for value in (address, *flags)])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, *flags])

    return (types.void(array, types.intp), generate) if array.layout == "C" else None


@intrinsic
def keep_below(_: Any, lanes: Any, keys: Any, limit: Any) -> Any:
    """Return `lanes` where the vector `keys` is less than `limit`, and 0 elsewhere."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        limits = _convert_to_lanes(context, builder, arguments[2], limit, keys)
        is_below = _compare_less(builder, keys.dtype, arguments[1], limits)
        return builder.select(is_below, arguments[0], arguments[0].type(None))

    return lanes(lanes, keys, limit), generate


@intrinsic
def maximum(_: Any, lanes: Any, other: Any) -> Any:
    """Return the greater of `lanes` and the vector or scalar `other`, in each lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        others = _convert_to_lanes(context, builder, arguments[1], other, lanes)
        is_below = _compare_less(builder, lanes.dtype, arguments[0], others)
        return builder.select(is_below, others, arguments[0])

    return lanes(lanes, other), generate


def _compare_less(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
    if isinstance(dtype, types.Float):
        return builder.fcmp_ordered("<", left, right)
    return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)("<", left, right)


def _get_lanes_pointer(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector_type = context.get_value_type(_LanesType(array_type.dtype))
    return builder.bitcast(builder.gep(data, [offset]), vector_type.as_pointer())


def _convert_to_lanes(
    context: Any, builder: Any, value: Any, value_type: Any, lanes_type: _LanesType
) -> Any:
    if value_type == lanes_type:
        return value
    scalar = context.cast(builder, value, value_type, lanes_type.dtype)
    index_type = ir.IntType(32)
    vector = builder.insert_element(context.get_value_type(lanes_type)(None), scalar, index_type(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(index_type, LANE_COUNT)(None))


def _register_operator(function: Callable[..., Any], instructions: tuple[Any, Any]) -> None:
    @type_callable(function)
    def create_typer(_: Any) -> Any:
        return lambda left, right: next(
            (operand for operand in (left, right) if isinstance(operand, _LanesType)), None
        )

    @lower_builtin(function, _LanesType, _LanesType)
    @lower_builtin(function, _LanesType, types.Number)
    @lower_builtin(function, types.Number, _LanesType)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = [
            _convert_to_lanes(context, builder, value, value_type, signature.return_type)
            for value, value_type in zip(arguments, signature.args, strict=True)
        ]
        if isinstance(signature.return_type.dtype, types.Float):
            return getattr(builder, instructions[1])(*operands, flags=["contract"])
        return getattr(builder, instructions[0])(*operands)


for _operators, _instructions in _INSTRUCTIONS.items():
    for _operator in _operators:
        _register_operator(_operator, _instructions)
