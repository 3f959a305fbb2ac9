"""The scorers of factor models."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.keyed import matrix_of, numbers_of, vectors
from recsys_spark.scoring.scorer import AdditiveScorer, ColumnNames
from recsys_spark.scoring.terms import Side
from recsys_spark.scoring.users import Users


@dataclass(frozen=True, kw_only=True)
class FactorScorer(AdditiveScorer):
    """The score is offset + b_u + b_i + p_u · q_i. An unknown user or item gets the terms that are known."""

    rank: int = 0  # the length of the column `factors`, on both sides
    offset: float = 0.0
    user_bias: str | None = None  # the column of each bias that there is
    item_bias: str | None = None

    @property
    def columns(self) -> ColumnNames:
        factors = "factors" if self.rank else None
        return ColumnNames(
            *(tuple(filter(None, (factors, bias))) for bias in (self.user_bias, self.item_bias))
        )

    def factors(self, table: pa.Table) -> np.ndarray:
        return matrix_of(table["factors"], self.rank) if self.rank else np.empty((len(table), 0), np.float32)

    def of_users(self, users: Users) -> Side:
        bias = bias_in(users.table, self.user_bias) + self.offset
        return Side(self.factors(users.table), bias, unknown_bias=self.offset)

    def of_items(self, items: pa.Table) -> Side:
        return Side(self.factors(items), bias_in(items, self.item_bias))

    def embeddings(self, items: pa.Table) -> np.ndarray:
        return self.factors(items)

    @property
    def has_vectors(self) -> bool:
        return self.rank > 0

    def vectors(self, table: pa.Table) -> dict[str, pa.Array]:
        return {"vector": vectors(self.factors(table))}


def biased_factors(rank: int, mean: float) -> FactorScorer:
    """The scorer that predicts a rating as mean + b_u + b_i + p_u · q_i."""
    return FactorScorer(rank=rank, offset=mean, user_bias="bias", item_bias="bias", predicts_ratings=True)


def bias_in(table: pa.Table, column: str | None) -> np.ndarray:
    return numbers_of(table, column) if column else np.zeros(len(table))


@dataclass(frozen=True, kw_only=True)
class SingularScorer(FactorScorer):
    """U Σ Vᵀ, with what was done to the matrix undone. `factors` holds U or V, and `scale` a row's weight."""

    values: tuple[float, ...]
    # Where gaps were filled by a mean, an unknown id gets the mean of the id that is known, or else this one.
    mean: float | None = None
    user_bias: str | None = "bias"
    item_bias: str | None = "bias"

    @property
    def columns(self) -> ColumnNames:
        return super().columns | ColumnNames(("scale", "mean"), ("scale", "mean"))

    def of_users(self, users: Users) -> Side:
        return _scaled(super().of_users(users), np.outer(numbers_of(users.table, "scale", 1), self.values))

    def of_items(self, items: pa.Table) -> Side:
        return _scaled(super().of_items(items), numbers_of(items, "scale", 1)[:, None])

    def predict(self, users: Users, items: pa.Table, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        values = super().predict(users, items, rows, columns)
        if self.mean is None:
            return values
        of_users, of_items = (
            np.append(numbers_of(t, "mean", self.mean), self.mean) for t in (users.table, items)
        )
        return np.where(rows < 0, of_items[columns], np.where(columns < 0, of_users[rows], values))

    def vectors(self, table: pa.Table) -> dict[str, pa.Array]:
        return {"vector": vectors(self.factors(table) * self.values)}


def _scaled(side: Side, scales: np.ndarray) -> Side:
    return replace(side, factors=(side.factors * scales).astype(np.float32))
