"""The LLVM implementations of the operations in `row_groups`. They are imported on demand."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from evenhand.models.row_groups import GROUP_SIZE
from evenhand.models.simd import LANES
from evenhand.models.simd_llvm import VECTOR_TYPE, emit_multiply_add, emit_shuffle

_SEGMENT = ir.VectorType(ir.FloatType(), GROUP_SIZE)
_SEGMENTS_PER_VECTOR = LANES // GROUP_SIZE


class _GroupEmitter:
    """Emits the loop and the loads of an operation, in segments of `GROUP_SIZE` lanes."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self._builder, self._size_type = builder, context.get_value_type(types.intp)
        matrix, rows, work = (
            context.make_array(signature.args[index])(context, builder, arguments[index])
            for index in (0, 1, 3)
        )
        self._width = builder.extract_value(matrix.shape, 1)
        indices = builder.gep(rows.data, [arguments[2]])
        self.rows = [
            self._get_row(matrix, builder.load(cgutils.gep_inbounds(builder, indices, index)))
            for index in range(GROUP_SIZE)
        ]
        self.work_row = self._get_row(work, arguments[4])

    def _get_row(self, array: Any, row: Any) -> Any:
        first = self._builder.gep(array.data, [self._builder.mul(row, self._width)])
        return self._builder.bitcast(first, _SEGMENT.as_pointer())

    def loop_over_vectors(self) -> Any:
        count = self._builder.udiv(self._width, self._size_type(GROUP_SIZE))
        self._builder.assume(self._builder.icmp_signed(">", count, self._size_type(0)))
        return cgutils.for_range_slice(
            self._builder, self._size_type(0), count, self._size_type(_SEGMENTS_PER_VECTOR)
        )

    def get_address(self, row: Any, first: Any, segment: int) -> Any:
        return self._builder.gep(row, [self._builder.add(first, self._size_type(segment))])

    def load(self, row: Any, first: Any, segment: int) -> Any:
        return self._builder.load(self.get_address(row, first, segment), align=4)


def _is_group(matrix: Any, rows: Any, work: Any) -> bool:
    return bool(matrix == work == types.float32[:, ::1] and rows == types.intp[::1])


# Each stage adds two shuffles of a pair of segments. After all three, lane i sums segment i.
_REDUCTION_STAGES = (
    ([0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]),
    ([0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]),
    ([0, 1, 2, 3, 12, 13, 14, 15], [4, 5, 6, 7, 8, 9, 10, 11]),
)


def _emit_dots(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    group, zeros = _GroupEmitter(context, builder, signature, arguments), _SEGMENT(None)
    accumulators = [cgutils.alloca_once_value(builder, zeros) for _ in group.rows]
    with group.loop_over_vectors() as (first, _):
        for segment in range(_SEGMENTS_PER_VECTOR):
            operand = group.load(group.work_row, first, segment)
            for row, accumulator in zip(group.rows, accumulators, strict=True):
                terms = group.load(row, first, segment), operand, builder.load(accumulator)
                builder.store(emit_multiply_add(context, builder, None, terms), accumulator)
    sums = [builder.load(accumulator) for accumulator in accumulators]
    for orders in _REDUCTION_STAGES:
        sums = [
            builder.fadd(*(emit_shuffle(builder, left, order, right) for order in orders))
            for left, right in zip(sums[::2], sums[1::2], strict=True)
        ]
    return emit_shuffle(builder, sums[0], [min(lane, GROUP_SIZE) for lane in range(LANES)], zeros)


def define_compute_group_dots(
    typing: Any, matrix: Any, rows: Any, first: Any, work: Any, row: Any
) -> Any:
    signature = VECTOR_TYPE(matrix, rows, types.intp, work, types.intp)
    return (signature, _emit_dots) if _is_group(matrix, rows, work) else None


def _emit_addition(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    group = _GroupEmitter(context, builder, signature, arguments)
    scales = [
        emit_shuffle(builder, arguments[5], [lane] * GROUP_SIZE) for lane in range(GROUP_SIZE)
    ]
    with group.loop_over_vectors() as (first, _):
        sums = [group.load(group.work_row, first, index) for index in range(_SEGMENTS_PER_VECTOR)]
        for row, scale in zip(group.rows, scales, strict=True):
            for segment, addend in enumerate(sums):
                terms = group.load(row, first, segment), scale, addend
                sums[segment] = emit_multiply_add(context, builder, None, terms)
        for segment, value in enumerate(sums):
            builder.store(value, group.get_address(group.work_row, first, segment), align=4)


def define_add_scaled_group(
    typing: Any, matrix: Any, rows: Any, first: Any, work: Any, row: Any, scales: Any
) -> Any:
    signature = types.void(matrix, rows, types.intp, work, types.intp, VECTOR_TYPE)
    return (signature, _emit_addition) if _is_group(matrix, rows, work) else None
