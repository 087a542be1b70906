"""Top-k selection with tolerance-based tie detection. NaN is never selected."""

import numpy as np

from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.jit import jit_noalloc

TIE_TOLERANCE = 1e-12
"""Values within this relative distance differ only by rounding, and count as tied."""

_MIN_LANE_COUNT = 128
_MAX_BISECTIONS = 24
_MAX_ENUMERATION_SORT_COUNT = 256
_SIMD_BLOCK_SIZE = 16
_MIN_FINITE = float(np.finfo(np.float64).min)


@jit_noalloc
def get_tie_threshold(value: float) -> float:
    """Return the lowest value that ties with `value`."""
    return value - TIE_TOLERANCE * abs(value)


@jit_noalloc
def add_term(total: float, term: float) -> float:
    """Return `total + term`, or exactly 0 if they cancel, so that rounding cannot break a tie."""
    result = total + term
    return 0.0 if abs(result) < TIE_TOLERANCE * abs(term) else result


@jit_noalloc
def add_scaled(totals: Floats, row: Floats, factor: float) -> None:
    """Compute `totals += factor * row` with `add_term`."""
    for column in range(len(totals)):
        totals[column] = add_term(totals[column], factor * row[column])


@jit_noalloc
def sort_columns(table: Floats) -> None:
    """Sort each column in descending order, in place, by Batcher's branch-free merge exchange."""
    row_count, max_stride = len(table), 1
    while 2 * max_stride < row_count:
        max_stride *= 2
    stride = max_stride
    while stride:
        merge_stride, residue, distance = max_stride, 0, stride
        while distance:
            for row in range(row_count - distance):
                if row & stride == residue:
                    upper, lower = table[row], table[row + distance]
                    for column in range(len(upper)):
                        first, second = upper[column], lower[column]
                        upper[column], lower[column] = max(first, second), min(first, second)
            distance, merge_stride, residue = merge_stride - stride, merge_stride // 2, stride
        stride //= 2


@jit_noalloc
def get_lane_count(top_count: int, size: int) -> int:
    """Return the length of the `lanes` buffer that `rank_top_values` needs for `size` values."""
    return min(size, max(_MIN_LANE_COUNT, 4 * top_count))


@jit_noalloc
def _count_at_least(values: Floats, minimum: float) -> int:
    count = 0
    for index in range(len(values)):
        count += values[index] >= minimum
    return count


@jit_noalloc
def _flip_negative(bits: np.int64) -> np.int64:
    return bits ^ ((bits >> 63) & 0x7FFF_FFFF_FFFF_FFFF)


@jit_noalloc
def encode_ordinal(value: float) -> np.int64:
    """Map `value` to an integer, preserving order. LLVM vectorises integer maxima, not float."""
    return _flip_negative(np.float64(value).view(np.int64))


@jit_noalloc
def decode_ordinal(number: np.int64) -> float:
    """Invert `encode_ordinal`."""
    return float(np.int64(_flip_negative(number)).view(np.float64))


@jit_noalloc
def find_range_above(values: Floats, minimum: float) -> tuple[float, float]:
    """Return the minimum and maximum of the values that are >= `minimum`."""
    low, high = encode_ordinal(np.inf), encode_ordinal(-np.inf)
    for index in range(len(values)):
        value = float(values[index])
        low = min(low, encode_ordinal(value if value >= minimum else np.inf))
        high = max(high, encode_ordinal(value if value >= minimum else -np.inf))
    return decode_ordinal(low), decode_ordinal(high)


@jit_noalloc
def find_finite_range(values: Floats) -> tuple[float, float]:
    """Return the minimum and maximum of `values`, ignoring NaN and -inf."""
    return find_range_above(values, _MIN_FINITE)


@jit_noalloc
def _select_max(value: float, maximum: float) -> float:
    return value if value > maximum else maximum


@jit_noalloc
def _fill_lane_maxima(values: Floats, sign: float, lanes: Floats) -> None:
    """Set `lanes[j]` to the maximum of `sign * values[j :: len(lanes)]`."""
    width = len(lanes)
    last = (len(values) // width - 1) * width
    remainder = values[last + width :]
    for lane in range(width):
        lanes[lane] = -np.inf
    for lane in range(len(remainder)):
        lanes[lane] = _select_max(sign * remainder[lane], -np.inf)
    # One block per iteration would compile to masked stores, which are slow on some CPUs.
    for start in range(0, last + 1, 4 * width):
        a, b = values[start:], values[min(start + width, last) :]
        c, d = values[min(start + 2 * width, last) :], values[min(start + 3 * width, last) :]
        for lane in range(width):
            maximum = _select_max(sign * b[lane], _select_max(sign * a[lane], lanes[lane]))
            lanes[lane] = _select_max(sign * d[lane], _select_max(sign * c[lane], maximum))


@jit_noalloc
def find_max_by_lanes(values: Floats, sign: float, lanes: Floats) -> float:
    """Return the maximum of `sign * values`, ignoring NaN. `lanes` is scratch."""
    _fill_lane_maxima(values, sign, lanes)
    return find_range_above(lanes, -np.inf)[1]


@jit_noalloc
def find_range_by_lanes(values: Floats, lanes: Floats) -> tuple[float, float]:
    """Return the minimum and maximum of a long array, ignoring NaN. `lanes` is scratch."""
    return -find_max_by_lanes(values, -1.0, lanes), find_max_by_lanes(values, 1.0, lanes)


@jit_noalloc
def find_top_threshold(values: Floats, top_count: int, lanes: Floats) -> float:
    """Find, without sorting, a threshold that `top_count` or slightly more values reach.

    It bisects the lane maxima: a threshold that n lanes reach is reached by at least n values.
    """
    _fill_lane_maxima(values, 1.0, lanes)
    low, high = find_finite_range(lanes)
    if _count_at_least(lanes, low) < top_count:
        return -np.inf
    if _count_at_least(lanes, high) >= top_count:
        return high
    for _ in range(_MAX_BISECTIONS):
        middle = 0.5 * (low + high)
        count = _count_at_least(lanes, middle)
        if count < top_count:
            high = middle
            continue
        low = middle
        if count <= top_count + 1:
            break
    return low


@jit_noalloc
def sort_descending(values: Floats, indices: Ints, count: int) -> None:
    """Shell-sort the first `count` entries by descending value, then by ascending index."""
    gap = 1
    while gap * 32 < count:
        gap = gap * 3 + 1
    while gap:
        for start in range(gap, count):
            value, index, slot = values[start], indices[start], start
            while slot >= gap and (
                values[slot - gap] < value
                or (values[slot - gap] == value and indices[slot - gap] > index)
            ):
                values[slot], indices[slot] = values[slot - gap], indices[slot - gap]
                slot -= gap
            values[slot], indices[slot] = value, index
        gap //= 3


@jit_noalloc
def _move_minima_to_end(top_values: Floats, top_indices: Ints, count: int) -> int:
    """Move the entries with the minimum value to the end, stably. Return where they start."""
    minimum, boundary = find_finite_range(top_values[:count])[0], count
    for slot in range(count - 1, -1, -1):
        if top_values[slot] == minimum:
            boundary -= 1
            top_values[slot], top_values[boundary] = top_values[boundary], minimum
            top_indices[slot], top_indices[boundary] = top_indices[boundary], top_indices[slot]
    return boundary


@jit_noalloc
def _sort_by_enumeration(padded: Floats, indices: Ints, count: int, slots: Floats) -> None:
    """Order `indices` by descending value, stably and without branches. `slots` is scratch."""
    for entry in range(count, len(padded)):
        padded[entry] = np.nan
    for entry in range(count):
        value, slot = padded[entry], 0
        for other in range(len(padded)):
            slot += (padded[other] > value) | ((padded[other] == value) & (other < entry))
        slots[slot] = indices[entry]
    for slot in range(count):
        indices[slot] = slots[slot]


@jit_noalloc
def _gather_values(values: Floats, indices: Ints, count: int, gathered: Floats) -> None:
    for slot in range(count):
        gathered[slot] = values[np.uint32(indices[slot])]


@jit_noalloc
def rank_top_values(
    values: Floats, top_count: int, order: Ints, ranked: Floats, lanes: Floats
) -> int:
    """Rank the `top_count` highest values and any tied with the last. Return their count.

    Indices go to `order` and values to `ranked`, both of length `len(values) + 1`. Tied values
    are made exactly equal and ordered by index. `lanes` is a scratch buffer.
    """
    cutoff = get_tie_threshold(find_top_threshold(values, top_count, lanes))
    count = 0
    active = order[len(order) - len(lanes) :]
    active_count = 0
    if 2 * len(lanes) < len(values):
        for lane in range(len(lanes)):
            active[active_count] = lane
            active_count += lanes[lane] >= cutoff
    if 0 < 2 * active_count < len(lanes):
        # Few lanes reach the threshold, so their entries cannot overwrite `active`.
        for start in range(0, len(values), len(lanes)):
            block = values[start:]
            while active_count and active[active_count - 1] >= len(block):
                active_count -= 1
            for entry in range(active_count):
                offset = np.uint32(active[entry])
                order[np.uint32(count)] = start + offset
                count += block[offset] >= cutoff
    else:
        for value_index in range(len(values)):
            order[np.uint32(count)] = value_index
            count += values[value_index] >= cutoff
    _gather_values(values, order, count, ranked)
    # A count far above `top_count` means many tied minima, which are already in index order.
    has_many_ties = count > 4 * top_count and cutoff > -np.inf
    unsorted_count = _move_minima_to_end(ranked, order, count) if has_many_ties else count
    padded_count = (count // _SIMD_BLOCK_SIZE + 1) * _SIMD_BLOCK_SIZE
    if not has_many_ties and padded_count <= min(len(lanes), _MAX_ENUMERATION_SORT_COUNT):
        _sort_by_enumeration(ranked[:padded_count], order, count, lanes)
        _gather_values(values, order, count, ranked)
    else:
        sort_descending(ranked, order, unsorted_count)
    has_merged_ties = False
    for slot in range(1, count):
        if ranked[slot] >= get_tie_threshold(ranked[slot - 1]):
            has_merged_ties |= ranked[slot] != ranked[slot - 1]
            ranked[slot] = ranked[slot - 1]
        elif slot >= top_count:
            count = slot
            break
    if has_merged_ties:
        sort_descending(ranked, order, count)
    return count
