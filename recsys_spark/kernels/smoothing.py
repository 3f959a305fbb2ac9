"""Sums over a row's entries, each weighted by its nearness in time."""

import numpy as np

from recsys_spark.kernels.compiling import kernel
from recsys_spark.kernels.packing import CsrArrays


@kernel
def _sum_nearby(
    entries: CsrArrays,
    rows: np.ndarray,
    moments: np.ndarray,
    scale: float,
    running: np.ndarray,
    out: np.ndarray,
) -> None:
    """`running` is scratch for a row: the two sums up to each entry, from the left and from the right."""
    (indptr, times, values), ready = entries, -1
    for at in range(len(rows)):
        if rows[at] < 0:
            continue
        start, size = indptr[rows[at]], indptr[rows[at] + 1] - indptr[rows[at]]
        own = times[start : start + size]
        if rows[at] != ready:
            ready = rows[at]
            for side in range(2):
                total, weight, time = 0.0, 0.0, np.inf
                for step in range(size):
                    k = size - 1 - step if side else step
                    kept, time = np.exp(-abs(own[k] - time) / scale), own[k]
                    total, weight = total * kept + values[start + k], weight * kept + 1
                    running[k, side, 0], running[k, side, 1] = total, weight
        later = np.searchsorted(own, moments[at])
        for k in range(max(later - 1, 0), min(later + 1, size)):
            kept, side = np.exp(-abs(own[k] - moments[at]) / scale), int(k == later)
            out[0, at] += kept * running[k, side, 0]
            out[1, at] += kept * running[k, side, 1]


def sum_nearby(entries: CsrArrays, rows: np.ndarray, moments: np.ndarray, scale: float) -> np.ndarray:
    """Σ k · value and Σ k over the entries of each of `rows`, where k = exp(-|time - moment| / scale).

    The `entries` have their times for indices, in order. The row -1 is empty. Equal `rows` should adjoin.
    """
    out, running = np.zeros((2, len(rows))), np.empty((np.diff(entries[0]).max(initial=0), 2, 2))
    _sum_nearby(entries, rows.astype(np.int32), moments, float(scale), running, out)
    return out
