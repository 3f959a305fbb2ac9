"""The terms of one ridge regression per row, as entries or as summed normal equations."""

from dataclasses import dataclass

import numpy as np

from recsys_spark.kernels.ridge import refine_rows, refine_rows_nonnegative, squared_targets
from recsys_spark.kernels.sparse import Csr
from recsys_spark.kernels.vectors import lines_of, pad, padded

UNWEIGHTED = np.empty(0, np.float32)
_CHUNK = 1 << 16  # entries of a heavy row whose features are gathered at once


@dataclass(frozen=True)
class Regression:
    """For each row, the terms Σ w yyᵀ and Σ (t + s) y of its normal equations. See `kernels.ridge`."""

    cells: Csr  # its values are the targets t
    weights: np.ndarray
    shifts: np.ndarray
    features: np.ndarray
    diagonals: np.ndarray | None = None  # two rows a and b, if the penalty λ stands for diag(a + λb)

    def refine(self, solutions: np.ndarray, penalties: np.ndarray, steps: int, nonnegative: int = 0) -> float:
        """Improve the padded rows in place. If `nonnegative`, that many unknowns are, and one more is free."""
        cells = self.cells
        terms = cells.indptr, cells.indices, self.weights, cells.values, self.shifts, self.features
        arguments = *terms, penalties.astype(np.float32), solutions, steps, lines_of(solutions)
        width = solutions.shape[1]
        if nonnegative:
            return refine_rows_nonnegative(*arguments, nonnegative + 1, padded(width + 1, width))
        plain = np.array([np.zeros(width), np.ones(width)])
        return refine_rows(*arguments, pad(plain if self.diagonals is None else self.diagonals))

    def contributions(self, row: int, free: np.ndarray, penalty: float, gramian: np.ndarray) -> np.ndarray:
        """A column for each of a row's entries. They add up to its solution, with only `free` unknowns not 0."""
        span, chosen = self.cells.span(row), np.flatnonzero(free)
        columns = self.cells.indices[span]
        features = self.features[columns][:, chosen].astype(np.float64)
        normal = (features.T * self.weights[span] if len(self.weights) else features.T) @ features
        normal += gramian[np.ix_(chosen, chosen)] if gramian.size else 0
        normal.flat[:: len(chosen) + 1] += max(penalty, 1e-9)
        contributions = np.zeros((len(free), len(columns)))
        contributions[chosen] = np.linalg.solve(
            normal, features.T * (self.cells.values[span] + self.shifts[columns])
        )
        return contributions

    def constant(self, part: slice = slice(None)) -> float:
        """The squared error of these entries when every solution is 0."""
        return squared_targets(
            self.cells.indices[part], self.weights[part], self.cells.values[part], self.shifts
        )

    def sums(self) -> np.ndarray:
        """Each row's [Σ w yyᵀ | Σ (t + s) y], with its constant in a further corner. They add up over blocks."""
        width = self.features.shape[1]
        sums = np.zeros((len(self.cells), width + 1, width + 1))
        for row, total in enumerate(sums):
            span = self.cells.span(row)
            total[-1, -1] = self.constant(span)
            for start in range(span.start, span.stop, _CHUNK):
                part = slice(start, min(start + _CHUNK, span.stop))
                columns = self.cells.indices[part]
                features = self.features[columns].astype(np.float64)
                weighted = features * self.weights[part, None] if len(self.weights) else features
                total[:-1, :-1] += weighted.T @ features
                total[:-1, -1] += (self.cells.values[part] + self.shifts[columns]) @ features
        return sums

    @classmethod
    def from_sums(cls, sums: np.ndarray) -> "Regression":
        """A regression with those sums and only one entry per feature, along their eigenvectors."""
        rows, width = len(sums), sums.shape[1] - 1
        weights, directions = np.linalg.eigh(sums[:, :-1, :-1])
        targets = np.einsum("rij,ri->rj", directions, sums[:, :-1, -1]).astype(np.float32).ravel()
        entries = np.arange(rows * width, dtype=np.int32)
        cells = Csr(np.arange(rows + 1) * width, entries, targets, len(entries))
        features = pad(directions.transpose(0, 2, 1).reshape(-1, width))
        return cls(
            cells, weights.clip(0).astype(np.float32).ravel(), np.zeros(len(entries), np.float32), features
        )
