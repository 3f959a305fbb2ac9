"""The degree-normalised log N, whose NᵀN is a graph of the items with eigenvalues from 0 to 1."""

from dataclasses import dataclass

import numpy as np

from recsys_spark.blocks import keyed
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.downsampling import downsampled
from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.blocks.routing import NO_SUM, Payload
from recsys_spark.engine.plan import Sharded
from recsys_spark.fitting.neighbor_lists import nearest_rows, reversed_lists
from recsys_spark.kernels.sparse import Csr
from recsys_spark.linalg.operator import ColumnBlock, Operator, RowBlock
from recsys_spark.neighbors.settings import SearchSettings
from recsys_spark.neighbors.vectors import SparseVectors

_MOST_PER_USER, _MOST_PER_ITEM = 5_000, 1_000_000  # in the search for the largest entries
_LEAST_DEGREE = 1e-3  # stands for that of a row with nothing but dislikes


@dataclass(frozen=True)
class ItemGraph:
    """A cell of N is its strength, if that is above 0, over the root of its user's degree × its item's."""

    ratings: RatingMatrix
    normalised: Sharded[Block]
    degrees: Sharded[np.ndarray]  # of each block's own items: the sum of their strengths

    @classmethod
    def of(cls, ratings: RatingMatrix) -> "ItemGraph":
        routes, strength = ratings.routes, ratings.summary.strength

        def strengths(block: Block) -> Csr:
            return block.cells.with_values(strength(block.cells.values).clip(0))

        def normalise(block: Block, of_columns: Payload) -> Block:
            cells = strengths(block)
            of_rows = np.repeat(cells.row_sums().clip(_LEAST_DEGREE), cells.counts)
            roots = np.sqrt(of_rows * of_columns[0][cells.indices])
            return block.without_times().with_values(cells.values / roots)

        sums = routes.total(ratings.by_user.map(lambda block: (strengths(block).column_sums(), NO_SUM)))
        degrees = sums.map(lambda own: own[0].clip(_LEAST_DEGREE)).checkpoint()
        fetched = routes.fetch(degrees.map(lambda own: (own, NO_SUM)))
        return cls(ratings, ratings.by_user.map(normalise, fetched).checkpoint(), degrees)

    @property
    def operator(self) -> Operator:
        """N, for an SVD."""
        ratings, summary = self.ratings, self.ratings.summary
        rows = self.normalised.map(lambda block: RowBlock(block.cells, np.empty((len(block.cells), 0))))
        columns = ratings.items.map(lambda own: ColumnBlock(keyed.ids_of(own), np.empty((len(own), 0))))
        return Operator(rows, columns, ratings.routes, (summary.users, summary.items), is_sparse=True)

    def pruned(self, top: int, power: float) -> Sharded[Block]:
        """Each item's column of D^-power NᵀN D^power, once each row is cut to its `top` off the diagonal."""

        def sample(kept: Block, block: Block) -> Block:
            return block if kept.size == block.size else block.masked(kept.find(block) >= 0)

        def scaled(by: float) -> Sharded[SparseVectors]:
            def scale(block: Block, degrees: np.ndarray) -> SparseVectors:
                factors = np.repeat((degrees**by).astype(np.float32), block.cells.counts)
                return SparseVectors.of(block.with_values(block.cells.values * factors))

            return by_item.map(scale, self.degrees)

        compared = downsampled(self.ratings, _MOST_PER_USER, _MOST_PER_ITEM).map(sample, self.normalised)
        by_item = self.ratings.by_item(compared).checkpoint()
        search = SearchSettings(metric="dot", top=top, method="exact")
        return reversed_lists(nearest_rows(scaled(power), search, scaled(-power)))
