"""The scorer of the neighbourhood models."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import keyed
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.summary import Strength
from recsys_spark.kernels.neighborhoods import sum_over_keys
from recsys_spark.kernels.sparse import Csr
from recsys_spark.scoring.factors import FactorScorer
from recsys_spark.scoring.scorer import Product, Scorer, Terms, Users, sketch


@dataclass(frozen=True, kw_only=True)
class NeighborScorer(Scorer):
    """One side's rows have neighbours, and the other side's have ratings. Both have the baseline's `bias`.

    - `neighbors`, `weights`, `neighbor_bias`: a row's list for predicting ratings, the nearest first.
    - `sources`, `source_weights`: the rows whose interactions add to its list scores.
    - `raters`, `ratings`: an item's ratings, where it is the users who have neighbours.
    - `offset`: what interpolation adds to a user's scores of known items.
    """

    kind: ClassVar[str] = "neighbors"
    of_items: bool
    most: int  # rated neighbours that a prediction uses
    mean: float
    over_baseline: bool
    strength: tuple[bool, float, float]
    has_sources: bool
    damping: float = 0.0  # the weight of an imagined neighbour that agrees with the baseline
    interpolates: bool = False  # the weights are coefficients, and are not divided by their sum

    @property
    def is_sparse(self) -> bool:
        return not self.interpolates

    @property
    def predicts_from_history(self) -> bool:
        return self.of_items

    def terms(self, users: Users, items: pa.Table) -> Terms:
        if not self.interpolates:
            return Terms.of_product(self._product(*self._by_strength(users, items)))
        base = self._baseline.terms(users, items)
        product = self._product(*self._by_residual(users, items))
        return Terms(base.left, base.right, base.item_bias, base.user_bias + _offsets(users), (product,))

    def predict(self, users: Users, items: pa.Table, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Where no neighbour is rated, the baseline. With no ratings to predict, the list score."""
        if not self.predicts_ratings:
            return self._weigh(*self._by_strength(users, items), rows, columns, most=-1)[0]
        base = self._baseline.predict(users, items, rows, columns)
        total, weight = self._weigh(*self._by_residual(users, items), rows, columns, self.most)
        if self.interpolates:
            return base + total + np.append(_offsets(users), 0)[rows] * (columns >= 0)
        mean = np.divide(total, weight + self.damping, out=np.zeros_like(total), where=weight > 0)
        return base + mean if self.over_baseline else np.where(weight > 0, mean, base)

    def likeness(self, items: pa.Table) -> np.ndarray:
        return sketch(
            keyed.block_of(items, *(self._list_columns if self.of_items else ("raters", "ratings")))
        )

    @property
    def _baseline(self) -> FactorScorer:
        return FactorScorer(offset=self.mean)

    @property
    def _list_columns(self) -> tuple[str, str]:
        return ("sources", "source_weights") if self.has_sources else ("neighbors", "weights")

    def _sides(self, users: Users, items: pa.Table) -> tuple[pa.Table, pa.Table, Block]:
        """The table with the neighbours; and the table and the ratings of the other side."""
        if self.of_items:
            return items, users.table, users.history
        return users.table, items, keyed.block_of(items, "raters", "ratings")

    def _by_strength(self, users: Users, items: pa.Table) -> tuple[Csr, Csr, pa.Array]:
        """Neighbours, and strengths, over the same keys."""
        listing, _, rated = self._sides(users, items)
        near = keyed.block_of(listing, *self._list_columns)
        strengths = rated.cells.with_values(Strength(*self.strength)(rated.cells.values))
        return near.cells_over(rated.column_ids), strengths, rated.column_ids

    def _by_residual(self, users: Users, items: pa.Table) -> tuple[Csr, Csr, pa.Array]:
        listing, table, rated = self._sides(users, items)
        near, cells = (
            keyed.block_of(listing, "neighbors", "weights").cells_over(rated.column_ids),
            rated.cells,
        )
        if self.over_baseline:
            biases = keyed.block_of(listing, "neighbors", "neighbor_bias").cells_over(rated.column_ids)
            of_keys = np.zeros(cells.width)
            of_keys[biases.indices] = biases.values
            base = (
                np.repeat(keyed.numbers_of(table, "bias") + self.mean, cells.counts) + of_keys[cells.indices]
            )
            cells = cells.with_values((cells.values - base).astype(np.float32))
        return near, cells, rated.column_ids

    def _product(self, near: Csr, rated: Csr, keys: pa.Array) -> Product:
        return (
            Product(rated, near.transposed(), keys)
            if self.of_items
            else Product(near, rated.transposed(), keys)
        )

    def _weigh(
        self, near: Csr, rated: Csr, _: pa.Array, rows: np.ndarray, columns: np.ndarray, most: int
    ) -> np.ndarray:
        lists, raters = (columns, rows) if self.of_items else (rows, columns)
        return sum_over_keys(near, rated, lists, raters, most)


def _offsets(users: Users) -> np.ndarray:
    return keyed.numbers_of(users.table, "offset")
