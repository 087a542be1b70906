"""Random, similar and divergent groups, generated as in the GFAR paper.

Rejection sampling picks each member uniformly from the compatible users, with no similarity matrix.
"""

import math

import numpy as np

from evenhand.evaluation.design import check_count
from evenhand.evaluation.similarity import UserVectors, add_row, clear_row, compute_dot_product
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.errors import EvenhandError, format_count
from evenhand.utils.jit import jit_noalloc
from evenhand.utils.validation import check_choice

# A new member's correlation with at least one existing member is in [lower, upper).
SIMILARITY_RANGES = {
    "random": (-math.inf, math.inf),
    "similar": (0.3, math.inf),
    "divergent": (-math.inf, 0.1),
}
DEFAULT_GROUP_COUNT = 1000
MAX_GROUP_COUNT = 1_000_000
MAX_GROUP_SIZE = 1000
_MAX_FAILED_SCAN_ENTRY_COUNT = 5_000_000_000


def generate_groups(
    vectors: UserVectors, kind: str, size: int, count: int | None, seed: int
) -> tuple[Ints, list[str]]:
    """Return groups × `size` user indices, and notes. `count` defaults to up to 1,000."""
    user_count = len(vectors.inverse_norms)
    check_choice("kind", kind, tuple(SIMILARITY_RANGES))
    check_count("Group size", size, MAX_GROUP_SIZE)
    target = DEFAULT_GROUP_COUNT if count is None else count
    check_count("Group count", target, MAX_GROUP_COUNT)
    if (max_count := math.comb(user_count, size)) < (count or 1):
        raise EvenhandError(
            f"Too few users: {user_count:,} can form {format_count(max_count, 'distinct group')} "
            f"of {size}. Request {'fewer' if max_count else 'smaller'} groups."
        )
    rng = np.random.default_rng([seed, list(SIMILARITY_RANGES).index(kind), size])
    groups = _sample_distinct_groups(vectors, kind, size, min(target, max_count), rng)
    prefix = f"Found only {format_count(len(groups), f'distinct {kind} group')} of {size}"
    if len(groups) < (count or 1):
        raise EvenhandError(
            f"{prefix} in {user_count:,} users. Request fewer or smaller groups, or another kind."
        )
    notes = [f"{prefix}, and used those."] if len(groups) < target else []
    # Shuffled, so that the seed member is not always first in a rule that takes turns.
    return rng.permuted(np.array(groups), axis=1), notes


def _sample_distinct_groups(
    vectors: UserVectors, kind: str, size: int, count: int, rng: np.random.Generator
) -> list[tuple[int, ...]]:
    user_count = len(vectors.inverse_norms)
    pool, is_infeasible = np.arange(user_count), np.zeros(user_count, np.bool_)
    dense = np.zeros((0 if kind == "random" else size, vectors.item_count))
    groups: dict[tuple[int, ...], None] = {}
    attempt_count = failed_entry_count = 0
    # After n groups, another equally likely group is missed with probability e^-20.
    while len(groups) < count and attempt_count < 1000 + 20 * len(groups):
        attempt_count += 1
        start = int(rng.integers(user_count))
        if is_infeasible[pool[start]]:
            continue
        state = int(rng.integers(1 << 62))
        grown_size = _grow_group(vectors, pool, start, size, *SIMILARITY_RANGES[kind], dense, state)
        if grown_size < size:
            # No other user is compatible with these members, so each would fail as a seed too.
            is_infeasible[pool[:grown_size]] = True
            failed_entry_count += len(vectors.indices)
            if failed_entry_count > _MAX_FAILED_SCAN_ENTRY_COUNT:
                break
        elif (group := tuple(sorted(pool[:size].tolist()))) not in groups:
            groups[group] = None
            attempt_count = failed_entry_count = 0
    return list(groups)


@jit_noalloc
def _grow_group(
    vectors: UserVectors,
    pool: Ints,
    start: int,
    size: int,
    lower: float,
    upper: float,
    dense: Floats,
    state: int,
) -> int:
    """Grow a group from `pool[start]` at the front of `pool`, and return its final size."""
    count, accepted = 0, start
    while accepted >= 0:
        pool[count], pool[accepted] = pool[accepted], pool[count]
        if len(dense):
            add_row(vectors, pool[count], vectors.inverse_norms[pool[count]], dense[count])
        count += 1
        accepted = -1
        for index in range(count, len(pool) if count < size else 0):
            # Knuth's 64-bit LCG, whose high bits drive a lazy Fisher-Yates shuffle of `pool`.
            state = (state * 6364136223846793005 + 1442695040888963407) & 0x7FFFFFFFFFFFFFFF
            swap_index = index + (state >> 20) % (len(pool) - index)
            pool[index], pool[swap_index] = pool[swap_index], pool[index]
            user, is_valid = pool[index], len(dense) == 0
            for member in range(count):
                if not is_valid:
                    offset = vectors.scaled_means[user] * vectors.scaled_means[pool[member]]
                    correlation = compute_dot_product(vectors, user, dense[member]) - offset
                    is_valid = lower <= correlation < upper
            if is_valid:
                accepted = index
                break
    for member in range(min(count, len(dense))):
        clear_row(vectors, pool[member], dense[member])
    return count
