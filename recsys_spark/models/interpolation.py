"""Item-item weights learned by least squares."""

from collections.abc import Iterable
from functools import partial
from typing import ClassVar

import numpy as np
import pyarrow as pa
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from recsys_spark.blocks import keyed
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.keyed import Columns
from recsys_spark.blocks.tiles import broadcast_tiles
from recsys_spark.engine.plan import Sharded
from recsys_spark.fitting.folding import Folding
from recsys_spark.fitting.item_regressions import ItemRegressions, as_rows
from recsys_spark.fitting.method import Fit, Learned, Range, Training
from recsys_spark.fitting.recommender import Recommender
from recsys_spark.models.baseline import RESIDUAL_BASELINE
from recsys_spark.models.knn import ItemKNN
from recsys_spark.scoring.fitted import Tables
from recsys_spark.scoring.neighbor_mean import NEIGHBORS, InterpolationScorer
from recsys_spark.scoring.predictions import Predictor
from recsys_spark.scoring.scorer import Scorer
from recsys_spark.scoring.users import Users

_OFFSET_DAMPING = 20  # shrinkage towards 0, as a pseudo-count of ratings


class Interpolation(Recommender):
    """Predicts b_ui + Σ w_ij (r_uj - b_uj) over the neighbours j of i that u rated (Bell and Koren, 2007).

    Each item's weights minimise the squared error on its own ratings. The penalty draws them towards those
    that `item-knn` would use for an average user, which is what an item with few ratings then gets.
    Last, each user gets an offset: the damped mean of the errors that remain in their ratings.
    An unknown user or item gets the baseline.
    """

    name: ClassVar[str] = "interpolation"
    search_space: ClassVar = {"neighbors": Range(16, 200, log=True), "penalty": Range(30.0, 5000.0, log=True)}

    neighbors: int = Field(
        default=64, ge=1, le=1000, description="The most similar items that an item has weights for."
    )
    shrinkage: NonNegativeFloat = Field(
        default=100, description="Significance weighting: the overlap at which a similarity is halved."
    )
    penalty: PositiveFloat = Field(
        default=500, description="L2 regularization of the weights, for standardised ratings."
    )
    iterations: PositiveInt = Field(default=6, description="The number of conjugate-gradient steps.")

    @property
    def width(self) -> int:
        return 4 * self.neighbors

    def _fit(self, training: Training) -> Fit:
        ratings, summary = training.ratings, training.ratings.summary
        size = {"neighbors": self.neighbors, "stored": self.neighbors}
        knn = ItemKNN(use="ratings", shrinkage=self.shrinkage, **size)
        nearest, length = knn.train(Training(ratings)).tables, -(-self.neighbors // 4) * 4
        regressions = ItemRegressions(ratings, nearest, length)
        scorer = InterpolationScorer(mean=summary.mean)

        def prior(own: Tables, overlaps: np.ndarray) -> np.ndarray:
            similar = as_rows(keyed.block_of(own.items, *NEIGHBORS).cells, length, 0.0)
            expected = (similar * overlaps).sum(axis=1) / own.items["count"].to_numpy()
            return similar / (expected[:, None] + 0.1)

        def weighted(own: Tables, weights: np.ndarray) -> pa.Table:
            lists = keyed.block_of(own.items, *NEIGHBORS).cells
            values = weights[np.arange(length) < lists.counts[:, None]].astype(np.float32)
            return pa.table(keyed.columns(own.items) | {"weights": keyed.lists(lists.indptr, values)})

        def learned(own: Tables, items: pa.Table, block: Block, tiles: Iterable[pa.Table]) -> Learned:
            users = _with_offsets(scorer, {"bias": own.users["bias"]}, block, tiles)
            return Learned(users, keyed.columns(items.drop_columns("count")))

        first = nearest.map(prior, regressions.overlaps())
        items = nearest.map(
            weighted, regressions.solve(first, self.penalty * summary.unit**2, self.iterations)
        )
        return Fit(scorer, nearest.map(learned, items, ratings.by_user, broadcast_tiles(items)))

    def _fold(self, folding: Folding) -> Sharded[Columns]:
        biases = RESIDUAL_BASELINE._fold(folding)
        if not folding.of_users:
            return biases
        return biases.map(
            partial(_with_offsets, folding.scorer), folding.rows, broadcast_tiles(folding.needed)
        )


def _with_offsets(scorer: Scorer, users: Columns, ratings: Block, tiles: Iterable[pa.Table]) -> Columns:
    """The users' columns, with the damped mean of the errors that the weights leave in their ratings."""
    table = pa.table({"id": ratings.row_ids, **users, "offset": np.zeros(len(ratings.cells))})
    predictor = Predictor(scorer, Users(table, ratings), ratings, None)
    for tile in tiles:
        predictor.consider(tile)
    predictions, known = predictor.finish()
    errors = ratings.with_values(ratings.cells.values - predictions).cells.where(known)
    return users | {"offset": errors.row_sums() / (errors.counts + _OFFSET_DAMPING)}
