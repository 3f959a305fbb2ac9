"""One ridge regression per row of a sparse matrix, from a warm start.

Both kernels move each row x of `solutions` towards the minimum of xᵀ(λI + Σ w yyᵀ)x - 2 Σ (t + s) y·x.
The sums run over the row's entries, each with a weight w and a target t; y and s belong to the entry's
column. Empty `weights` stand for ones. They return the sum of that function over the rows.
"""

import numpy as np

from recsys_spark.kernels.compiling import kernel
from recsys_spark.kernels.vectors import dot, load, prefetch, store

_AHEAD = 16  # entries between asking for a row and using it


@kernel
def refine_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    targets: np.ndarray,
    shifts: np.ndarray,
    features: np.ndarray,
    penalties: np.ndarray,
    solutions: np.ndarray,
    steps: int,
    lines: tuple[int, ...],
    diagonals: np.ndarray,
) -> float:
    """Solve by conjugate gradients, which never form the normal equations: a step costs entries × rank.

    In place of λI it has the diagonal matrix of the padded `diagonals[0]` + λ · `diagonals[1]`.
    """
    weighted, last, loss = len(weights) > 0, np.uint64(len(indices) - 1), 0.0
    for row in range(len(indptr) - 1):
        start, stop = np.uint64(indptr[row]), np.uint64(indptr[row + 1])
        x = load(solutions, row, lines)
        diagonal = load(diagonals, 0, lines) + penalties[row] * load(diagonals, 1, lines)
        r = np.float32(-1) * (diagonal * x)
        loss -= dot(r, x)
        for j in range(start, stop):
            prefetch(features, indices[min(j + np.uint64(_AHEAD), last)], lines)
            y = load(features, indices[j], lines)
            fitted, target = dot(y, x), targets[j] + shifts[np.uint32(indices[j])]
            residual = target - (weights[j] * fitted if weighted else fitted)
            r = r + residual * y
            loss -= (residual + target) * fitted
        p, rr = r, dot(r, r)
        tolerance = max(rr * np.float32(1e-12), np.float32(1e-24))
        for _ in range(steps):
            if rr <= tolerance:
                break
            ap = diagonal * p
            for j in range(start, stop):
                y = load(features, indices[j], lines)
                w = weights[j] if weighted else np.float32(1)
                ap = ap + (w * dot(y, p)) * y
            curvature = dot(p, ap)
            if curvature <= 0:  # only rounding is left, along a direction that no entry constrains
                break
            length = rr / curvature
            x, r, loss = x + length * p, r + -length * ap, loss - length * rr
            rr, before = dot(r, r), rr
            p = r + (rr / before) * p
        store(solutions, row, x)
    return loss


@kernel
def refine_rows_nonnegative(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    targets: np.ndarray,
    shifts: np.ndarray,
    features: np.ndarray,
    penalties: np.ndarray,
    solutions: np.ndarray,
    steps: int,
    lines: tuple[int, ...],
    size: int,
    normal: np.ndarray,
) -> float:
    """Solve by sweeps of coordinate descent, holding all but the last of `size` unknowns at 0 or more.

    `normal` is padded scratch for the equations: a row for each padded feature, and a spare one.
    """
    spare, loss = len(normal) - 1, 0.0
    for row in range(len(indptr) - 1):
        start, stop = np.uint64(indptr[row]), np.uint64(indptr[row + 1])
        normal[spare] = 0
        side = zeros = load(normal, spare, lines)
        for j in range(start, stop):
            side = side + (targets[j] + shifts[np.uint32(indices[j])]) * load(features, indices[j], lines)
        for k in range(np.uint64(0), np.uint64(size), np.uint64(4)):  # four equations stay in registers
            a = b = c = d = zeros
            for j in range(start, stop):
                y, four = load(features, indices[j], lines), features[np.uint32(indices[j]), k:]
                y = weights[j] * y if len(weights) else y
                a, b, c, d = a + four[0] * y, b + four[1] * y, c + four[2] * y, d + four[3] * y
            for n, equation in enumerate((a, b, c, d)):
                store(normal, np.int64(k) + n, equation)
        r = side
        for k in range(size):
            normal[k, k] += penalties[row]
            r = r + -solutions[row, k] * load(normal, k, lines)
        for _ in range(steps):
            for k in range(size):
                store(normal, spare, r)
                best = solutions[row, k] + normal[spare, k] / max(normal[k, k], np.float32(1e-12))
                best = best if k == size - 1 else max(best, np.float32(0))
                r = r + (solutions[row, k] - best) * load(normal, k, lines)
                solutions[row, k] = best
        loss -= dot(side + r, load(solutions, row, lines))
    return loss


@kernel
def squared_targets(
    indices: np.ndarray, weights: np.ndarray, targets: np.ndarray, shifts: np.ndarray
) -> float:
    """The constant that makes the kernels' function a sum of squared errors.

    Weighted entries are taken to stand on top of a weight of 1 that every cell has.
    """
    total = 0.0
    for j in range(len(indices)):
        target = targets[j] + shifts[np.uint32(indices[j])]
        total += target * target / (np.float32(1) + weights[j]) if len(weights) else target * target
    return total
