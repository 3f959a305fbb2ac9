"""The scorers of content profiles, which also know the items that nobody has rated."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import ids, keyed
from recsys_spark.kernels.sparse import Csr
from recsys_spark.scoring.factors import FactorScorer
from recsys_spark.scoring.scorer import AdditiveScorer, ColumnNames, random_projection
from recsys_spark.scoring.terms import Side, Weights
from recsys_spark.scoring.users import Users

PROFILE = "terms", "term_weights"


@dataclass(frozen=True, kw_only=True)
class ContentScorer(AdditiveScorer):
    """The cosine of two profiles, which are of length 1. An unknown user or item scores 0."""

    @property
    def columns(self) -> ColumnNames:
        return ColumnNames(PROFILE, PROFILE)

    @property
    def is_sparse(self) -> bool:
        return True

    @property
    def has_vectors(self) -> bool:
        return True

    def knows(self, items: pa.Table) -> np.ndarray:
        return items[PROFILE[0]].is_valid().to_numpy()

    def of_users(self, users: Users) -> Side:
        return self.of_items(users.table)

    def of_items(self, items: pa.Table) -> Side:
        return Side.of_weights(Weights.of(keyed.block_of(items, *PROFILE), keys_are_terms=True))

    def vectors(self, table: pa.Table) -> dict[str, pa.Array]:
        """A term's index is 31 bits of its hash, so that it is the same in every block."""
        block = keyed.block_of(table, *PROFILE)
        indices = (ids.hashes(block.column_ids) % np.uint64(2**31 - 1)).astype(np.int32)
        hashed = block.cells.renumbered(indices, 2**31 - 1).to_scipy().copy()
        hashed.sum_duplicates()
        cells = Csr.of_scipy(hashed)
        return {
            "indices": keyed.lists(cells.indptr, cells.indices),
            "values": keyed.lists(cells.indptr, cells.values),
        }

    def embeddings(self, items: pa.Table) -> np.ndarray:
        return random_projection(keyed.block_of(items, *PROFILE))


@dataclass(frozen=True, kw_only=True)
class LatentContentScorer(FactorScorer):
    """The cosine of two profiles in the space of the profiles' leading singular vectors."""

    @property
    def may_fall_short(self) -> bool:
        return True

    def knows(self, items: pa.Table) -> np.ndarray:
        return items["factors"].is_valid().to_numpy()


def are_described(items: pa.Table) -> np.ndarray:
    """Which items have a profile."""
    return ContentScorer().knows(items) if PROFILE[0] in items.column_names else np.zeros(len(items), bool)


def only_described(items: pa.Table) -> np.ndarray:
    """Which items have a profile, and no user."""
    return are_described(items) & (keyed.numbers_of(items, "count") == 0)
