"""The scorer of a two-stage recommender: sources propose candidates, and a network orders them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import ids, keyed
from recsys_spark.blocks.top_k import TopK
from recsys_spark.kernels.packing import starts_of
from recsys_spark.kernels.ranks import largest_in_rows
from recsys_spark.kernels.selection import EMPTY
from recsys_spark.kernels.sparse import Csr
from recsys_spark.scoring.composite import CompositeScorer, part_of, users_of
from recsys_spark.scoring.factors import FactorScorer
from recsys_spark.scoring.features import (
    ITEM_FEATURES,
    OWN,
    SEGMENT,
    UNRATED,
    USER_FEATURES,
    Features,
    PairFeatures,
    Retriever,
    cold_features,
    own_features,
)
from recsys_spark.scoring.network import Network
from recsys_spark.scoring.products import OwnItems
from recsys_spark.scoring.scorer import ColumnNames, Selector, Wanted, best_users
from recsys_spark.scoring.segments import lifts_of
from recsys_spark.scoring.shortlist import Shortlist, quota_of
from recsys_spark.scoring.terms import Side, Terms
from recsys_spark.scoring.tile import Tile
from recsys_spark.scoring.users import Users

_PAIRS_AT_ONCE = 1 << 22  # of an audience. Up to this many, a block scores them all
_USERS_PER_PLACE = 3  # that each source proposes for an audience


@dataclass(frozen=True, kw_only=True)
class RankerScorer(CompositeScorer):
    """A pair's score depends on the user and the item alone. A list is the best of the user's candidates.

    The first parts are the `retrievers`' own, in order. If it predicts ratings, the last part does that.
    """

    retrievers: tuple[Retriever, ...]
    charts: tuple[tuple[str, int], ...]  # a column of the items, and how many of its highest are candidates
    network: Network
    pace: float | None  # the features' unit of time, in days
    segments: int  # whose lifts are a feature

    @property
    def columns(self) -> ColumnNames:
        used = self.network.features
        own = (tuple(name for name in names if name in used) for names in (USER_FEATURES, ITEM_FEATURES))
        return super().columns | ColumnNames(*own) | ColumnNames(items=("trend",))

    @property
    def predicts_from_history(self) -> bool:
        return not self.predicts_ratings

    @property
    def listing_parts(self) -> Sequence[int]:
        return range(len(self.retrievers))

    @property
    def popularity_is_logarithm(self) -> bool:
        return True

    def knows(self, items: pa.Table) -> np.ndarray:
        describers = (n for n, retriever in enumerate(self.retrievers) if retriever.unrated_candidates)
        described = (self.parts[n].knows(part_of(items, n)) for n in describers)
        return np.any([super().knows(items), *described], axis=0)

    def learned_from(self, items: pa.Table) -> np.ndarray:
        return super().knows(items)

    def of_users(self, users: Users) -> Features:
        sides = {
            each.feature: self.parts[n].of_users(users_of(users, n)) for n, each in enumerate(self.retrievers)
        }
        scales = [each.scales(sides[each.feature]) for each in self.retrievers]
        sides[OWN] = users.by_items(np.ones(users.history.size, np.float32))
        if self.segments:
            sides[SEGMENT] = users.in_segments(self.segments)
        return Features(own_features(users.table, self.network.features, USER_FEATURES), sides, scales)

    def of_items(self, items: pa.Table) -> Features:
        sides = {
            each.feature: self.parts[n].of_items(part_of(items, n)) for n, each in enumerate(self.retrievers)
        }
        sides[OWN] = OwnItems().of_items(items)
        if self.segments:
            sides[SEGMENT] = Side(lifts_of(items, self.segments), np.zeros(len(items)))
        matrix = own_features(items, self.network.features, ITEM_FEATURES)
        if UNRATED in self.network.places:
            matrix[:-1, self.network.places[UNRATED]] = keyed.numbers_of(items, "count") == 0
        return Features(matrix, sides)

    def paired(self, of_users: Features, of_items: Features) -> PairFeatures:
        return PairFeatures(self.network, self.retrievers, of_users, of_items)

    def features(self, users: Users, items: pa.Table) -> PairFeatures:
        return self.paired(self.of_users(users), self.of_items(items))

    def selector(self, users: Users, rows: np.ndarray, wanted: Wanted) -> Selector:
        return Reranker(self, users, rows, wanted)

    def predict(self, users: Users, items: pa.Table, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if self.predicts_ratings:
            return self.parts[-1].predict(*self.view(len(self.parts) - 1, users, items), rows, columns)
        return super().predict(users, items, rows, columns)

    def cold_scores(self, items: pa.Table) -> np.ndarray:
        """Each item's score for a user with no history."""
        return self.network(cold_features(self.network.features, items))

    def audience(self, users: Users, items: pa.Table, wanted: Wanted) -> TopK:
        """Up to a number of pairs it scores them all. Beyond, each source proposes its best users."""
        of_users, tile = self.of_users(users), Tile.of(users.table.select(["id"]))
        is_exact = len(tile) * len(items) <= _PAIRS_AT_ONCE
        length = len(tile) if is_exact else min(_USERS_PER_PLACE * wanted.top, len(tile))
        sources = self._audience_sources(of_users)[: 1 if is_exact else None]
        step, found = max(_PAIRS_AT_ONCE // length, 1), []
        for some in (items.slice(first, step) for first in range(0, len(items), step)):
            of_items = self.of_items(some)
            terms = (Terms(side, of_items.sides[name], side.is_sparse) for name, side in sources)
            keys = [best_users(each, users, some, wanted._replace(top=length)).keys for each in terms]
            by_user = _distinct(keys, len(tile)).transposed()
            scores = self.paired(of_users, of_items).pairs(by_user.rows, by_user.indices)
            shortlist = Shortlist(np.arange(len(some)), wanted.top)
            shortlist.consider_pairs(tile, by_user.with_values(scores).transposed())
            found.append(shortlist.best)
        return TopK(tile.index.ids, np.vstack([f.scores for f in found]), np.vstack([f.keys for f in found]))

    def _audience_sources(self, users: Features) -> list[tuple[str, Side]]:
        """Like the score, they favour the users who do more. The first is dense, and so reaches everyone."""
        own_terms = (users.matrix @ np.array(self.network.linear))[:-1]
        names = [retriever.feature for retriever in self.retrievers]
        sides = [
            users.sides[name].scaled(scales[:-1]) for name, scales in zip(names, users.scales, strict=True)
        ]
        weighted = [side.scaled(np.exp(own_terms - own_terms.max())) for side in sides]
        return [(names[0], replace(sides[0], bias=own_terms)), *zip(names, weighted, strict=True)]


_Search = Callable[[Shortlist, Tile, PairFeatures], None]


class Candidates:
    """The union of each source's best items for some users, while the tiles go by."""

    def __init__(self, scorer: RankerScorer, users: Users, rows: np.ndarray, wanted: Wanted) -> None:
        """Every source that has candidates gives at least `wanted.top`, under a quota in proportion."""
        self._scorer, self._users = scorer, scorer.of_users(users)
        has_own_source = any(isinstance(part, OwnItems) for part in scorer.parts)
        # With `keep_seen`, a source of the user's own items brings those, so the others look for new ones.
        self._seen = (users.history if has_own_source else None) if wanted.keep_seen else users.seen
        sources: list[tuple[int, _Search]] = []
        for number, (retriever, part) in enumerate(zip(scorer.retrievers, scorer.parts, strict=False)):
            length = retriever.candidates * (wanted.keep_seen or not isinstance(part, OwnItems))
            sources.append((length, partial(self._by_part, number)))
            sources.append((retriever.trending_candidates, partial(self._by_trend, number)))
            sources.append((retriever.unrated_candidates, partial(self._among_unrated, number)))
        sources += [(length, partial(self._by_chart, name)) for name, length in scorer.charts]
        lengths = ((max(length, wanted.top), search) for length, search in sources if length)
        self._sources = [
            (Shortlist(rows, length, wanted.most_per_group * length // max(wanted.top, 1)), search)
            for length, search in lengths
        ]

    def consider(self, tile: Tile) -> PairFeatures:
        """Take in a tile, and return the features of its pairs."""
        features = self._scorer.paired(self._users, self._scorer.of_tile(tile))
        for shortlist, search in self._sources:
            search(shortlist, tile, features)
        return features

    def so_far(self) -> tuple[pa.Array, Csr]:
        """The ids of all candidates, and a row of them for each user, in order and with no values."""
        lists = [shortlist.best for shortlist, _ in self._sources]
        item_ids, keys = lists[0].ids, [each.keys for each in lists]
        if any(each.ids is not item_ids for each in lists):
            item_ids, places = ids.union([each.ids for each in lists])
            keys = [shortlist.renamed(own) for (shortlist, _), own in zip(self._sources, places, strict=True)]
        return item_ids, _distinct(keys, len(item_ids))

    def _by_part(self, number: int, shortlist: Shortlist, tile: Tile, features: PairFeatures) -> None:
        part, name = self._scorer.parts[number], self._scorer.retrievers[number].feature
        shortlist.consider(
            tile, features.terms[name], None if isinstance(part, OwnItems) else self._seen, name
        )

    def _by_trend(self, number: int, shortlist: Shortlist, tile: Tile, features: PairFeatures) -> None:
        """By a factor model's scores, with more weight on the items that are trending."""
        terms = features.terms[self._scorer.retrievers[number].feature]

        def weighted() -> Side:
            trend = keyed.numbers_of(tile.table, "trend").astype(np.float32)
            return Side(terms.items.factors * trend[:, None], 0.5 * trend)

        users = terms.users.scaled(self._users.scales[number][:-1])
        shortlist.consider(tile, Terms(users, tile.remembered("trending", weighted)), self._seen, "trending")

    def _among_unrated(self, number: int, shortlist: Shortlist, tile: Tile, features: PairFeatures) -> None:
        part, terms = self._scorer.parts[number], features.terms[self._scorer.retrievers[number].feature]

        def only_unrated() -> Side:
            return terms.items.scaled(keyed.numbers_of(tile.table, "count") == 0)

        shortlist.consider(
            tile, part.paired(terms.users, tile.remembered(UNRATED, only_unrated)), self._seen, UNRATED
        )

    def _by_chart(self, column: str, shortlist: Shortlist, tile: Tile, _: PairFeatures) -> None:
        everyone = self._users.sides[OWN]
        chart = tile.remembered(column, lambda: FactorScorer(item_bias=column).of_items(tile.table))
        shortlist.consider(tile, Terms(Side(everyone.factors, everyone.bias), chart), self._seen, column)


def _distinct(keys: Sequence[np.ndarray], width: int) -> Csr:
    """The keys that are on any of several heaps of each row, in order and with no values."""
    joined = np.hstack(keys)
    joined.sort(axis=1)
    kept = joined != EMPTY
    kept[:, 1:] &= joined[:, 1:] != joined[:, :-1]
    indptr = starts_of(kept.sum(axis=1))
    return Csr(indptr, joined[kept], np.zeros(indptr[-1], np.float32), width)


class Reranker:
    """A candidate is scored while its tile is at hand, and keeps that score for as long as it stays one."""

    def __init__(self, scorer: RankerScorer, users: Users, rows: np.ndarray, wanted: Wanted) -> None:
        self._rows, self._wanted, self._candidates = rows, wanted, Candidates(scorer, users, rows, wanted)
        self._items: pa.Table = None

    def consider(self, tile: Tile) -> None:
        features, earlier = self._candidates.consider(tile), self._items
        item_ids, cells = self._candidates.so_far()
        users, columns = cells.rows, cells.indices
        if earlier is None:
            cells.values[:], self._items = features.pairs(self._rows[users], columns), tile.shown
        else:
            here = ids.positions(item_ids, tile.index.ids)[columns]
            before = ids.positions(item_ids, keyed.ids_of(earlier))[columns]
            is_new = here >= 0
            cells.values[is_new] = features.pairs(self._rows[users[is_new]], here[is_new])
            cells.values[~is_new] = self._scored.values[self._scored.find(users[~is_new], before[~is_new])]
            self._items = keyed.look_up(pa.concat_tables([earlier, tile.shown]), item_ids)
        self._scored: Csr = cells

    def finish(self) -> tuple[pa.Table, np.ndarray, np.ndarray]:
        quota = quota_of(self._items, self._wanted.most_per_group)
        return self._items, *largest_in_rows(self._scored, self._wanted.top, quota)
