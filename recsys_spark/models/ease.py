"""EASE, the linear item-item model with a closed form."""

from collections.abc import Iterable, Iterator
from typing import ClassVar

import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveFloat, PositiveInt

from recsys_spark.blocks import ids, keyed
from recsys_spark.blocks.block import Block, Entries
from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.fitting.item_groups import Gramian, Group, gramians, overlapping_groups
from recsys_spark.fitting.method import Fit, Learned, Range, Training
from recsys_spark.fitting.recommender import Recommender
from recsys_spark.kernels.sparse import Csr
from recsys_spark.models.knn import ItemKNN
from recsys_spark.scoring.fitted import Tables
from recsys_spark.scoring.history import HistoryWeights
from recsys_spark.scoring.products import SOURCES, ItemProduct

_BYTES_PER_WEIGHT = 64  # at the peak, between the inverse and the lists that hold it
_MOST_DENSE = 5_000  # items; a user's scores cost their history × this
_GROUP = 1_000  # larger groups made no better lists
_RELATED = ItemKNN(
    use="lists", method="exact", list_neighbors=30, list_shrinkage=10, asymmetry=0.5, activity=0
)


class EASE(Recommender):
    """A linear autoencoder: the item-item matrix B that best rebuilds X as X B, with a zero diagonal (Steck, 2019).

    With P = (XᵀX + λI)⁻¹, it is B_ij = -P_ij / P_jj, where X holds the interactions' strengths. A user's scores
    are their row of X times B. In a catalogue that is too large for one inverse, B is sparse: an item's column
    comes from the inverse for a group of related items, and keeps only its largest weights.
    """

    name: ClassVar[str] = "ease"
    search_space: ClassVar = {"penalty": Range(1.0, 5000.0, log=True)}

    penalty: PositiveFloat | None = Field(
        default=None,
        description="L2 regularization, the paper's λ. By default, it follows the log's density.",
    )
    group: int | None = Field(
        default=None,
        ge=2,
        le=30_000,
        description="The items in one inverse. By default, all of up to 5,000 that fit a task, and otherwise 1,000.",
    )
    neighbors: PositiveInt | None = Field(
        default=None,
        description="The weights that each item keeps. By default, all from one inverse, and otherwise 100 to 300.",
    )
    most_items: PositiveInt = Field(
        default=500_000,
        description="The most popular items that B covers. Any other scores 0. The driver holds 30 neighbours of each.",
    )

    @property
    def width(self) -> int:
        return _RELATED.width

    def _fit(self, training: Training) -> Fit:
        ratings, summary = training.ratings, training.ratings.summary
        covered = ratings.most_popular(self.most_items)
        fitting = max(int((ratings.backend.task_bytes / _BYTES_PER_WEIGHT) ** 0.5), 2)
        size = self.group or min(
            fitting, _MOST_DENSE if len(covered) <= min(fitting, _MOST_DENSE) else _GROUP
        )
        if len(covered) <= size:
            groups, neighbors = [Group(np.arange(len(covered)), len(covered))], self.neighbors or size
        else:
            groups = overlapping_groups(_similarities(ratings, covered), size)
            # Long histories need more of the small weights.
            neighbors = self.neighbors or int(np.clip(3 * summary.ratings / summary.users, 100, 300))
        penalty = self.penalty or summary.user_degree + summary.item_degree**0.5

        blocks, nothing = ratings.blocks, Entries.none(covered[:0], covered[:0])

        def solve(gramian: Gramian) -> Iterator[tuple[int, Entries]]:
            return _columns(gramian, penalty, neighbors).entries().by_owner(blocks)

        def own_columns(pieces: Iterable[Entries]) -> Learned:
            block = Block.pack([nothing, *pieces])
            return Learned(items={"id": block.row_ids, **keyed.columns_of(block, *SOURCES)})

        products = gramians(ratings, covered, groups, lambda cells: summary.strength(cells.values))
        return Fit(
            ItemProduct(history=HistoryWeights(strength=summary.strength)),
            products.exchange(solve, to=blocks).map(own_columns),
            chosen={"penalty": penalty, "group": size, "neighbors": neighbors},
        )


def _columns(gramian: Gramian, penalty: float, neighbors: int) -> Block:
    """The columns of B for a group's core, as rows."""
    size, products = len(gramian.ids), gramian.products
    products[np.diag_indices(size)] += penalty
    inverse = np.linalg.solve(products, np.eye(size, gramian.core)).T
    weights = (-inverse / inverse.diagonal()[:, None]).astype(np.float32)
    np.fill_diagonal(weights, 0)
    magnitudes = np.abs(weights)
    least = np.partition(magnitudes, -neighbors)[:, [-neighbors]] if neighbors < size else 0
    kept = (magnitudes >= least) & (magnitudes > 0)
    return Block(gramian.ids[: gramian.core], gramian.ids, Csr.of_dense(weights).where(kept.ravel()))


def _similarities(ratings: RatingMatrix, covered: pa.Array) -> Csr:
    """Each covered item's nearest among them, on the driver."""

    def among_covered(own: Tables) -> Entries:
        listing = keyed.block_of(own.items.filter(ids.are_in(keyed.ids_of(own.items), covered)), *SOURCES)
        return listing.masked(ids.are_in(listing.column_ids, covered)[listing.cells.indices]).entries()

    pieces = _RELATED.train(Training(ratings)).tables.map(among_covered).collect()
    nearest = Block.pack([piece.transposed() for piece in pieces])
    return nearest.cells_over(covered).take_rows(ids.positions(covered, nearest.row_ids))
