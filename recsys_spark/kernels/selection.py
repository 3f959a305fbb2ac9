"""Keep each row's best k of many scored candidates, in a heap with the worst at its root.

A candidate is a score and an integer key. Of equal scores, the lower key is better.
"""

import numpy as np

from recsys_spark.kernels.compiling import kernel
from recsys_spark.kernels.packing import CsrArrays
from recsys_spark.kernels.vectors import dot, load

EMPTY = np.iinfo(np.int32).max  # the key of a slot that holds nothing
_SORTED_AT_ONCE = 1 << 15  # candidates, which stay in the cache
_RUN = 32  # scores compared at once, by SIMD, before any is looked at alone


@kernel
def offer(scores: np.ndarray, keys: np.ndarray, row: int, score: float, key: int) -> None:
    """Keep the candidate if it beats the row's worst."""
    if score > scores[row, 0] or (score == scores[row, 0] and key < keys[row, 0]):
        _sink(scores, keys, row, score, key)


@kernel
def _sink(scores: np.ndarray, keys: np.ndarray, row: int, score: float, key: int) -> None:
    """Put a candidate in the place of the heap's root."""
    one, size = (
        np.uint64(1),
        np.uint64(scores.shape[1]),
    )  # unsigned, so that Numba checks no index for its sign
    at, child = np.uint64(0), one
    while child < size:
        if child + one < size:
            left, right = scores[row, child], scores[row, child + one]
            child += np.uint64(
                (right < left) | ((right == left) & (keys[row, child + one] > keys[row, child]))
            )
        below = scores[row, child]
        if (below > score) | ((below == score) & (keys[row, child] < key)):
            break
        scores[row, at], keys[row, at] = below, keys[row, child]
        at, child = child, child + child + one
    scores[row, at], keys[row, at] = score, key


@kernel
def offer_tile(
    scores: np.ndarray,
    keys: np.ndarray,
    rows: np.ndarray,
    tile: np.ndarray,
    tile_keys: np.ndarray,
    barred: np.ndarray,
    barred_rows: np.ndarray,
    first: int,
) -> None:
    """Offer row i of a dense tile to heap `rows[i]`.

    Column j is passed over where bit `first + j` of `barred[barred_rows[i]]` is set.
    """
    width = np.uint64(tile.shape[1])
    for i in range(len(rows)):
        row, worst = rows[i], scores[rows[i], 0]
        for start in range(np.uint64(0), width, np.uint64(_RUN)):
            if start + np.uint64(_RUN) <= width:
                promising = False
                for step in range(_RUN):
                    promising |= tile[i, start + np.uint64(step)] >= worst
                if not promising:
                    continue
            for j in range(start, min(start + np.uint64(_RUN), width)):
                bit = np.uint32(first + np.int64(j))
                if (tile[i, j] >= worst) & (barred[barred_rows[i], bit >> 3] >> (bit & 7) & 1 == 0):
                    offer(scores, keys, row, tile[i, j], tile_keys[j])
                    worst = scores[row, 0]


@kernel
def bar_entries(
    indptr: np.ndarray, indices: np.ndarray, rows: np.ndarray, bits: np.ndarray, barred: np.ndarray
) -> None:
    """In `barred[i]`, set bit `bits[c]` for each column c of CSR row `rows[i]`. A -1 is skipped."""
    for i in range(len(rows)):
        if rows[i] < 0:
            continue
        for at in range(np.uint64(indptr[rows[i]]), np.uint64(indptr[rows[i] + 1])):
            bit = bits[np.uint32(indices[at])]
            if bit >= 0:
                barred[i, bit >> 3] |= 1 << (bit & 7)


def sort_heaps(scores: np.ndarray, keys: np.ndarray) -> None:
    """Turn each heap into a list with the best first, by NumPy's SIMD sort of one integer per candidate."""

    def in_order(bits: np.ndarray) -> np.ndarray:
        """Integers that sort as the floats with these bits do; or the bits again."""
        return bits ^ (bits >> 31 & 0x7FFFFFFF)

    step = _SORTED_AT_ONCE // max(scores.shape[1], 1) + 1
    for first in range(0, len(scores), step):
        part = slice(first, first + step)
        both = (
            in_order((0 - scores[part]).view(np.int32)).astype(np.int64) << 32 | keys[part]
        )  # 0 - 0 is not -0
        both.sort(axis=1)
        scores[part], keys[part] = 0 - in_order((both >> 32).astype(np.int32)).view(np.float32), both & EMPTY


@kernel
def offer_products(
    scores: np.ndarray,
    keys: np.ndarray,
    users: np.ndarray,
    rows: np.ndarray,
    through: CsrArrays,
    onto: CsrArrays,
    dense: tuple[np.ndarray, np.ndarray],
    bounds: tuple[np.ndarray, np.ndarray, np.ndarray],
    tile_keys: np.ndarray,
    barred: np.ndarray,
    room: tuple[np.ndarray, np.ndarray, np.ndarray],
    lines: tuple[int, ...],
) -> None:
    """Offer heap `users[i]` the non-zeros of row `rows[i]` of the CSR product `through` @ `onto`, and bar them.

    Each gets its cell of the padded product `dense[0]` @ `dense[1]`ᵀ added, which is at most
    `bounds[0][user] * bounds[1][column] + bounds[2][column]`. If `dense[1]` is empty, only positive scores are
    offered. `room` is zeroed floats, zeroed flags and integers, one more than the columns.
    """
    sums, reached, touched = room
    for i in range(len(users)):
        count, user = np.uint64(0), users[i]
        for at in range(through[0][rows[i]], through[0][rows[i] + 1]):
            key, weight = np.uint32(through[1][at]), through[2][at]
            for entry in range(np.uint64(onto[0][key]), np.uint64(onto[0][key + 1])):
                j = np.uint32(onto[1][entry])
                sums[j] += weight * onto[2][entry]
                touched[count] = j  # with no branch: it could not be predicted
                count += np.uint64(1 - reached[j])
                reached[j] = 1
        norm, worst = bounds[0][user], scores[user, 0]
        for n in range(count):
            j = np.uint32(touched[n])
            score = sums[j]
            if (
                score + (norm * bounds[1][j] + bounds[2][j]) >= worst
                and barred[i, j >> 3] >> (j & 7) & 1 == 0
            ):
                if len(dense[1]):
                    score += dot(load(dense[0], user, lines), load(dense[1], j, lines))
                if len(dense[1]) or score > 0:
                    offer(scores, keys, user, score, tile_keys[j])
                    worst = scores[user, 0]
            sums[j], reached[j] = 0, 0
            barred[i, j >> 3] |= 1 << (j & 7)
