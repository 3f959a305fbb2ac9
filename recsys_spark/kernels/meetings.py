"""Which queries are scored against which candidates, and the heaps that keep the best."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from recsys_spark.kernels.compiling import kernel
from recsys_spark.kernels.packing import group_by, take
from recsys_spark.kernels.selection import EMPTY, offer

_HALVINGS = 12  # of the range of a batch's scores, in search of a bar that just enough of them pass


class Groups(NamedTuple):
    """Group g is `rows[starts[g] : starts[g + 1]]`. Group g of queries meets group g of candidates."""

    rows: np.ndarray  # int32
    starts: np.ndarray  # int64

    @classmethod
    def single(cls, rows: np.ndarray) -> "Groups":
        return cls(rows.astype(np.int32), np.array([0, len(rows)], np.int64))

    @classmethod
    def in_turns(cls, rows: np.ndarray, groups: np.ndarray, count: int) -> Iterator["Groups"]:
        """Row `rows[i]` asks group `groups[i]`, unless that is -1. Each row's first gets a turn of its own.

        That is its most promising, and after it few candidates get as far as the row's heap.
        """
        first = np.diff(rows, prepend=-1) != 0
        for turn in (first, ~first):
            chosen = turn & (groups >= 0)
            order, starts = group_by(groups[chosen], count)
            yield cls(take(rows[chosen], order), starts)


class Heaps(NamedTuple):
    """A heap for each query, as in `selection`, and what it may take."""

    scores: np.ndarray
    keys: np.ndarray
    names: np.ndarray  # each candidate's key
    selves: np.ndarray  # the key that each query must not list, or -1
    repeats: bool  # whether a candidate may be offered to a query twice


@intrinsic
def fetch(_: Any, array: Any, at: Any) -> Any:
    """Start bringing an element into the cache. It is harmless beyond the array's end."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        flags = [ir.IntType(32)(flag) for flag in (0, 3, 1)]  # to be read, kept near, and not run
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *(flag.type for flag in flags)])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), *flags])

    return types.none(array, types.intp), emit


@kernel
def beats_worst(heaps: Heaps, row: int, score: float, key: int) -> bool:
    worst = heaps.scores[row, 0]
    return score > worst or (score == worst and key < heaps.keys[row, 0])


@kernel
def propose(heaps: Heaps, row: int, score: float, key: int) -> None:
    """Offer a candidate, unless it is the query itself or is listed already."""
    barred = key == heaps.selves[row]
    if heaps.repeats:
        for slot in range(heaps.keys.shape[1]):
            barred |= heaps.keys[row, slot] == key
    if not barred:
        offer(heaps.scores, heaps.keys, row, score, key)


@kernel
def propose_batch(heaps: Heaps, row: int, scores: np.ndarray, candidates: np.ndarray) -> None:
    """Propose distinct candidates, less those that enough others beat: counting is far cheaper than the heap."""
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
            propose(heaps, row, scores[at], heaps.names[candidates[at]])


@kernel
def merge_lists(heaps: Heaps, rows: np.ndarray, scores: np.ndarray, candidates: np.ndarray) -> None:
    """Propose list i to heap `rows[i]`."""
    for i in range(len(rows)):
        for slot in range(scores.shape[1]):
            if candidates[i, slot] != EMPTY and scores[i, slot] >= heaps.scores[rows[i], 0]:
                propose(heaps, rows[i], scores[i, slot], heaps.names[candidates[i, slot]])


@kernel
def mark_listed(keys: np.ndarray, listed: np.ndarray) -> None:
    for key in keys:
        if key != EMPTY:
            listed[key] = True


@kernel
def rename(keys: np.ndarray, names: np.ndarray) -> None:
    for at in range(len(keys)):
        if keys[at] != EMPTY:
            keys[at] = names[keys[at]]
