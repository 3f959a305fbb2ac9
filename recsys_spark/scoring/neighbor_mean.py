"""Ratings that are predicted from those of neighbours: by their weighted mean, or by interpolation."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import keyed
from recsys_spark.blocks.block import Block
from recsys_spark.kernels.neighborhoods import sum_over_keys
from recsys_spark.kernels.sparse import Csr
from recsys_spark.scoring.factors import biased_factors
from recsys_spark.scoring.products import RATERS
from recsys_spark.scoring.scorer import AdditiveScorer, ColumnNames, random_projection
from recsys_spark.scoring.terms import Side, Weights
from recsys_spark.scoring.users import Users

NEIGHBORS = "neighbors", "weights"  # a row's neighbours for predicting ratings, the nearest first
_NEIGHBOR_COLUMNS = ("bias", *NEIGHBORS, "neighbor_bias")


@dataclass(frozen=True, kw_only=True)
class NeighborMean:
    """A rating is the similarity-weighted mean over the `most` nearest neighbours that have one.

    Where there is none, it is the baseline: `mean` and the two sides' `bias`.
    """

    of: Literal["items", "users"]  # the side that has neighbours
    most: int
    mean: float
    over_baseline: bool  # the mean is of residuals from the baseline, not of ratings
    damping: float  # the weight of one more neighbour, which agrees with the baseline

    @property
    def columns(self) -> ColumnNames:
        if self.of == "items":
            return ColumnNames(("bias",), _NEIGHBOR_COLUMNS)
        return ColumnNames(_NEIGHBOR_COLUMNS, ("bias", *RATERS))

    def predict(self, users: Users, items: pa.Table, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        base = biased_factors(0, self.mean).predict(users, items, rows, columns)
        if self.of == "items":
            listing, others, rated, pairs = items, users.table, users.history, (columns, rows)
        else:
            listing = users.table
            others = items
            rated = keyed.block_of(items, *RATERS)
            pairs = (rows, columns)
        values = _residuals(rated, others, listing, self.mean) if self.over_baseline else rated.cells
        near = keyed.block_of(listing, *NEIGHBORS).cells_over(rated.column_ids)
        total, weight = sum_over_keys(near, values, *pairs, self.most)
        mean = np.divide(total, weight + self.damping, out=np.zeros_like(total), where=weight > 0)
        return base + mean if self.over_baseline else np.where(weight > 0, mean, base)


@dataclass(frozen=True, kw_only=True)
class KnnScorer(AdditiveScorer):
    """Lists come from a sparse product, and ratings from a mean over neighbours."""

    lists: AdditiveScorer
    ratings: NeighborMean
    predicts_ratings: bool = True

    @property
    def columns(self) -> ColumnNames:
        return self.lists.columns | self.ratings.columns

    @property
    def is_sparse(self) -> bool:
        return True

    @property
    def predicts_from_history(self) -> bool:
        return self.ratings.of == "items"

    def of_users(self, users: Users) -> Side:
        return self.lists.of_users(users)

    def of_items(self, items: pa.Table) -> Side:
        return self.lists.of_items(items)

    def predict(self, users: Users, items: pa.Table, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.ratings.predict(users, items, rows, columns)

    def embeddings(self, items: pa.Table) -> np.ndarray:
        return self.lists.embeddings(items)


@dataclass(frozen=True, kw_only=True)
class InterpolationScorer(AdditiveScorer):
    """A rating is the baseline, the user's `offset`, and their residuals times a sparse item-item matrix."""

    mean: float
    predicts_ratings: bool = True

    @property
    def columns(self) -> ColumnNames:
        return ColumnNames(("bias", "offset"), _NEIGHBOR_COLUMNS)

    @property
    def predicts_from_history(self) -> bool:
        return True

    def of_users(self, users: Users) -> Side:
        """A residual is r_uj - mean - b_u, less b_j. The items know b_j, so that is a product of its own."""
        base, history = biased_factors(0, self.mean).of_users(users), users.history
        centred = history.cells.values - np.repeat(base.bias, history.cells.counts)
        weights = (Weights.of(history.with_values(each)) for each in (centred, np.ones(history.size)))
        return replace(base, bias=base.bias + keyed.numbers_of(users.table, "offset"), weights=tuple(weights))

    def of_items(self, items: pa.Table) -> Side:
        matrix, biases = (keyed.block_of(items, "neighbors", name) for name in ("weights", "neighbor_bias"))
        against = matrix.with_values(-matrix.cells.values * biases.cells.values)
        return replace(
            biased_factors(0, self.mean).of_items(items), weights=(Weights.of(matrix), Weights.of(against))
        )

    def predict(self, users: Users, items: pa.Table, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The offset mends what the weights leave, so it does not apply to an unknown item."""
        offsets = np.append(keyed.numbers_of(users.table, "offset"), 0)[rows]
        return super().predict(users, items, rows, columns) - offsets * (columns < 0)

    def embeddings(self, items: pa.Table) -> np.ndarray:
        return random_projection(keyed.block_of(items, *NEIGHBORS))


def _residuals(rated: Block, own: pa.Table, listing: pa.Table, mean: float) -> Csr:
    """The ratings less the baseline. The columns' biases are those that came with the lists of neighbours."""
    cells, of_columns = rated.cells, np.zeros(rated.cells.width)
    biases = keyed.block_of(listing, "neighbors", "neighbor_bias").cells_over(rated.column_ids)
    of_columns[biases.indices] = biases.values
    base = np.repeat(keyed.numbers_of(own, "bias") + mean, cells.counts) + of_columns[cells.indices]
    return cells.with_values((cells.values - base).astype(np.float32))
