"""Scores that are a sum of a dense product, biases and sparse products, which a top-k search can prune."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import ids
from recsys_spark.blocks.block import Block
from recsys_spark.kernels.neighborhoods import sum_over_keys
from recsys_spark.kernels.products import dot_pairs, sparse_pairs, times_sparse
from recsys_spark.kernels.sparse import Csr
from recsys_spark.kernels.vectors import pad


@dataclass(frozen=True, eq=False)
class Weights:
    """A sparse row for each user or item, over keys such as rated items, neighbours or terms."""

    cells: Csr
    keys: pa.Array
    keys_are_terms: bool = False

    @classmethod
    def of(cls, block: Block, keys_are_terms: bool = False) -> "Weights":
        return cls(block.cells, block.column_ids, keys_are_terms)

    @cached_property
    def index(self) -> ids.Index:
        return ids.Index(self.keys)

    @cached_property
    def by_key(self) -> Csr:
        return self.cells.transposed()

    def scaled(self, scales: np.ndarray) -> "Weights":
        """Each row times its scale."""
        values = self.cells.values * np.repeat(scales, self.cells.counts)
        return Weights(self.cells.with_values(values).where(values != 0), self.keys, self.keys_are_terms)


@dataclass(frozen=True, eq=False)
class Side:
    """What some users, or some items, bring to their scores. It does not depend on the other side."""

    factors: np.ndarray
    bias: np.ndarray
    weights: tuple[Weights, ...] = ()
    unknown_bias: float = 0.0  # of an id that has no row

    @classmethod
    def of_weights(cls, weights: Weights) -> "Side":
        rows = len(weights.cells)
        return cls(np.empty((rows, 0), np.float32), np.zeros(rows), (weights,))

    @property
    def is_sparse(self) -> bool:
        """Whether it has only sparse weights."""
        return not self.factors.shape[1] and bool(self.weights)

    @cached_property
    def padded(self) -> np.ndarray:
        return pad(self.factors)

    def scaled(self, scales: np.ndarray | float) -> "Side":
        """The side whose products are these multiples of this one's, row by row. The biases stay."""
        scales = np.full(len(self.bias), scales, np.float32)
        return Side(
            self.factors * scales[:, None], self.bias, tuple(each.scaled(scales) for each in self.weights)
        )

    def bias_of(self, rows: np.ndarray) -> np.ndarray:
        """The biases of these rows, where -1 is an unknown id."""
        return np.concatenate([self.bias, [self.unknown_bias]])[rows]


@dataclass(frozen=True)
class Product:
    """Scores that are one sparse product."""

    users: Csr  # over the keys of `items`
    items: Weights

    def pairs(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """It takes a step for each weight of each pair's item."""
        return sum_over_keys(self.items.cells, self.users, columns, rows)[0]

    def pairs_by_user(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """For many pairs of each user, which lie together. Only a term can lead to too many items for that."""
        if self.items.keys_are_terms:
            return self.pairs(rows, columns)
        return sparse_pairs(self.users, self.items.by_key, rows, columns)


@dataclass(frozen=True)
class Terms:
    """List scores of some users for some items: the product of their factors, their biases, and sparse products.

    `rows` and `columns` are positions on the two sides, and -1 is an unknown user or item.
    """

    users: Side
    items: Side
    sparse: bool = False  # there are only the products, and an item is a candidate only if they are positive

    @cached_property
    def products(self) -> tuple[Product, ...]:
        return tuple(
            Product(own.cells.renumbered(theirs.index.positions(own.keys), len(theirs.keys)), theirs)
            for own, theirs in zip(self.users.weights, self.items.weights, strict=True)
        )

    def transposed(self) -> "Terms":
        """The same scores with the items in the users' place, for a search of each item's best users."""
        return Terms(self.items, self.users, self.sparse)

    def biases(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.users.bias_of(rows) + self.items.bias_of(columns)

    def factor_products(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The dense term of pairs whose ids are known."""
        if not self.users.factors.shape[1] or not len(rows):
            return np.zeros(len(rows), np.float32)
        return dot_pairs(self.users.padded, self.items.padded, rows, columns)

    def pairs(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The scores of these pairs. One with an unknown id gets the biases that are known."""
        scores, both = self.biases(rows, columns), (rows >= 0) & (columns >= 0)
        scores[both] += self.factor_products(rows[both], columns[both])
        for product in self.products:
            scores += product.pairs(rows, columns)
        return scores

    def dense(self) -> np.ndarray:
        """Every user's score for every item."""
        scores = self.users.factors @ self.items.factors.T + self.items.bias + self.users.bias[:, None]
        return sum((times_sparse(each.users, each.items.by_key) for each in self.products), scores)
