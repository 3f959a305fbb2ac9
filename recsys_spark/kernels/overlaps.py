"""The best sparse candidates for sparse queries, through an inverted index of each group of candidates.

The work follows the entries that two rows share, and no list of pairs is ever held.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from recsys_spark.kernels.compiling import kernel
from recsys_spark.kernels.meetings import Groups, Heaps, beats_worst, fetch, propose, propose_batch
from recsys_spark.kernels.packing import starts_of

DOT, COSINE, JACCARD, EUCLIDEAN = range(4)
_RUN = 64  # slots that are checked at once, by SIMD
_BATCH_PER_PLACE = 8  # candidates that may wait, for each place on a list
_SLOTS_PER_PRODUCT = 8  # that can be checked so in the time that it takes to go back to one


class Formula(NamedTuple):
    kind: int
    shrinkage: float
    min_overlap: int


class SizedRows(NamedTuple):
    """CSR rows. A row's size is its norm for COSINE, its count for JACCARD, and else its squared norm."""

    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    sizes: np.ndarray


class _Index(NamedTuple):
    """Column c is in the group's rows `slots[begins[c] : ends[c]]`, with those `values`."""

    begins: np.ndarray
    ends: np.ndarray
    slots: np.ndarray
    values: np.ndarray
    sums: np.ndarray  # per slot: the dot product with the query, and as the imaginary part their overlap
    sizes: np.ndarray  # per slot
    # Candidates that wait to be proposed together.
    batch: np.ndarray
    batch_scores: np.ndarray


@kernel
def _fill(index: _Index, rows: SizedRows, members: np.ndarray) -> None:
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
def _clear(index: _Index, rows: SizedRows, members: np.ndarray) -> None:
    for member in members:
        for column in rows.indices[rows.indptr[member] : rows.indptr[member + 1]]:
            index.begins[np.uint32(column)] = index.ends[np.uint32(column)] = 0


@intrinsic
def _count_in(_: Any, sums: Any, slot: Any, product: Any) -> Any:
    """`sums[slot] += complex(product, 1)` as one SIMD addition, which LLVM does not find by itself."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pair = ir.VectorType(ir.DoubleType(), 2)
        data = context.make_array(sums)(context, builder, args[0]).data
        address = builder.gep(builder.bitcast(data, pair.as_pointer()), [args[1]])
        term = builder.insert_element(pair([0, 1]), args[2], ir.IntType(32)(0))
        builder.store(builder.fadd(builder.load(address, align=8), term), address, align=8)

    return types.none(sums, types.uint64, types.float64), emit


@kernel
def _accumulate(index: _Index, queries: SizedRows, row: int) -> int:
    """Fill `sums` for one query, and return how many products that took."""
    slots, values, sums, products = index.slots, index.values, index.sums, 0
    columns, first = queries.indices[queries.indptr[row] : queries.indptr[row + 1]], queries.indptr[row]
    for at in range(len(columns)):
        # The columns lie anywhere in memory, so the next ones are fetched while this one is summed.
        soon, later = columns[min(at + 2, len(columns) - 1)], columns[min(at + 8, len(columns) - 1)]
        fetch(index.begins, later)
        fetch(index.ends, later)
        for line in range(5):
            fetch(slots, index.begins[soon] + 16 * line)
            fetch(values, index.begins[soon] + 16 * line)
        column, value = np.uint32(columns[at]), np.float64(queries.values[first + at])
        products += index.ends[column] - index.begins[column]
        for entry in range(np.uint64(index.begins[column]), np.uint64(index.ends[column])):
            _count_in(sums, slots[entry], value * values[entry])
    return products


@kernel
def _fraction(formula: Formula, sums: complex, size: float, other: float) -> tuple[float, float]:
    """A pair's score, before the division."""
    product, overlap = sums.real, sums.imag
    if formula.kind == EUCLIDEAN:
        return min(2 * product - size - other, 0.0), 1.0
    above, below = product, 1.0
    if formula.kind == COSINE:
        below = size * other
    elif formula.kind == JACCARD:
        above, below = overlap, size + other - overlap
    if formula.shrinkage:
        above, below = above * overlap, below * (overlap + formula.shrinkage)
    return above, below


@kernel
def _score(formula: Formula, sums: complex, size: float, other: float) -> np.float32:
    above, below = _fraction(formula, sums, size, other)
    return np.float32(above / below)


@kernel
def _rank(
    index: _Index, queries: SizedRows, row: int, members: np.ndarray, formula: Formula, heaps: Heaps
) -> None:
    """Propose the indexed members to one query."""
    products = _accumulate(index, queries, row)
    sums, sizes, size, least = index.sums, index.sizes, queries.sizes[row], max(formula.min_overlap, 1)

    def floor() -> float:
        """Just under the list's worst score, so that rounding hides no tie."""
        worst = np.float64(heaps.scores[row, 0])
        return worst - 1e-6 * abs(worst) - 1e-37

    def reaches(slot: Any, bar: float) -> bool:
        above, below = _fraction(formula, sums[slot], size, sizes[slot])
        return (above >= bar * below) & (sums[slot].imag >= least)

    def put_forward(slot: Any, place: int) -> None:
        index.batch[place], index.batch_scores[place] = (
            members[slot],
            _score(formula, sums[slot], size, sizes[slot]),
        )

    def settle(waiting: int) -> float:
        propose_batch(heaps, row, index.batch_scores[:waiting], index.batch)
        return floor()

    if formula.min_overlap == 0:  # of those that share nothing, the first to fail is the last to try
        for slot, member in enumerate(members):
            if sums[slot].imag == 0:
                score = _score(formula, 0j, size, sizes[slot])
                if not beats_worst(heaps, row, score, heaps.names[member]):
                    break
                propose(heaps, row, score, heaps.names[member])
    bar, waiting, full = floor(), 0, len(index.batch) - _RUN
    if products * _SLOTS_PER_PRODUCT > len(members):
        for start in range(np.uint64(0), np.uint64(len(members)), np.uint64(_RUN)):
            promising = np.uint64(0)
            for step in range(np.uint64(_RUN)):
                promising |= np.uint64(reaches(start + step, bar)) << step
            while promising:
                put_forward(start + trailing_zeros(promising), waiting)
                promising, waiting = promising & (promising - np.uint64(1)), waiting + 1
            for step in range(np.uint64(_RUN)):
                sums[start + step] = 0
            if waiting >= full:
                bar, waiting = settle(waiting), 0
    else:
        for column in queries.indices[queries.indptr[row] : queries.indptr[row + 1]]:
            for slot in index.slots[index.begins[column] : index.ends[column]]:
                if reaches(slot, bar):
                    put_forward(slot, waiting)
                    waiting += 1
                    if waiting == full:
                        bar, waiting = settle(waiting), 0
                sums[slot] = 0
    settle(waiting)


@kernel
def _meet(
    queries: SizedRows,
    candidates: SizedRows,
    askers: Groups,
    groups: Groups,
    formula: Formula,
    heaps: Heaps,
    index: _Index,
) -> None:
    for group in range(len(groups.starts) - 1):
        members = groups.rows[groups.starts[group] : groups.starts[group + 1]]
        rows = askers.rows[askers.starts[group] : askers.starts[group + 1]]
        alone = len(rows) == len(members) == 1 and heaps.selves[rows[0]] == heaps.names[members[0]]
        if len(rows) and not alone:
            _fill(index, candidates, members)
            for row in rows:
                _rank(index, queries, row, members, formula, heaps)
            _clear(index, candidates, members)


def meet_sparse(
    queries: SizedRows,
    candidates: SizedRows,
    width: int,
    askers: Groups,
    groups: Groups,
    formula: Formula,
    heaps: Heaps,
) -> None:
    """Propose each group of candidates to its askers. Both sides have their columns below `width`.

    A group must be in order of key, and for EUCLIDEAN of size before that.
    """
    entries = np.diff(starts_of(np.diff(candidates.indptr)[groups.rows])[groups.starts]).max(initial=0)
    slots = np.diff(groups.starts).max(initial=0) + _RUN
    batch = _BATCH_PER_PLACE * heaps.scores.shape[1] + _RUN
    index = _Index(
        np.zeros(width, np.int64),
        np.zeros(width, np.int64),
        np.empty(entries, np.uint32),
        np.empty(entries, np.float32),
        np.zeros(slots, np.complex128),
        np.zeros(slots),
        np.empty(batch, np.int32),
        np.empty(batch, np.float32),
    )
    _meet(queries, candidates, askers, groups, formula, heaps, index)
