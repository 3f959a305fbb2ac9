"""Products of sparse and dense matrices."""

import numpy as np

from recsys_spark.kernels.compiling import kernel
from recsys_spark.kernels.packing import CsrArrays
from recsys_spark.kernels.sparse import Csr
from recsys_spark.kernels.vectors import dot, lines_of, load, padded, store

_STRIP = 64  # columns of a dense matrix multiplied at once
_CLEARED_PER_PRODUCT = 12  # sums that SIMD zeroes in the time that it takes to go back to one


@kernel
def _dot_pairs(
    left: np.ndarray, right: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray, lines: tuple
) -> None:
    for at in range(len(out)):
        out[at] = dot(load(left, rows[at], lines), load(right, columns[at], lines))


def dot_pairs(left: np.ndarray, right: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`left[rows[i]] · right[columns[i]]` for each i. Both matrices are padded."""
    out = np.empty(len(rows), np.float32)
    _dot_pairs(left, right, rows.astype(np.int32), columns.astype(np.int32), out, lines_of(left))
    return out


@kernel
def _gather_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    dense: np.ndarray,
    out: np.ndarray,
    lines: tuple,
) -> None:
    for row in range(len(indptr) - 1):
        total = load(out, row, lines)
        for at in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            total = total + values[at] * load(dense, indices[at], lines)
        store(out, row, total)


@kernel
def _scatter_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    dense: np.ndarray,
    out: np.ndarray,
    lines: tuple,
) -> None:
    for row in range(len(indptr) - 1):
        source = load(dense, row, lines)
        for at in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            store(out, indices[at], load(out, indices[at], lines) + values[at] * source)


def times_dense(cells: Csr, dense: np.ndarray, transposed: bool = False) -> np.ndarray:
    """`cells @ dense`, or `cells.T @ dense`, in float64."""
    out = np.empty((cells.width if transposed else len(cells), dense.shape[1]))
    for first in range(0, dense.shape[1], _STRIP):
        strip = dense[:, first : first + _STRIP]
        # Few widths mean few kernels to compile.
        width = next(width for width in (8, 32, _STRIP) if width >= strip.shape[1])
        source, target = padded(len(dense), width, np.float64), padded(len(out), width, np.float64)
        source[:, : strip.shape[1]] = strip
        multiply = _scatter_rows if transposed else _gather_rows
        multiply(cells.indptr, cells.indices, cells.values, source, target, lines_of(source))
        out[:, first : first + _STRIP] = target[:, : strip.shape[1]]
    return out


@kernel
def _add_row(left: CsrArrays, row: int, right: CsrArrays, sums: np.ndarray) -> int:
    """Add a row of `left @ right` to `sums`, and return how many products that took."""
    products = 0
    for at in range(np.uint64(left[0][row]), np.uint64(left[0][row + 1])):
        key, value = np.uint32(left[1][at]), left[2][at]
        products += right[0][key + 1] - right[0][key]
        for entry in range(np.uint64(right[0][key]), np.uint64(right[0][key + 1])):
            sums[np.uint32(right[1][entry])] += value * right[2][entry]
    return products


@kernel
def _add_products(left: CsrArrays, right: CsrArrays, out: np.ndarray) -> None:
    for row in range(len(out)):
        _add_row(left, row, right, out[row])


@kernel
def _sparse_pairs(
    left: CsrArrays,
    right: CsrArrays,
    rows: np.ndarray,
    columns: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    at = 0
    while at < len(rows):
        row = rows[at]
        products = _add_row(left, row, right, sums)
        while at < len(rows) and rows[at] == row:
            out[at], at = sums[np.uint32(columns[at])], at + 1
        if products * _CLEARED_PER_PRODUCT > len(sums):
            sums[:] = 0
        else:
            for key in left[1][left[0][row] : left[0][row + 1]]:
                for column in right[1][right[0][key] : right[0][key + 1]]:
                    sums[np.uint32(column)] = 0


def sparse_pairs(left: Csr, right: Csr, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """These cells of `left @ right`. It works out a whole row for each run of equal `rows`."""
    out = np.empty(len(rows), np.float32)
    _sparse_pairs(left.arrays, right.arrays, rows, columns, np.zeros(right.width, np.float32), out)
    return out


def times_sparse(left: Csr, right: Csr) -> np.ndarray:
    """`left @ right`, as a dense float32 matrix."""
    out = np.zeros((len(left), right.width), np.float32)
    _add_products(left.arrays, right.arrays, out)
    return out


def unit_rows(matrix: np.ndarray) -> np.ndarray:
    """Each row at length 1, unless it is all zeros."""
    return matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-30)
