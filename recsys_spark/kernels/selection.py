"""Top-k heaps: each row keeps its best k of many scored candidates, with the worst at the root.

A candidate is a score and an integer key. Of equal scores, the lower key is better.
"""

from typing import NamedTuple

import numpy as np

from recsys_spark.kernels.compiling import kernel

EMPTY = np.iinfo(np.int32).max  # the key of a slot that holds nothing
_SORTED_AT_ONCE = 1 << 15  # candidates, which stay in the cache
_HALVINGS = 12  # of the range of a batch's scores, in search of a threshold that just enough of them pass


class Quota(NamedTuple):
    """A heap may hold `most` candidates of one group, or any number if that is 0."""

    most: int
    groups: np.ndarray  # int64, by key


NO_GROUP = 0
NO_QUOTA = Quota(0, np.empty(0, np.int64))


class Heaps(NamedTuple):
    """A heap for each query, with the rules for what it may hold."""

    scores: np.ndarray
    keys: np.ndarray
    candidate_keys: np.ndarray
    excluded: np.ndarray  # the key that each query must not list, which is its own, or -1
    deduplicate: bool  # whether a candidate may be offered to a query twice


@kernel
def beats_worst(scores: np.ndarray, keys: np.ndarray, row: int, score: float, key: int) -> bool:
    worst = scores[row, 0]
    return score > worst or (score == worst and key < keys[row, 0])


@kernel
def offer(scores: np.ndarray, keys: np.ndarray, row: int, score: float, key: int) -> None:
    """Keep the candidate if it beats the row's worst."""
    if beats_worst(scores, keys, row, score, key):
        _sift_down(scores, keys, row, 0, score, key)


@kernel
def offer_within(
    quota: Quota, scores: np.ndarray, keys: np.ndarray, row: int, score: float, key: int
) -> None:
    """As `offer`; but where the candidate's group has its quota, it must beat the worst of that group.

    The heap is then what going down all the candidates, and skipping those of full groups, would give.
    """
    if not beats_worst(scores, keys, row, score, key):
        return
    slot, group = 0, quota.groups[key] if quota.most else NO_GROUP
    if group != NO_GROUP:
        members, worst, least, last = 0, 0, np.float32(np.inf), -1
        for at in range(keys.shape[1]):
            other, theirs = keys[row, at], scores[row, at]
            if other != EMPTY and quota.groups[np.uint32(other)] == group:
                members += 1
                if theirs < least or (theirs == least and other > last):
                    worst, least, last = at, theirs, other
        if members >= quota.most:
            if score < least or (score == least and key > last):
                return
            slot = worst
    _sift_down(scores, keys, row, slot, score, key)


@kernel
def _sift_down(scores: np.ndarray, keys: np.ndarray, row: int, slot: int, score: float, key: int) -> None:
    """Put a candidate in the place of a worse one."""
    # They are unsigned, so that Numba checks no index for its sign.
    one, size, at = np.uint64(1), np.uint64(scores.shape[1]), np.uint64(slot)
    child = at + at + one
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
def offer_allowed(heaps: Heaps, row: int, score: float, key: int) -> None:
    """Offer a candidate, unless it is the query itself or is listed already."""
    refused = key == heaps.excluded[row]
    if heaps.deduplicate:
        for slot in range(heaps.keys.shape[1]):
            refused |= heaps.keys[row, slot] == key
    if not refused:
        offer(heaps.scores, heaps.keys, row, score, key)


@kernel
def offer_batch(heaps: Heaps, row: int, scores: np.ndarray, candidates: np.ndarray) -> None:
    """Offer distinct candidates, less those that enough others beat: counting is far cheaper than the heap."""
    enough = heaps.scores.shape[1] + 1  # one of them may be the query itself
    low, high = np.float32(np.inf), np.float32(-np.inf)
    for score in scores:
        low, high = min(low, score), max(high, score)
    passing = len(scores)
    for _ in range(_HALVINGS):
        if passing <= enough + enough // 8:
            break
        middle, count = (low + high) * np.float32(0.5), 0
        for at in range(len(scores)):
            count += scores[at] >= middle
        if count >= enough:
            low, passing = middle, count
        else:
            high = middle
    for at in range(len(scores)):
        if scores[at] >= low:
            offer_allowed(heaps, row, scores[at], heaps.candidate_keys[candidates[at]])


@kernel
def merge_lists(heaps: Heaps, rows: np.ndarray, scores: np.ndarray, candidates: np.ndarray) -> None:
    """Offer list i to heap `rows[i]`."""
    for i in range(len(rows)):
        for slot in range(scores.shape[1]):
            if candidates[i, slot] != EMPTY and scores[i, slot] >= heaps.scores[rows[i], 0]:
                offer_allowed(heaps, rows[i], scores[i, slot], heaps.candidate_keys[candidates[i, slot]])


@kernel
def mark_listed(keys: np.ndarray, listed: np.ndarray) -> None:
    for key in keys:
        if key != EMPTY:
            listed[key] = True


@kernel
def remap_keys(keys: np.ndarray, new_keys: np.ndarray) -> None:
    for at in range(len(keys)):
        if keys[at] != EMPTY:
            keys[at] = new_keys[keys[at]]


def sort_heaps(scores: np.ndarray, keys: np.ndarray) -> None:
    """Turn each heap into a list with the best first, by NumPy's SIMD sort of one integer per candidate."""

    def in_order(bits: np.ndarray) -> np.ndarray:
        """Integers that sort as the floats with these bits do; or the bits again."""
        return bits ^ (bits >> 31 & 0x7FFFFFFF)

    step = _SORTED_AT_ONCE // max(scores.shape[1], 1) + 1
    for first in range(0, len(scores), step):
        part = slice(first, first + step)
        negated = 0 - scores[part]  # unlike a minus sign, this gives no -0
        both = in_order(negated.view(np.int32)).astype(np.int64) << 32 | keys[part]
        both.sort(axis=1)
        scores[part], keys[part] = 0 - in_order((both >> 32).astype(np.int32)).view(np.float32), both & EMPTY
