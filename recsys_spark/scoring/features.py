"""What the ranker knows of a pair of a user and an item."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import keyed
from recsys_spark.scoring.network import Network
from recsys_spark.scoring.terms import Side, Terms

# Columns of the two tables, which `fitting.log_features` fills. Each is 0 for an unknown user or item.
ITEM_FEATURES = (
    *("likes", "likes_slow", "likes_fast", "likes_fastest", "early_likes", "first_likes"),
    *("mean_rating", "age", "disliked", "repeat_rate", "heavy_users"),
)
USER_FEATURES = (
    *("has_likes", "activity", "repeat_share", "mainstream"),
    *("recency", "tenure", "novelty", "recent_rows", "recent_likes"),
)
# Features of a pair that are no retriever's: whether the user has the item, and its lift in the user's segments.
OWN, SEGMENT = "own", "segment"
UNRATED = "unrated"  # 1 for an item that only the item file has
_PAIRS_AT_ONCE = 1 << 13  # whose features stay in the cache


@dataclass(frozen=True, kw_only=True)
class Retriever:
    """How one part of the ranker proposes candidates, and how its score s becomes ±log(1 + |s| / scale)."""

    feature: str
    candidates: int
    trending_candidates: int = 0  # for a factor model, more by (s + 0.5) times the item's `trend`
    unrated_candidates: int = 0  # for content, more among the items that nobody has
    scale: float
    # For a factor model, the mean of qqᵀ over the items. A user's scores are divided by their root mean square.
    gramian: tuple[tuple[float, ...], ...] = ()

    def scales(self, users: Side) -> np.ndarray:
        """What to multiply each user's scores by, with a last entry for an unknown user."""
        scales = np.full(len(users.bias) + 1, 1 / self.scale, np.float32)
        if self.gramian:
            squares = np.einsum("ij,ij->i", users.factors @ self._gramian, users.factors)
            scales[:-1] /= np.sqrt(squares.clip(1e-30))
        return scales

    @cached_property
    def _gramian(self) -> np.ndarray:
        return np.array(self.gramian)


@dataclass(frozen=True, eq=False)
class Features:
    """What some users, or some items, bring to the features of their pairs."""

    matrix: np.ndarray  # their own features in the network's places, with a last row of zeros
    sides: dict[str, Side]  # for each feature that is a product of the two sides; the retrievers' come first
    scales: Sequence[np.ndarray] = ()  # of users: each retriever's


def own_features(table: pa.Table, names: Sequence[str], own: Sequence[str]) -> np.ndarray:
    """The table's features in their places, with a last row of zeros."""
    matrix = np.zeros((len(table) + 1, len(names)), np.float32)
    for place, name in enumerate(names):
        if name in own:
            matrix[:-1, place] = keyed.numbers_of(table, name)
    return matrix


def cold_features(names: Sequence[str], items: pa.Table) -> np.ndarray:
    """A row of features for each item, and a user with no history."""
    features = own_features(items, names, ITEM_FEATURES)[:-1]
    features[:, names.index("repeat_rate")] = 0
    return features


class PairFeatures:
    """The features and the scores of any pairs of some users and some items. -1 is an unknown id."""

    def __init__(
        self, network: Network, retrievers: Sequence[Retriever], users: Features, items: Features
    ) -> None:
        self._network, self._retrievers, self._users, self._items = network, retrievers, users, items
        self.terms = {
            name: Terms(side, items.sides[name], side.is_sparse) for name, side in users.sides.items()
        }

    def source_scores(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """A row of scores for each of `terms`. The pairs of one user lie together."""
        scores, known = np.zeros((len(self.terms), len(rows)), np.float32), (rows >= 0) & (columns >= 0)
        which = slice(None) if known.all() else known
        rows, columns = rows[which].astype(np.int32, copy=False), columns[which].astype(np.int32, copy=False)
        for own, terms in zip(scores, self.terms.values(), strict=True):
            if terms.users.factors.shape[1]:
                own[which] = terms.factor_products(rows, columns)
            for product in terms.products:
                own[which] += product.pairs_by_user(rows, columns)
        return scores

    def of(self, rows: np.ndarray, columns: np.ndarray, source_scores: np.ndarray) -> np.ndarray:
        """A row of features for each pair."""
        features, places = self._items.matrix.take(columns, axis=0), self._network.places
        features += self._users.matrix.take(rows, axis=0)
        for retriever, scales, scores in zip(
            self._retrievers, self._users.scales, source_scores, strict=False
        ):
            scaled = scores * scales[rows]
            scaled = np.maximum(scaled, 0) if retriever.gramian else scaled  # its far end says nothing
            features[:, places[retriever.feature]] = np.copysign(np.log1p(np.abs(scaled)), scaled)
        for name, scores in list(zip(self.terms, source_scores, strict=True))[len(self._retrievers) :]:
            features[:, places[name]] = scores
        features[:, places["repeat_rate"]] *= features[:, places[OWN]]
        return features

    def pairs(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        scores, sources = np.empty(len(rows), np.float32), self.source_scores(rows, columns)
        for first in range(0, len(rows), _PAIRS_AT_ONCE):
            part = slice(first, first + _PAIRS_AT_ONCE)
            scores[part] = self._network(self.of(rows[part], columns[part], sources[:, part]))
        return scores

    def biases(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        sources = self.source_scores(rows, columns)
        sources[: len(self._retrievers)] = 0
        return self._network(self.of(rows, columns, sources))

    def dense(self) -> np.ndarray:
        shape = len(self._users.matrix) - 1, len(self._items.matrix) - 1
        return self.pairs(*np.indices(shape, np.int32).reshape(2, -1)).reshape(shape)

    def gains_per_score(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """What each retriever adds to the pairs' `biases`, over its own score, as they join in turn."""
        sources, count = self.source_scores(rows, columns), len(self._retrievers)
        joined = np.tri(count + 1, len(sources), k=-1, dtype=np.float32).T  # a column for each step
        joined[count:] = 1
        stepwise = (joined[:, :, None] * sources[:, None]).reshape(len(sources), -1)
        scores = self._network(self.of(np.tile(rows, count + 1), np.tile(columns, count + 1), stepwise))
        gains = np.diff(scores.reshape(count + 1, -1), axis=0)
        return np.divide(gains, sources[:count], out=np.zeros_like(gains), where=sources[:count] != 0)
