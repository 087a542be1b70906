"""The LLVM implementations of the operations in `simd`. They are imported on demand."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, register_model

from evenhand.models.simd import LANES

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INDEX = ir.IntType(32)


class _VectorType(types.Type):
    pass


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


register_model(_VectorType)(_VectorModel)
VECTOR_TYPE = _VectorType("Lanes")


def _emit_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array_type = signature.args[0]
    array = context.make_array(array_type)(context, builder, arguments[0])
    first = cgutils.get_item_pointer(context, builder, array_type, array, arguments[1:3])
    return builder.bitcast(first, _VECTOR.as_pointer())


def _is_matrix(array: Any) -> bool:
    return bool(array.dtype == types.float32 and array.ndim == 2 and array.layout == "C")


def emit_shuffle(builder: Any, vector: Any, order: list[int], second: Any = None) -> Any:
    """Emit the lanes `order` of `vector`, whose numbering continues into `second`."""
    return builder.shuffle_vector(
        vector, second or vector, ir.Constant(ir.VectorType(_INDEX, len(order)), order)
    )


def define_load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_emit_address(context, builder, signature, arguments), align=4)

    return (VECTOR_TYPE(matrix, types.intp, types.intp), emit) if _is_matrix(matrix) else None


def define_store(typing: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[3], _emit_address(context, builder, signature, arguments), align=4)

    signature = types.void(matrix, types.intp, types.intp, VECTOR_TYPE)
    return (signature, emit) if _is_matrix(matrix) and matrix.mutable else None


def _emit_broadcast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    first = builder.insert_element(ir.Constant(_VECTOR, None), arguments[0], _INDEX(0))
    return emit_shuffle(builder, first, [0] * LANES)


def define_broadcast(typing: Any, scalar: Any) -> Any:
    return VECTOR_TYPE(types.float32), _emit_broadcast


def emit_multiply_add(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit `left * right + addend` for three vector `arguments` of any equal length."""
    vector = arguments[0].type
    function_type, name = ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{vector.count}f32"
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(function, arguments)


def define_multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    return VECTOR_TYPE(VECTOR_TYPE, VECTOR_TYPE, VECTOR_TYPE), emit_multiply_add


def _emit_sum(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    sums = arguments[0]
    while half := sums.type.count // 2:
        low = emit_shuffle(builder, sums, list(range(half)))
        sums = builder.fadd(low, emit_shuffle(builder, sums, list(range(half, 2 * half))))
    return builder.extract_element(sums, _INDEX(0))


def define_sum_lanes(typing: Any, vector: Any) -> Any:
    return types.float32(VECTOR_TYPE), _emit_sum


def _emit_relu(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    zeros = ir.Constant(_VECTOR, None)
    return builder.select(builder.fcmp_ordered(">", arguments[0], zeros), arguments[0], zeros)


def define_apply_relu(typing: Any, vector: Any) -> Any:
    return VECTOR_TYPE(VECTOR_TYPE), _emit_relu
