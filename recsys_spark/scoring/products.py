"""The scorers whose list scores are one sparse product: through a user's items, or their neighbours."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import keyed
from recsys_spark.blocks.summary import Strength
from recsys_spark.kernels.sparse import Csr
from recsys_spark.scoring.factors import FactorScorer
from recsys_spark.scoring.history import HistoryWeights
from recsys_spark.scoring.scorer import AdditiveScorer, ColumnNames, random_projection
from recsys_spark.scoring.terms import Side, Weights
from recsys_spark.scoring.users import Users

# Pairs of columns that hold a sparse row, as a list of ids and a list of numbers.
SOURCES = "sources", "source_weights"  # the rows whose interactions add to this one's list scores
RATERS = "raters", "ratings"  # an item's ratings
OWN_SCORES = "own_scores"  # a list of numbers alone, whose ids are those of the user's history


@dataclass(frozen=True, kw_only=True)
class ItemProduct(AdditiveScorer):
    """The score of item j is Σ_i h_ui · W_ij: the user's weighted history times a sparse item-item matrix.

    Each item holds its column of W in the two columns that `matrix` names.
    """

    history: HistoryWeights
    matrix: tuple[str, str] = SOURCES
    item_bias: str | None = None  # a column that is added to every user's scores

    @property
    def columns(self) -> ColumnNames:
        return ColumnNames(items=self.matrix) | FactorScorer(item_bias=self.item_bias).columns

    @property
    def is_sparse(self) -> bool:
        return self.item_bias is None

    @property
    def predicts_from_history(self) -> bool:
        return True

    def of_users(self, users: Users) -> Side:
        return Side.of_weights(Weights(self.history.of(users.history), users.history.column_ids))

    def of_items(self, items: pa.Table) -> Side:
        matrix = Weights.of(keyed.block_of(items, *self.matrix))
        return replace(FactorScorer(item_bias=self.item_bias).of_items(items), weights=(matrix,))

    def embeddings(self, items: pa.Table) -> np.ndarray:
        return random_projection(keyed.block_of(items, *self.matrix))


@dataclass(frozen=True, kw_only=True)
class UserProduct(AdditiveScorer):
    """The score of item j is Σ_v S_uv · strength(r_vj), over the user's neighbours v.

    Each user holds their row of S in the two columns that `matrix` names, and each item holds its ratings.
    """

    strength: Strength
    matrix: tuple[str, str] = SOURCES

    @property
    def columns(self) -> ColumnNames:
        return ColumnNames(self.matrix, RATERS)

    @property
    def is_sparse(self) -> bool:
        return True

    def of_users(self, users: Users) -> Side:
        return Side.of_weights(Weights.of(keyed.block_of(users.table, *self.matrix)))

    def of_items(self, items: pa.Table) -> Side:
        raters = keyed.block_of(items, *RATERS)
        return Side.of_weights(Weights.of(raters.with_values(self.strength(raters.cells.values))))

    def embeddings(self, items: pa.Table) -> np.ndarray:
        return random_projection(keyed.block_of(items, *RATERS))


@dataclass(frozen=True, kw_only=True)
class OwnItems(AdditiveScorer):
    """Each user holds a score for each of their own items, in order of id, and no other item has one."""

    @property
    def columns(self) -> ColumnNames:
        return ColumnNames(users=(OWN_SCORES,))

    @property
    def is_sparse(self) -> bool:
        return True

    @property
    def predicts_from_history(self) -> bool:
        return True

    def of_users(self, users: Users) -> Side:
        scores = keyed.flattened(users.table.column(OWN_SCORES))
        assert len(scores) == users.history.size
        return users.by_items(scores.copy())

    def of_items(self, items: pa.Table) -> Side:
        return Side.of_weights(Weights(Csr.identity(len(items)), keyed.ids_of(items)))
