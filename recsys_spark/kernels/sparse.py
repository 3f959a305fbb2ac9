"""A compressed sparse row matrix, as the kernels take it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recsys_spark.kernels.packing import CsrArrays, add_by_key, copy_kept, group_by, starts_of, take


@dataclass(frozen=True)
class Csr:
    """Row r has `values[indptr[r] : indptr[r + 1]]` in the columns `indices[...]`. A zero is an entry."""

    indptr: np.ndarray  # int64
    indices: np.ndarray  # int32
    values: np.ndarray  # float32
    width: int
    weights: np.ndarray | None = None  # float32: how much each entry counts, where they do not all count 1

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @property
    def counts(self) -> np.ndarray:
        return self.indptr[1:] - self.indptr[:-1]

    @property
    def rows(self) -> np.ndarray:
        """The row of each entry."""
        return np.arange(len(self), dtype=np.int32).repeat(self.counts)

    def span(self, row: int) -> slice:
        return slice(self.indptr[row], self.indptr[row + 1])

    def with_values(self, values: np.ndarray) -> "Csr":
        return Csr(self.indptr, self.indices, values, self.width, self.weights)

    def where(self, keep: np.ndarray) -> "Csr":
        """The same shape with only the entries that the mask keeps."""
        kept = np.count_nonzero(keep)
        if kept == len(keep):
            return self
        indptr = np.zeros(len(self.indptr), np.int64)
        indices, values = np.empty(kept + 1, self.indices.dtype), np.empty(kept + 1, self.values.dtype)
        copy_kept(self.arrays, keep, (indptr, indices, values))
        return Csr(indptr, indices[:kept], values[:kept], self.width, self._weights_of(keep))

    def take_rows(self, rows: np.ndarray) -> "Csr":
        """The given rows, in that order; -1 gives an empty one."""
        counts = np.where(rows < 0, 0, self.indptr[rows + 1] - self.indptr[rows])
        indptr = starts_of(counts)
        entries = np.repeat(self.indptr[rows] - indptr[:-1], counts) + np.arange(indptr[-1])
        return Csr(indptr, self.indices[entries], self.values[entries], self.width, self._weights_of(entries))

    def row(self, row: int) -> "Csr":
        """One row, which shares this matrix's memory."""
        span = self.span(row)
        indptr = np.array([0, span.stop - span.start])
        return Csr(indptr, self.indices[span], self.values[span], self.width, self._weights_of(span))

    def renumbered(self, columns: np.ndarray, width: int) -> "Csr":
        """Column c becomes `columns[c]`, or is dropped where that is -1."""
        moved = Csr(self.indptr, take(columns, self.indices), self.values, width, self.weights)
        drops = min(columns, moved.indices, key=len).min(initial=0) < 0
        return moved.where(moved.indices >= 0) if drops else moved

    def find(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The first entry in each of these cells, or -1 where there is none. Each row must be sorted."""
        present = np.append(self.rows.astype(np.int64) * self.width + self.indices, np.iinfo(np.int64).max)
        wanted = rows.astype(np.int64) * self.width + columns
        entries = np.searchsorted(present, wanted)
        return np.where((rows >= 0) & (columns >= 0) & (present[entries] == wanted), entries, -1)

    def weighted(self, values: np.ndarray) -> np.ndarray:
        """A value for each entry, times the entry's weight."""
        return values if self.weights is None else values * self.weights

    def row_sums(self) -> np.ndarray:
        totals = np.zeros(len(self.values) + 1)
        self.values.cumsum(dtype=np.float64, out=totals[1:])
        return totals[self.indptr[1:]] - totals[self.indptr[:-1]]

    def column_sums(self) -> np.ndarray:
        sums = np.zeros(self.width)
        add_by_key(self.indices, self.values, sums)
        return sums

    @property
    def arrays(self) -> CsrArrays:
        return self.indptr, self.indices, self.values

    @classmethod
    def of_scipy(cls, matrix: Any) -> "Csr":
        parts = (
            matrix.indptr.astype(np.int64),
            matrix.indices.astype(np.int32),
            matrix.data.astype(np.float32),
        )
        return cls(*parts, matrix.shape[1])

    @classmethod
    def identity(cls, size: int) -> "Csr":
        return cls(np.arange(size + 1), np.arange(size, dtype=np.int32), np.ones(size, np.float32), size)

    @classmethod
    def of_dense(cls, matrix: np.ndarray) -> "Csr":
        rows, width = matrix.shape
        return cls(
            np.arange(rows + 1) * width,
            np.tile(np.arange(width, dtype=np.int32), rows),
            matrix.flatten(),
            width,
        )

    def to_scipy(self) -> Any:
        from scipy import sparse  # slow to import, and seldom needed

        return sparse.csr_array((self.values, self.indices, self.indptr), shape=(len(self), self.width))

    def transposed(self) -> "Csr":
        order, indptr = group_by(self.indices, self.width)
        return Csr(
            indptr, take(self.rows, order), take(self.values, order), len(self), self._weights_of(order)
        )

    def _weights_of(self, entries: np.ndarray | slice) -> np.ndarray | None:
        return None if self.weights is None else self.weights[entries]
