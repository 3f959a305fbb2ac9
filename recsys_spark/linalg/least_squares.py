"""The half-step of alternating least squares: one ridge regression for each row of a sparse matrix."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from recsys_spark.blocks.alternation import Incoming
from recsys_spark.blocks.grid import GridBlock
from recsys_spark.kernels.sparse import Csr
from recsys_spark.kernels.vectors import pad, padded
from recsys_spark.linalg.regression import UNWEIGHTED, Regression


@dataclass(frozen=True, kw_only=True)
class RowSolver(ABC):
    """An `Update` that improves each row by a few steps."""

    steps: int

    @abstractmethod
    def regression(self, cells: Csr, columns: np.ndarray) -> Regression:
        """The problem that `cells` pose, given the padded rows of their columns."""

    @abstractmethod
    def penalties(self, counts: np.ndarray) -> np.ndarray:
        """The L2 regularization of rows with these numbers of entries."""

    @abstractmethod
    def solve(
        self, problem: Regression, start: np.ndarray, counts: np.ndarray, gramian: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """Better rows than `start`, and their penalised loss less `problem.constant`."""

    def sent(self, rows: np.ndarray) -> np.ndarray:
        return rows

    def gramian(self, rows: np.ndarray) -> np.ndarray:
        return np.zeros(0)

    def normal_equations(self, cells: Csr, rows: np.ndarray) -> np.ndarray:
        return self.regression(cells, pad(rows)).sums() if len(cells) else np.zeros(0)

    def __call__(
        self, block: GridBlock, incoming: Incoming, previous: np.ndarray, last: bool
    ) -> tuple[np.ndarray, float]:
        """The loss of a round is that of the last side's rows, plus the penalty on the first side's."""
        problem = self.regression(block.cells, incoming.columns)
        start = previous.copy() if len(block.heavy_rows) else previous
        start[block.heavy_rows] = 0  # they are empty here
        rows, loss = self.solve(problem, start, block.counts, incoming.gramian)
        if len(heavy := block.heavy_rows):
            summed = Regression.from_sums(incoming.normal_equations)
            rows[heavy], more = self.solve(summed, previous[heavy], block.counts[heavy], incoming.gramian)
            loss += more + incoming.normal_equations[:, -1, -1].sum()
        if last:
            return rows, loss + problem.constant()
        return rows, float(self.penalties(block.counts) @ np.einsum("ij,ij->i", rows, rows))


@dataclass(frozen=True, kw_only=True)
class ExplicitSolver(RowSolver):
    """Fit (value - centre) / scale ≈ x·y + both biases, on the known cells. A row's last number is its bias.

    The L2 regularization of a row of n cells is `penalty` · n^`growth`.
    """

    rank: int
    centre: float
    scale: float
    penalty: float
    growth: float
    nonnegative: bool = False

    def regression(self, cells: Csr, columns: np.ndarray) -> Regression:
        shifts = -columns[:, self.rank] - np.float32(self.centre / self.scale)
        columns[:, self.rank] = 1
        return Regression(
            cells.with_values(cells.values / np.float32(self.scale)), UNWEIGHTED, shifts, columns
        )

    def penalties(self, counts: np.ndarray) -> np.ndarray:
        return self.penalty * np.maximum(counts, 1) ** self.growth

    def solve(
        self, problem: Regression, start: np.ndarray, counts: np.ndarray, gramian: np.ndarray
    ) -> tuple[np.ndarray, float]:
        rows = pad(start)
        loss = problem.refine(rows, self.penalties(counts), self.steps, self.rank if self.nonnegative else 0)
        return np.ascontiguousarray(rows[:, : self.rank + 1]), loss


@dataclass(frozen=True, kw_only=True)
class ImplicitSolver(RowSolver):
    """Fit p ≈ x·y on every cell, with confidence c. An unknown cell has p = 0 and c = 1.

    `confidence` turns the known cells into c - 1 and c·p. The unknown cells enter through YᵀY alone.
    The L2 regularization of a row of n cells is `penalty` · (n / `typical_count`)^`growth`.
    """

    confidence: Callable[[Csr], tuple[np.ndarray, np.ndarray]]
    penalty: float
    growth: float
    typical_count: float

    def gramian(self, rows: np.ndarray) -> np.ndarray:
        return (rows.T @ rows).astype(np.float64)

    def regression(self, cells: Csr, columns: np.ndarray) -> Regression:
        weights, targets = self.confidence(cells)
        return Regression(cells.with_values(targets), weights, np.zeros(len(columns), np.float32), columns)

    def penalties(self, counts: np.ndarray) -> np.ndarray:
        return self.penalty * (np.maximum(counts, 1) / self.typical_count) ** self.growth

    def solve(
        self, problem: Regression, start: np.ndarray, counts: np.ndarray, gramian: np.ndarray
    ) -> tuple[np.ndarray, float]:
        # In the basis where YᵀY + λI is the identity for a typical row, it is diagonal for every row, and so
        # costs next to nothing. The steps also converge faster.
        rank = len(gramian)
        values, basis = _eigenvectors(gramian.tobytes(), rank)
        lengths = np.sqrt(np.maximum(values + self.penalty, max(values[-1] * 1e-5, 1e-12)))
        whiten = (basis / lengths).astype(np.float32)
        features, rows = padded(len(problem.features), rank), padded(len(start), rank)
        np.matmul(problem.features[:, :rank], whiten, out=features[:, :rank])
        np.matmul(start, (basis * lengths).astype(np.float32), out=rows[:, :rank])
        diagonals = np.array([1 - self.penalty / lengths**2, 1 / lengths**2])
        whitened = replace(problem, features=features, diagonals=diagonals)
        loss = whitened.refine(rows, self.penalties(counts), self.steps)
        return rows[:, :rank] @ whiten.T, loss


@lru_cache(4)
def _eigenvectors(gramian: bytes, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """An open model solves every visitor against the same Gramian."""
    return np.linalg.eigh(np.frombuffer(gramian).reshape(rank, rank))


@dataclass(frozen=True)
class Descent:
    """An `Update` by gradient descent with momentum. A row holds its values, and then its last move.

    Each row moves along its own gradient, by `learning_rate` times the distance that would be best if nothing
    else moved.
    """

    solver: ExplicitSolver
    learning_rate: float
    momentum: float

    def sent(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, : self.solver.rank + 1]

    def gramian(self, rows: np.ndarray) -> np.ndarray:
        return self.solver.gramian(rows)

    def normal_equations(self, cells: Csr, rows: np.ndarray) -> np.ndarray:
        return self.solver.normal_equations(cells, rows)

    def __call__(
        self, block: GridBlock, incoming: Incoming, previous: np.ndarray, last: bool
    ) -> tuple[np.ndarray, float]:
        values, move = np.hsplit(previous, 2)
        # One step of conjugate gradients is a line search along the gradient.
        best, loss = replace(self.solver, steps=1)(block, incoming, values, last)
        move = self.momentum * move + self.learning_rate * (best - values)
        return np.hstack([values + move, move]), loss
