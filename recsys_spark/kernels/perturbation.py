"""Targets whose ridge regression is a draw from the posterior, and not its mode (Papandreou and Yuille, 2010)."""

import numpy as np

from recsys_spark.kernels.compiling import kernel
from recsys_spark.kernels.vectors import dot, load, prefetch

_AHEAD = 16  # entries between asking for a row and using it
_TO_UNIT_VARIANCE = 3**0.5 / 2**31


@kernel
def perturb_targets(
    indptr: np.ndarray,
    indices: np.ndarray,
    targets: np.ndarray,
    shifts: np.ndarray,
    features: np.ndarray,
    centres: np.ndarray,
    deviations: np.ndarray,
    keys: np.ndarray,
    previous: np.ndarray,
    errors: np.ndarray,
    lines: tuple[int, ...],
) -> None:
    """Take from each target what its row's centre predicts, and add noise that follows from the row's key.

    On the way, `errors` gets the squared error of each `previous` row. The terms are those of `kernels.ridge`.
    """
    last = np.uint64(len(indices) - 1)
    for row in range(len(indptr) - 1):
        centre, x, state, error = load(centres, row, lines), load(previous, row, lines), keys[row], 0.0
        scale = np.float32(deviations[row] * _TO_UNIT_VARIANCE)
        for j in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            prefetch(features, indices[min(j + np.uint64(_AHEAD), last)], lines)
            y = load(features, indices[j], lines)
            error += (targets[j] + shifts[np.uint32(indices[j])] - dot(y, x)) ** 2
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)  # Knuth's MMIX
            targets[j] += scale * np.float32(np.int64(state) >> 32) - dot(y, centre)
        errors[row] = error
