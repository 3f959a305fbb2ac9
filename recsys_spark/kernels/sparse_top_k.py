"""The top-k sparse candidates of sparse queries, through an inverted index of each group of candidates.

The work follows the entries that two rows share, and no list of pairs is ever held.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from recsys_spark.kernels.compiling import kernel
from recsys_spark.kernels.groups import Groups
from recsys_spark.kernels.packing import starts_of
from recsys_spark.kernels.selection import Heaps, beats_worst, offer_allowed, offer_batch
from recsys_spark.kernels.vectors import prefetch_element

DOT, COSINE, JACCARD, EUCLIDEAN = range(4)
_RUN = 64  # slots that are checked at once, by SIMD
_BATCH_PER_PLACE = 8  # candidates that may wait, for each place on a list
_SLOTS_PER_PRODUCT = 8  # that can be checked so in the time that it takes to go back to one


class Measure(NamedTuple):
    """How a pair of rows is scored. Their overlap is the number of columns that both have."""

    kind: int
    shrinkage: float
    min_overlap: int


class SizedRows(NamedTuple):
    """CSR rows. A row's size is its norm for COSINE, its count for JACCARD, and else its squared norm.

    If there are `offsets`, a pair's dot product is less the product of their two offsets. That centres the
    rows, zeros included, with no entry stored for a zero.
    """

    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    sizes: np.ndarray
    offsets: np.ndarray


class _InvertedIndex(NamedTuple):
    """Column c is in the group's rows `slots[begins[c] : ends[c]]`, with those `values`."""

    begins: np.ndarray
    ends: np.ndarray
    slots: np.ndarray
    values: np.ndarray
    sums: np.ndarray  # per slot: the dot product with the query, and as the imaginary part their overlap
    sizes: np.ndarray  # per slot
    # Candidates that wait to be offered together.
    batch: np.ndarray
    batch_scores: np.ndarray


@kernel
def _fill(index: _InvertedIndex, rows: SizedRows, members: np.ndarray) -> None:
    for member in members:
        for at in range(np.uint64(rows.indptr[member]), np.uint64(rows.indptr[member + 1])):
            index.ends[np.uint32(rows.indices[at])] -= 1  # a count, until the column has a place
    free = 0
    for slot, member in enumerate(members):
        index.sizes[slot] = rows.sizes[member]
        for at in range(np.uint64(rows.indptr[member]), np.uint64(rows.indptr[member + 1])):
            column = np.uint32(rows.indices[at])
            end = index.ends[column]
            if end < 0:
                index.begins[column], end, free = free, free, free - end
            index.slots[end], index.values[end], index.ends[column] = slot, rows.values[at], end + 1


@kernel
def _clear(index: _InvertedIndex, rows: SizedRows, members: np.ndarray) -> None:
    for member in members:
        for column in rows.indices[rows.indptr[member] : rows.indptr[member + 1]]:
            index.begins[np.uint32(column)] = index.ends[np.uint32(column)] = 0


@intrinsic
def _add_product(_: Any, sums: Any, slot: Any, product: Any) -> Any:
    """`sums[slot] += complex(product, 1)` as one SIMD addition, which LLVM does not find by itself."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pair = ir.VectorType(ir.DoubleType(), 2)
        data = context.make_array(sums)(context, builder, args[0]).data
        address = builder.gep(builder.bitcast(data, pair.as_pointer()), [args[1]])
        term = builder.insert_element(pair([0, 1]), args[2], ir.IntType(32)(0))
        builder.store(builder.fadd(builder.load(address, align=8), term), address, align=8)

    return types.none(sums, types.uint64, types.float64), emit


@kernel
def _accumulate(index: _InvertedIndex, queries: SizedRows, row: int) -> int:
    """Fill `sums` for one query, and return how many products that took."""
    slots, values, sums, products = index.slots, index.values, index.sums, 0
    columns, first = queries.indices[queries.indptr[row] : queries.indptr[row + 1]], queries.indptr[row]
    for at in range(len(columns)):
        # The columns lie anywhere in memory, so the next ones are fetched while this one is summed.
        soon, later = columns[min(at + 2, len(columns) - 1)], columns[min(at + 8, len(columns) - 1)]
        prefetch_element(index.begins, later)
        prefetch_element(index.ends, later)
        for line in range(5):
            prefetch_element(slots, index.begins[soon] + 16 * line)
            prefetch_element(values, index.begins[soon] + 16 * line)
        column, value = np.uint32(columns[at]), np.float64(queries.values[first + at])
        products += index.ends[column] - index.begins[column]
        for entry in range(np.uint64(index.begins[column]), np.uint64(index.ends[column])):
            _add_product(sums, slots[entry], value * values[entry])
    return products


@kernel
def _start_at_offsets(
    index: _InvertedIndex, queries: SizedRows, row: int, members: np.ndarray, offsets: np.ndarray
) -> None:
    """Start the sum of each member that overlaps the query at minus the product of their offsets."""
    for column in queries.indices[queries.indptr[row] : queries.indptr[row + 1]]:
        for slot in index.slots[index.begins[column] : index.ends[column]]:
            index.sums[slot] = -queries.offsets[row] * offsets[members[slot]]


@kernel
def _fraction(measure: Measure, sums: complex, size: float, other: float) -> tuple[float, float]:
    """A pair's score, before the division."""
    product, overlap = sums.real, sums.imag
    if measure.kind == EUCLIDEAN:
        return min(2 * product - size - other, 0.0), 1.0
    above, below = product, 1.0
    if measure.kind == COSINE:
        below = size * other
    elif measure.kind == JACCARD:
        above, below = overlap, size + other - overlap
    if measure.shrinkage:
        above, below = above * overlap, below * (overlap + measure.shrinkage)
    return above, below


@kernel
def _score(measure: Measure, sums: complex, size: float, other: float) -> np.float32:
    above, below = _fraction(measure, sums, size, other)
    return np.float32(above / below)


@kernel
def _rank(
    index: _InvertedIndex,
    queries: SizedRows,
    row: int,
    members: np.ndarray,
    offsets: np.ndarray,
    measure: Measure,
    heaps: Heaps,
) -> None:
    """Offer the indexed members to one query."""
    if len(offsets):
        _start_at_offsets(index, queries, row, members, offsets)
    products = _accumulate(index, queries, row)
    sums, sizes, size, least = index.sums, index.sizes, queries.sizes[row], max(measure.min_overlap, 1)

    def worst_score() -> float:
        """Just under the list's worst score, so that rounding hides no tie."""
        worst = np.float64(heaps.scores[row, 0])
        return worst - 1e-6 * abs(worst) - 1e-37

    def reaches(slot: Any, threshold: float) -> bool:
        above, below = _fraction(measure, sums[slot], size, sizes[slot])
        return (above >= threshold * below) & (sums[slot].imag >= least)

    def enqueue(slot: Any, place: int) -> None:
        index.batch[place] = members[slot]
        index.batch_scores[place] = _score(measure, sums[slot], size, sizes[slot])

    def flush(waiting: int) -> float:
        offer_batch(heaps, row, index.batch_scores[:waiting], index.batch)
        return worst_score()

    if measure.min_overlap == 0:  # of those that share nothing, the first to fail is the last to try
        for slot, member in enumerate(members):
            if sums[slot].imag == 0:
                product = -queries.offsets[row] * offsets[member] if len(offsets) else 0.0
                score = _score(measure, complex(product), size, sizes[slot])
                if not beats_worst(heaps.scores, heaps.keys, row, score, heaps.candidate_keys[member]):
                    break
                offer_allowed(heaps, row, score, heaps.candidate_keys[member])
    threshold, waiting, full = worst_score(), 0, len(index.batch) - _RUN
    if products * _SLOTS_PER_PRODUCT > len(members):
        for start in range(np.uint64(0), np.uint64(len(members)), np.uint64(_RUN)):
            promising = np.uint64(0)
            for step in range(np.uint64(_RUN)):
                promising |= np.uint64(reaches(start + step, threshold)) << step  # type: ignore[assignment]
            while promising:
                enqueue(start + trailing_zeros(promising), waiting)
                promising, waiting = promising & (promising - np.uint64(1)), waiting + 1
            for step in range(np.uint64(_RUN)):
                sums[start + step] = 0
            if waiting >= full:
                threshold, waiting = flush(waiting), 0
    else:
        for column in queries.indices[queries.indptr[row] : queries.indptr[row + 1]]:
            for slot in index.slots[index.begins[column] : index.ends[column]]:
                if reaches(slot, threshold):
                    enqueue(slot, waiting)
                    waiting += 1
                    if waiting == full:
                        threshold, waiting = flush(waiting), 0
                sums[slot] = 0
    flush(waiting)


@kernel
def _search_groups(
    queries: SizedRows,
    candidates: SizedRows,
    query_groups: Groups,
    candidate_groups: Groups,
    measure: Measure,
    heaps: Heaps,
    index: _InvertedIndex,
) -> None:
    for group in range(len(candidate_groups.starts) - 1):
        members = candidate_groups.rows[candidate_groups.starts[group] : candidate_groups.starts[group + 1]]
        rows = query_groups.rows[query_groups.starts[group] : query_groups.starts[group + 1]]
        alone = len(rows) == len(members) == 1 and heaps.excluded[rows[0]] == heaps.candidate_keys[members[0]]
        if len(rows) and not alone:
            _fill(index, candidates, members)
            for row in rows:
                _rank(index, queries, row, members, candidates.offsets, measure, heaps)
            _clear(index, candidates, members)


def sparse_top_k(
    queries: SizedRows,
    candidates: SizedRows,
    width: int,
    query_groups: Groups,
    candidate_groups: Groups,
    measure: Measure,
    heaps: Heaps,
) -> None:
    """Offer each group of candidates to the heaps of its queries. Both sides have their columns below `width`.

    Where pairs with no overlap may be listed, a group must be in order of the score that such a pair gets,
    best first, and then of key. That is by size for EUCLIDEAN, and by offset where there are offsets.
    """
    entries = np.diff(
        starts_of(np.diff(candidates.indptr)[candidate_groups.rows])[candidate_groups.starts]
    ).max(initial=0)
    slots = np.diff(candidate_groups.starts).max(initial=0) + _RUN
    index = _empty_index(width, entries, slots, _BATCH_PER_PLACE * heaps.scores.shape[1] + _RUN)
    _search_groups(queries, candidates, query_groups, candidate_groups, measure, heaps, index)


@kernel
def _score_all(
    index: _InvertedIndex,
    queries: SizedRows,
    row: int,
    offsets: np.ndarray,
    measure: Measure,
    out: np.ndarray,
) -> None:
    _accumulate(index, queries, row)
    for slot in range(len(out)):
        sums, index.sums[slot] = index.sums[slot], 0
        if sums.imag >= measure.min_overlap:
            centred = sums - queries.offsets[row] * offsets[slot] if len(offsets) else sums
            out[slot] = _score(measure, centred, queries.sizes[row], index.sizes[slot])


class SparseIndex:
    """Candidates that are indexed once, for queries that come a few at a time and from any thread."""

    def __init__(self, candidates: SizedRows, width: int) -> None:
        rows, self._offsets = len(candidates.sizes), candidates.offsets
        self._index = _empty_index(width, len(candidates.values), rows, 0)
        _fill(self._index, candidates, np.arange(rows, dtype=np.int32))

    def scores(self, queries: SizedRows, measure: Measure) -> np.ndarray:
        """Each query's score for each candidate, or NaN where they overlap too little."""
        index = self._index._replace(sums=np.zeros_like(self._index.sums))
        scores = np.full((len(queries.sizes), len(index.sums)), np.nan, np.float32)
        for row, out in enumerate(scores):
            _score_all(index, queries, row, self._offsets, measure, out)
        return scores


def _empty_index(width: int, entries: int, slots: int, batch: int) -> _InvertedIndex:
    return _InvertedIndex(
        np.zeros(width, np.int64),
        np.zeros(width, np.int64),
        np.empty(entries, np.uint32),
        np.empty(entries, np.float32),
        np.zeros(slots, np.complex128),
        np.zeros(slots),
        np.empty(batch, np.int32),
        np.empty(batch, np.float32),
    )
