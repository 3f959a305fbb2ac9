"""What the methods that solve one side from the other have in common."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar

import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveInt

from recsys_spark.blocks import ids, keyed
from recsys_spark.blocks.alternation import State, alternate
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.grid import Grid
from recsys_spark.blocks.keyed import Columns
from recsys_spark.blocks.summary import Summary
from recsys_spark.engine.plan import Sharded
from recsys_spark.errors import InputError
from recsys_spark.fitting.folding import Folding
from recsys_spark.fitting.method import Fit, Learned, Training
from recsys_spark.fitting.recommender import Recommender
from recsys_spark.kernels.hashing import random_rows
from recsys_spark.kernels.sparse import Csr
from recsys_spark.kernels.vectors import pad
from recsys_spark.linalg.least_squares import RowSolver
from recsys_spark.scoring.explanations import Explainer, Reasons, known_history
from recsys_spark.scoring.factors import FactorScorer
from recsys_spark.scoring.scorer import Scorer
from recsys_spark.scoring.users import Users


class Alternating(Recommender):
    """From random users, solve the items from the users and the users from the items, in turn."""

    _FOLDING_STEPS: ClassVar[int] = 50  # a row folded in has no warm start; it stops once it has converged

    iterations: PositiveInt = Field(
        default=10, description="Rounds of solving the items and then the users (MLlib's `maxIter`)."
    )

    @abstractmethod
    def _solver(self, summary: Summary) -> RowSolver: ...

    @abstractmethod
    def _start(self, of: pa.Array, summary: Summary) -> np.ndarray:
        """The first rows of these ids."""

    @abstractmethod
    def _columns(self, rows: np.ndarray, summary: Summary) -> Columns:
        """Solved rows as the scorer's columns."""

    @abstractmethod
    def _rows(self, table: pa.Table, summary: Summary) -> np.ndarray:
        """The reverse of `_columns`."""

    @abstractmethod
    def _scorer(self, summary: Summary) -> FactorScorer: ...

    def _first_items(self, of: pa.Array, summary: Summary) -> np.ndarray:
        return np.zeros_like(self._start(of, summary))

    def _cell_weights(self, summary: Summary) -> Callable[[Block], np.ndarray] | None:
        """How much each cell counts, if they do not all count 1. The solver gets them with the cells."""
        return None

    def _iterate(self, grid: Grid, first: Sharded[State], summary: Summary) -> Sharded[State]:
        return alternate(grid, first, self._solver(summary), self.iterations)

    def _fit(self, training: Training) -> Fit:
        summary = training.ratings.summary
        ratings = training.ratings.weighted(self._cell_weights(summary))

        def start(block: Block, items: pa.Table) -> State:
            return State(
                (self._start(block.row_ids, summary), self._first_items(keyed.ids_of(items), summary))
            )

        def resume(state: State, block: Block, items: pa.Table, *earlier: pa.Table) -> State:
            for rows, wanted, table in zip(
                state.rows, (block.row_ids, keyed.ids_of(items)), earlier, strict=True
            ):
                places = ids.positions(wanted, keyed.ids_of(table))
                rows[places >= 0] = self._rows(table, summary)[places[places >= 0]]
            return state

        def finish(state: State) -> Learned:
            users, items = (self._columns(rows, summary) for rows in state.rows)
            return Learned(users, items, np.reshape(state.losses, (-1, 2)).sum(axis=1) / summary.ratings)

        first = ratings.by_user.map(start, ratings.items)
        if training.earlier:
            if (rank := getattr(training.earlier.scorer, "rank", 0)) != self._scorer(summary).rank:
                raise InputError(f"A warm start needs the same rank, and the earlier model's is {rank}.")
            first = first.map(
                resume, ratings.by_user, ratings.items, *map(training.earlier_rows, ("users", "items"))
            )
        # In an update, most rows start at their solution. A new item of new users takes a second round.
        rounds = min(max(math.ceil(4 * training.growth * self.iterations), 2), self.iterations)
        method, grid = self.model_copy(update={"iterations": rounds}), ratings.grid(self.width)
        return Fit(self._scorer(summary), method._iterate(grid, first, summary).map(finish))

    def _fold(self, folding: Folding) -> Sharded[Columns]:
        summary = folding.summary
        solver = replace(self._solver(summary), steps=self._FOLDING_STEPS)
        gramian = folding.summed(lambda table: solver.gramian(self._rows(table, summary)))

        def solve(cells: Csr, table: pa.Table) -> Columns:
            columns = self._rows(table, summary)
            start = np.zeros((len(cells), columns.shape[1]), np.float32)
            rows, _ = solver.solve(solver.regression(cells, pad(columns)), start, cells.counts, gramian)
            return self._columns(rows, summary)

        return folding.weighted(self._cell_weights(summary)).with_known(solve)

    def _explainer(self, scorer: Scorer, summary: Summary, items: Sharded[pa.Table]) -> Explainer:
        """A user's row is a sum over their items, each through the inverse of their normal equations."""
        assert isinstance(scorer, FactorScorer)
        solver, rank, weigh = self._solver(summary), scorer.rank, self._cell_weights(summary)
        gramian = items.map(lambda table: solver.gramian(self._rows(table, summary))).total()
        unit = summary.unit**0.5 if scorer.predicts_ratings else 1  # from solved rows to factors

        def explain(users: Users, table: pa.Table) -> list[Reasons]:
            if weigh:
                users = replace(users, history=users.history.with_weights(weigh(users.history)))
            cells, solved = known_history(scorer, users, table), self._rows(users.table, summary)
            problem = solver.regression(cells, pad(self._rows(table, summary)))
            factors = scorer.factors(table)
            penalties = solver.penalties(cells.counts)

            def of(user: int, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
                terms = problem.contributions(user, solved[user] != 0, penalties[user], gramian)
                return cells.indices[cells.span(user)], factors[columns] @ terms[:rank] * unit

            return [Reasons(keyed.ids_of(table), True, of)] if rank else []

        return explain


def random_start(of: pa.Array, rank: int, seed: int, deviation: float) -> np.ndarray:
    return random_rows(ids.hashes(of), rank, seed) * np.float32(deviation)
