"""A product with a small matrix that rounds each row alike, whatever rows stand beside it. BLAS does not."""

import numpy as np

from recsys_spark.kernels.compiling import kernel
from recsys_spark.kernels.vectors import lines_of, load, pad, padded, store


@kernel
def _transform(rows: np.ndarray, matrix: np.ndarray, out: np.ndarray, lines: tuple[int, ...]) -> None:
    for row in range(len(out)):
        total = load(out, row, lines)
        for k in range(len(matrix)):
            total = total + rows[row, k] * load(matrix, k, lines)
        store(out, row, total)


def transformed(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`rows @ matrix`, padded and in float32. The rows may be padded too."""
    out = padded(len(rows), matrix.shape[1])
    _transform(np.ascontiguousarray(rows, np.float32), pad(matrix), out, lines_of(out))
    return out
