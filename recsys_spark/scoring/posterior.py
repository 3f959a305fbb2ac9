"""The scorer of a Bayesian factor model."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.keyed import numbers_of
from recsys_spark.kernels.products import dot_pairs
from recsys_spark.kernels.vectors import pad
from recsys_spark.scoring.drift import RESIDUALS, Drift
from recsys_spark.scoring.factors import FactorScorer
from recsys_spark.scoring.scorer import ColumnNames
from recsys_spark.scoring.users import Users

Row = tuple[float, ...]  # factors, and then a bias


@dataclass(frozen=True)
class Prior:
    """What is known of a user or an item before its ratings' values are."""

    typical: Row  # which stands for an unknown id
    by_count: tuple[Row, ...]  # the coefficients of 1 and of the logarithm of its number of ratings
    covariance: tuple[Row, ...]
    damping: float  # of a fold-in's prior mean towards the typical row, as a pseudo-count of ratings


@dataclass(frozen=True, kw_only=True)
class PosteriorScorer(FactorScorer):
    """The score is offset + b_u + b_i + p_u · q_i, and a rating also has any `drift` at the pair's time."""

    noise: float
    user_prior: Prior
    item_prior: Prior
    drift: Drift | None = None
    user_bias: str | None = "bias"
    item_bias: str | None = "bias"
    predicts_ratings: bool = True

    @property
    def columns(self) -> ColumnNames:
        own = ("weight", "implicit_factors")
        return super().columns | ColumnNames(own + RESIDUALS * self.reads_times, own)

    def rows(self, table: pa.Table) -> np.ndarray:
        return np.column_stack([self.factors(table), numbers_of(table, "bias")]).astype(np.float32)

    def predict(self, users: Users, items: pa.Table, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        left = np.vstack([self.rows(users.table), self.user_prior.typical])
        right = np.vstack([self.rows(items), self.item_prior.typical])
        products = dot_pairs(pad(left[:, :-1]), pad(right[:, :-1]), rows % len(left), columns % len(right))
        return self.offset + left[rows, -1] + right[columns, -1] + products

    @property
    def reads_times(self) -> bool:
        return self.drift is not None

    def time_effects(self, users: Users, rows: np.ndarray, times: np.ndarray) -> np.ndarray:
        return self.drift(users.table, rows, times) if self.drift else np.zeros(len(rows))
