"""The rank of each entry of a sparse matrix within its row."""

import numpy as np

from recsys_spark.kernels.compiling import kernel
from recsys_spark.kernels.packing import CsrArrays
from recsys_spark.kernels.selection import EMPTY, NO_QUOTA, Quota, offer_within, sort_heaps
from recsys_spark.kernels.sparse import Csr

_GAPS = np.array([*(int(701 * 2.25**n) for n in range(18, -1, -1)), 301, 132, 57, 23, 10, 4, 1])


@kernel
def _sort_rows(indptr: np.ndarray, keys: np.ndarray, order: np.ndarray, gaps: np.ndarray) -> None:
    """Shell sort of both arrays, row by row. Rows are short, and it needs no memory."""
    for row in range(len(indptr) - 1):
        start, stop = indptr[row], indptr[row + 1]
        for gap in gaps:
            for at in range(start + gap, stop):
                key, entry, to = keys[at], order[at], at
                while to - gap >= start and (
                    keys[to - gap] > key or (keys[to - gap] == key and order[to - gap] > entry)
                ):
                    keys[to], order[to], to = keys[to - gap], order[to - gap], to - gap
                keys[to], order[to] = key, entry


def order_in_rows(cells: Csr, keys: np.ndarray) -> np.ndarray:
    """The entries by row and then by rising key. Those with equal keys keep their order."""
    order = np.arange(len(keys), dtype=np.int32)
    _sort_rows(cells.indptr, keys.astype(np.float64), order, _GAPS[cells.counts.max(initial=0) > _GAPS])
    return order


def places_in_rows(cells: Csr) -> np.ndarray:
    """0 for each row's first entry, 1 for its second, and so on."""
    return np.arange(cells.indptr[-1]) - np.repeat(cells.indptr[:-1], cells.counts)


@kernel
def _count_around(
    indptr: np.ndarray, keys: np.ndarray, order: np.ndarray, lower: np.ndarray, higher: np.ndarray
) -> None:
    for row in range(len(indptr) - 1):
        first, stop = indptr[row], indptr[row + 1]
        while first < stop:
            end = first + 1
            while end < stop and keys[order[end]] == keys[order[first]]:
                end += 1
            for entry in order[first:end]:
                lower[entry], higher[entry] = first - indptr[row], stop - end
            first = end


def lower_and_higher(cells: Csr, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each entry, how many in its row have a lower key, and how many a higher one."""
    lower, higher = np.empty((2, len(keys)), np.int32)
    _count_around(
        cells.indptr, keys.astype(np.float64, copy=False), order_in_rows(cells, keys), lower, higher
    )
    return lower, higher


def centred_ranks(cells: Csr, keys: np.ndarray) -> np.ndarray:
    """Each key's rank in its row, less the row's mean rank. Equal keys share the mean of their ranks."""
    lower, higher = lower_and_higher(cells, keys)
    return (lower - higher) / 2


@kernel
def offer_rows(quota: Quota, scores: np.ndarray, keys: np.ndarray, cells: CsrArrays) -> None:
    """Offer each row's entries to its heap, with their columns as the keys."""
    for row in range(len(scores)):
        for at in range(cells[0][row], cells[0][row + 1]):
            offer_within(quota, scores, keys, row, cells[2][at], cells[1][at])


def largest_in_rows(cells: Csr, top: int, quota: Quota = NO_QUOTA) -> tuple[np.ndarray, np.ndarray]:
    """Each row's `top` largest values and their columns, the largest first, and then `EMPTY` slots."""
    scores = np.full((len(cells), top), -np.inf, np.float32)
    keys = np.full((len(cells), top), EMPTY, np.int32)
    offer_rows(quota, scores, keys, cells.arrays)
    sort_heaps(scores, keys)
    return scores, keys
