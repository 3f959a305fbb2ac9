"""What a fitted model is to the rest of the package: tables of users and items, and a way to score them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import ids
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.top_k import TopK
from recsys_spark.kernels.hashing import random_rows
from recsys_spark.kernels.products import times_dense
from recsys_spark.scoring.shortlist import Shortlist
from recsys_spark.scoring.terms import Side, Terms
from recsys_spark.scoring.tile import Tile
from recsys_spark.scoring.users import Users


class ColumnNames(NamedTuple):
    """The columns that a scorer reads, beside `id` and the items' `count`."""

    users: tuple[str, ...] = ()
    items: tuple[str, ...] = ()

    def __or__(self, other: "ColumnNames") -> "ColumnNames":
        return ColumnNames((*self.users, *other.users), (*self.items, *other.items))


class Wanted(NamedTuple):
    """What a search is to find for each user."""

    top: int
    keep_seen: bool = False
    most_per_group: int = 0  # of the tiles' groups, if it is not 0


class PairScores(Protocol):
    """The list scores of some users for some items. -1 is an unknown user or item."""

    def pairs(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The scores of these pairs, in which those of one user lie together."""

    def biases(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The part of each pair's score that none of the user's items accounts for."""

    def dense(self) -> np.ndarray:
        """Every user's score for every item."""


class Selector(Protocol):
    """Finds some users' best items while the tiles of items go by."""

    def consider(self, tile: Tile) -> None:
        """Take in a tile of items that the scorer knows."""

    def finish(self) -> tuple[pa.Table, np.ndarray, np.ndarray]:
        """The listed items; and for each user the scores, and the rows of those items or `EMPTY`, best first."""


@dataclass(frozen=True, kw_only=True)
class Scorer(ABC):
    """A formula for a user's score of an item. It holds only constants; the rest is in its `columns`.

    `rows` and `columns` are positions in the two tables, and -1 stands for an unknown user or item.
    """

    predicts_ratings: bool = False
    for_everyone: bool = False  # its one list serves unknown users too

    @property
    @abstractmethod
    def columns(self) -> ColumnNames:
        """The columns that the tables of users and of items must have."""

    @abstractmethod
    def of_users(self, users: Users) -> Any:
        """What these users bring to their list scores, whatever the items."""

    @abstractmethod
    def of_items(self, items: pa.Table) -> Any:
        """What these items bring to their list scores, whatever the users."""

    @abstractmethod
    def paired(self, of_users: Any, of_items: Any) -> PairScores: ...

    @abstractmethod
    def selector(self, users: Users, rows: np.ndarray, wanted: Wanted) -> Selector:
        """A search for the best items of the users in these rows."""

    @abstractmethod
    def audience(self, users: Users, items: pa.Table, wanted: Wanted) -> TopK:
        """The best of these users for each item."""

    def scores(self, users: Users, items: pa.Table) -> PairScores:
        return self.paired(self.of_users(users), self.of_items(items))

    def of_tile(self, tile: Tile) -> Any:
        return tile.remembered("of items", lambda: self.of_items(tile.table))

    def predict(self, users: Users, items: pa.Table, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """A finite value for each pair: a rating if it predicts those, and otherwise the list score."""
        return self.scores(users, items).pairs(rows, columns)

    def check_columns(self, users: Sequence[str], items: Sequence[str]) -> None:
        """Raise KeyError unless tables with these columns have all that it reads."""
        for side, present, names in zip(("users", "items"), (users, items), self.columns, strict=True):
            if missing := [name for name in names if name not in present]:
                raise KeyError(f"{type(self).__name__} needs the column '{missing[0]}' of the {side}")

    def knows(self, items: pa.Table) -> np.ndarray:
        """Which items it can score. An item file may have brought some that nobody has rated."""
        return items["count"].to_numpy() > 0

    def learned_from(self, items: pa.Table) -> np.ndarray:
        """Which items tell it something of a user who has them."""
        return self.knows(items)

    def known_items(self, items: pa.Table) -> pa.Table:
        known = self.knows(items)
        return items if known.all() else items.filter(known)

    def embeddings(self, items: pa.Table) -> np.ndarray:
        """A dense row for each item, whose cosines say roughly how alike they are."""
        return np.empty((len(items), 0), np.float32)

    @property
    def is_sparse(self) -> bool:
        """Whether it scores only some items for a user: those whose sparse products are positive."""
        return False

    @property
    def may_fall_short(self) -> bool:
        """Whether a list may need filling while rated items remain."""
        return self.is_sparse

    @property
    def predicts_from_history(self) -> bool:
        """Whether `predict` reads the users' ratings, and not only their table."""
        return False

    @property
    def popularity_is_logarithm(self) -> bool:
        """Whether the column that orders an unknown user's list is on the scale of a logarithm of counts."""
        return False

    @property
    def reads_times(self) -> bool:
        """Whether a pair's time changes its predicted rating, by `time_effects`."""
        return False

    def time_effects(self, users: Users, rows: np.ndarray, times: np.ndarray) -> np.ndarray:
        """What these users add to any rating at these times. It is 0 at -inf, which stands for no time."""
        return np.zeros(len(rows))

    @property
    def has_vectors(self) -> bool:
        return False

    @property
    def vectors_predict_ratings(self) -> bool:
        """Whether the vectors were fitted to the ratings' values, rather than to who has what."""
        return self.predicts_ratings

    def vectors(self, table: pa.Table) -> dict[str, pa.Array]:
        """What the rows are alike by: a dense `vector`, or sparse `indices` and `values`."""
        return {}


@dataclass(frozen=True, kw_only=True)
class AdditiveScorer(Scorer):
    """A scorer whose list scores are `Terms`. Such scorers can be blended, and their lists are exact."""

    @abstractmethod
    def of_users(self, users: Users) -> Side: ...

    @abstractmethod
    def of_items(self, items: pa.Table) -> Side: ...

    def paired(self, of_users: Side, of_items: Side) -> Terms:
        return Terms(of_users, of_items, self.is_sparse)

    def terms(self, users: Users, items: pa.Table) -> Terms:
        return self.paired(self.of_users(users), self.of_items(items))

    def selector(self, users: Users, rows: np.ndarray, wanted: Wanted) -> Selector:
        shortlist = Shortlist(rows, wanted.top, wanted.most_per_group)
        return _ByTerms(self, self.of_users(users), shortlist, None if wanted.keep_seen else users.seen)

    def audience(self, users: Users, items: pa.Table, wanted: Wanted) -> TopK:
        return best_users(self.terms(users, items), users, items, wanted)


@dataclass(frozen=True)
class _ByTerms:
    scorer: AdditiveScorer
    users: Side
    shortlist: Shortlist
    seen: Block | None

    def consider(self, tile: Tile) -> None:
        self.shortlist.consider(tile, self.scorer.paired(self.users, self.scorer.of_tile(tile)), self.seen)

    def finish(self) -> tuple[pa.Table, np.ndarray, np.ndarray]:
        return self.shortlist.finish()


def best_users(terms: Terms, users: Users, items: pa.Table, wanted: Wanted) -> TopK:
    """The search for a user's best items, with the two sides changing places. The keys are the users' rows."""
    shortlist, tile = Shortlist(np.arange(len(items)), wanted.top), Tile.of(users.table.select(["id"]))
    shortlist.consider(tile, terms.transposed(), None if wanted.keep_seen else users.holders_of(items))
    shortlist.best.scores += terms.items.bias[:, None].astype(np.float32)
    return shortlist.best


def random_projection(block: Block) -> np.ndarray:
    """Sparse rows as short dense ones with about the same cosines."""
    return times_dense(block.cells, random_rows(ids.hashes(block.column_ids), 64, seed=0))
