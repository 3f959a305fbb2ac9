"""Linear-time sorting, renumbering and merging of sparse entries."""

import numpy as np

from recsys_spark.kernels.compiling import kernel

CsrArrays = tuple[np.ndarray, np.ndarray, np.ndarray]  # indptr, indices, values


@kernel
def _count(keys: np.ndarray, counts: np.ndarray) -> None:
    for key in keys:
        counts[np.uint32(key)] += 1


@kernel
def _scatter_positions(keys: np.ndarray, cursors: np.ndarray, order: np.ndarray) -> None:
    for at in range(len(keys)):
        key = np.uint32(keys[at])
        order[np.uint64(cursors[key])] = at
        cursors[key] += 1


def count_keys(keys: np.ndarray, size: int) -> np.ndarray:
    """How often each of 0..size-1 occurs. Unlike `np.bincount`, it makes no 64-bit copy of the keys."""
    counts = np.zeros(size, np.int64)
    _count(keys, counts)
    return counts


def load_numba() -> None:
    """Numba takes a second to load with the first kernel, which a caller can spend on something else."""
    count_keys(np.zeros(1, np.int32), 1)


@kernel
def add_by_key(keys: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    for at in range(len(keys)):
        sums[np.uint32(keys[at])] += values[at]


def starts_of(counts: np.ndarray) -> np.ndarray:
    """Where each of some consecutive runs starts, and where the last ends: a CSR row pointer."""
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(counts, dtype=np.int64)])


def group_by(keys: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """A stable counting sort: the order of the keys, and where each key's run starts in it."""
    starts, order = starts_of(count_keys(keys, size)), np.empty(len(keys), np.int32)
    _scatter_positions(keys, starts.copy(), order)
    return order, starts


@kernel
def _take(values: np.ndarray, positions: np.ndarray, taken: np.ndarray) -> None:
    for at in range(len(positions)):
        taken[at] = values[np.uint32(positions[at])]


def take(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """`values[positions]`, without NumPy's 64-bit copy of the positions."""
    taken = np.empty(len(positions), values.dtype)
    _take(values, positions, taken)
    return taken


def renumber(codes: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Close the gaps in codes below `size`, keeping their order: the new codes, and the old ones in use."""
    used = count_keys(codes, size) > 0
    return codes if used.all() else take(np.cumsum(used, dtype=np.int32) - 1, codes), np.flatnonzero(used)


@kernel
def copy_kept(cells: CsrArrays, keep: np.ndarray, into: CsrArrays) -> None:
    """`into` has space for one more entry: each is written whether it is kept or not, which needs no branch."""
    kept = np.uint64(0)
    for row in range(len(cells[0]) - 1):
        for at in range(np.uint64(cells[0][row]), np.uint64(cells[0][row + 1])):
            into[1][kept], into[2][kept] = cells[1][at], cells[2][at]
            kept += np.uint64(keep[at])
        into[0][row + 1] = kept


@kernel
def merge_repeats(
    indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, times: np.ndarray, add: bool
) -> int:
    """Merge adjacent entries of one column in each sorted CSR row, in place, and return how many entries remain.

    They become their sum if `add`, and otherwise the mean of the latest. `times` may be empty.
    """
    timed, kept, at = len(times) > 0, 0, 0
    for row in range(len(indptr) - 1):
        stop = indptr[row + 1]
        while at < stop:
            column, total, count = indices[at], np.float64(values[at]), 1
            latest = times[at] if timed else 0.0
            at += 1
            while at < stop and indices[at] == column:
                time = times[at] if timed else 0.0
                if add or time == latest:
                    total, count = total + values[at], count + 1
                elif time > latest:
                    total, count = np.float64(values[at]), 1
                latest = max(latest, time)
                at += 1
            indices[kept], values[kept] = column, total if add or count == 1 else total / count
            if timed:
                times[kept] = latest
            kept += 1
        indptr[row + 1] = kept
    return kept


@kernel
def mark_groups(indptr: np.ndarray, indices: np.ndarray, groups: np.ndarray, marks: np.ndarray) -> None:
    """Set `marks[row, g]` where the row has an entry in a column of group g."""
    for row in range(len(indptr) - 1):
        for at in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            marks[row, np.uint32(groups[np.uint32(indices[at])])] = True
