"""Each user's top-k of a tile of items, leaving out those in a mask such as the items that they have seen.

A mask has a row of bits for each user, with one bit for each item of the tile.
"""

import numpy as np

from recsys_spark.kernels.compiling import kernel
from recsys_spark.kernels.packing import CsrArrays
from recsys_spark.kernels.selection import Quota, offer_within
from recsys_spark.kernels.vectors import dot, load

_RUN = 32  # scores compared at once, by SIMD, before any is looked at alone


@kernel
def offer_tile(
    quota: Quota,
    scores: np.ndarray,
    keys: np.ndarray,
    rows: np.ndarray,
    tile: np.ndarray,
    tile_keys: np.ndarray,
    mask: np.ndarray,
    mask_rows: np.ndarray,
    first: int,
) -> None:
    """Offer row i of a dense tile to heap `rows[i]`.

    Column j is passed over where bit `first + j` of `mask[mask_rows[i]]` is set.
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
                if (tile[i, j] >= worst) & (mask[mask_rows[i], bit >> 3] >> (bit & 7) & 1 == 0):
                    offer_within(quota, scores, keys, row, tile[i, j], tile_keys[j])
                    worst = scores[row, 0]


@kernel
def mask_entries(
    indptr: np.ndarray, indices: np.ndarray, rows: np.ndarray, bits: np.ndarray, mask: np.ndarray
) -> None:
    """In `mask[i]`, set bit `bits[c]` for each column c of CSR row `rows[i]`. A -1 is skipped."""
    for i in range(len(rows)):
        if rows[i] < 0:
            continue
        for at in range(np.uint64(indptr[rows[i]]), np.uint64(indptr[rows[i] + 1])):
            bit = bits[np.uint32(indices[at])]
            if bit >= 0:
                mask[i, bit >> 3] |= 1 << (bit & 7)


@kernel
def offer_products(
    quota: Quota,
    scores: np.ndarray,
    keys: np.ndarray,
    users: np.ndarray,
    rows: np.ndarray,
    through: CsrArrays,
    onto: CsrArrays,
    dense: tuple[np.ndarray, np.ndarray],
    bounds: tuple[np.ndarray, np.ndarray, np.ndarray],
    tile_keys: np.ndarray,
    mask: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],
    lines: tuple[int, ...],
) -> None:
    """Offer heap `users[i]` the non-zeros of row `rows[i]` of the CSR product `through` @ `onto`, and mask them.

    Each gets its cell of the padded product `dense[0]` @ `dense[1]`ᵀ added, which is at most
    `bounds[0][user] * bounds[1][column] + bounds[2][column]`. If `dense[1]` is empty, only positive scores are
    offered. `scratch` is zeroed floats, zeroed flags and integers, one more than the columns.
    """
    sums, reached, touched = scratch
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
            if score + (norm * bounds[1][j] + bounds[2][j]) >= worst and mask[i, j >> 3] >> (j & 7) & 1 == 0:
                if len(dense[1]):
                    score += dot(load(dense[0], user, lines), load(dense[1], j, lines))
                if len(dense[1]) or score > 0:
                    offer_within(quota, scores, keys, user, score, tile_keys[j])
                    worst = scores[user, 0]
            sums[j], reached[j] = 0, 0
            mask[i, j >> 3] |= 1 << (j & 7)
