"""The lists of one block of users. Each is filled from one chain of sources, in order:

the editor's pinned items; the model, fold-in or content, whichever knows the user first; the editor's fallback
items; the most popular; and where the rules leave too few of those, the items that nobody has.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import ids, keyed
from recsys_spark.blocks.block import Block
from recsys_spark.kernels.products import unit_rows
from recsys_spark.kernels.reranking import diversify
from recsys_spark.kernels.selection import EMPTY, NO_GROUP
from recsys_spark.kernels.vectors import lines_of, pad
from recsys_spark.scoring.candidates import AmongCandidates
from recsys_spark.scoring.content import PROFILE, ContentScorer
from recsys_spark.scoring.factors import FactorScorer
from recsys_spark.scoring.fallbacks import PopularityScorer
from recsys_spark.scoring.lists import Lists, Source, served_by
from recsys_spark.scoring.rules import NO_RULES, Rules
from recsys_spark.scoring.scorer import Scorer, Selector, Wanted
from recsys_spark.scoring.tile import GROUP, Tile
from recsys_spark.scoring.users import Users

_CANDIDATES_PER_SLOT = 5  # that diversity chooses among
_UNKNOWN = np.array([Source.POPULAR], np.int8)
_BY_PLACE = FactorScorer(item_bias="place")


@dataclass(frozen=True)
class _Link:
    """One source of items."""

    source: Source
    scorer: Scorer
    offers: Callable[[Tile], Tile]  # its own part of a tile
    is_filler: bool = True  # whether it follows another source, whose scores its own must stay below

    @property
    def is_personal(self) -> bool:
        return self.source <= Source.CONTENT and not self.scorer.for_everyone


class ListMaker:
    """Makes the lists of the `asked` users. Give it every tile of items, and then call `finish`.

    If there are `candidates`, each user's list is drawn from their own row of it.
    """

    def __init__(
        self,
        name: str,
        scorer: Scorer,
        users: Users,
        asked: pa.Array,
        top: int,
        rules: Rules = NO_RULES,
        candidates: Block | None = None,
    ) -> None:
        self._name, self._shape, self._rules = name, (len(asked), top), rules
        self._searches: list[_Search] = []
        rows = ids.positions(asked, users.history.row_ids)
        for link, served in _chain(scorer, users, asked, rows, rules):
            if not len(served) and (self._searches or len(asked)):  # one search must learn the items' columns
                continue
            own = asked if len(served) == len(asked) else asked.take(served)
            block, places = (
                (users, rows[served]) if link.is_personal else (users.anyone(own), np.arange(len(own)))
            )
            among = candidates.with_rows(own) if candidates else None
            self._searches.append(_Search(link, served, block, places, top, rules, among))

    def consider(self, items: pa.Table | Tile) -> None:
        tile = Tile.of(items)
        for search in self._searches:
            search.consider(tile)

    def finish(self) -> Lists:
        slots = _Slots(self._shape, self._rules.most_per_group)
        for search in self._searches:
            slots.fill(search)
        return slots.lists(self._name)


def _chain(
    scorer: Scorer, users: Users, asked: pa.Array, rows: np.ndarray, rules: Rules
) -> Iterator[tuple[_Link, np.ndarray]]:
    """Each link, and those of the asked users whom it may have to serve."""
    first = np.concatenate([served_by(users.table), _UNKNOWN])[rows]
    if scorer.for_everyone:
        in_segments = users.memberships.has(asked) if users.memberships else False
        first = np.where((rows < 0) & in_segments, Source.POPULAR.value, Source.MODEL.value)
    if rules.pinned:
        yield _Link(Source.PINNED, _BY_PLACE, partial(_editors, rules.pinned), False), np.arange(len(rows))
    unserved = len(rows)
    for source in (Source.MODEL, Source.FOLD_IN):
        served = (first == source.value).nonzero()[0]
        yield _Link(source, scorer, partial(_known_to, scorer, "model"), False), served
        unserved -= len(served)
        if not unserved:
            break
    if unserved or scorer.may_fall_short or rules.runs_out_from < np.inf:
        runs_out = may_run_out(users, asked, rules)
        links = _later_links(scorer, users, rows, first, runs_out, rules)
        yield from ((link, serves.nonzero()[0]) for link, serves in links)


def _later_links(
    scorer: Scorer, users: Users, rows: np.ndarray, first: np.ndarray, runs_out: np.ndarray, rules: Rules
) -> Iterator[tuple[_Link, np.ndarray]]:
    """The links after the model's own, each with a mask of the users. `first` is the source that knows each."""
    content, segments = ContentScorer(), users.memberships.size if users.memberships else 0
    popular = PopularityScorer(segments=segments, is_logarithm=scorer.popularity_is_logarithm)
    needs_filling = (first >= Source.CONTENT) | scorer.may_fall_short
    yield (
        _Link(Source.CONTENT, content, partial(_known_to, content, "content"), False),
        first == Source.CONTENT,
    )
    if rules.fallback:
        yield _Link(Source.EDITOR, _BY_PLACE, partial(_editors, rules.fallback)), needs_filling | runs_out
    yield _Link(Source.POPULAR, popular, partial(_known_to, popular, "popular")), needs_filling
    if PROFILE[0] in users.table.column_names:
        yield _Link(Source.CONTENT, content, partial(_unrated, "unrated content")), runs_out & (rows >= 0)
    yield _Link(Source.POPULAR, popular, partial(_unrated, "unrated")), runs_out


def may_run_out(users: Users, asked: pa.Array, rules: Rules) -> np.ndarray:
    """Whether each user may have too few rated items left under the rules."""
    if rules.runs_out_from == np.inf:
        return np.zeros(len(asked), bool)
    return users.anyone(asked).history.cells.counts * (not rules.keep_seen) >= rules.runs_out_from


def _known_to(scorer: Scorer, name: str, tile: Tile) -> Tile:
    return tile.subset(name, scorer.knows)


def _unrated(name: str, tile: Tile) -> Tile:
    return tile.subset(name, lambda items: keyed.numbers_of(items, "count") == 0)


def _editors(items: tuple[str, ...], tile: Tile) -> Tile:
    """Those of an editor's items that are in the tile, with a `place` that goes up from 1 at the last."""
    rows = tile.index.positions(pa.array(items, pa.string()))
    order = np.argsort(rows)[np.count_nonzero(rows < 0) :]
    table = tile.shown.take(rows[order]).append_column("place", pa.array(len(items) - order))
    return Tile.of(table).restricted(None if tile.allowed is None else tile.allowed[rows[order]])


class _Search:
    """One link's best items for the users that it serves."""

    def __init__(
        self,
        link: _Link,
        served: np.ndarray,
        users: Users,
        rows: np.ndarray,
        top: int,
        rules: Rules,
        candidates: Block | None,
    ) -> None:
        self.link, self.served, self._top, self._has_begun = link, served, top, False
        self._diversity = rules.diversity if link.source <= Source.CONTENT and not link.is_filler else 0
        length = top * _CANDIDATES_PER_SLOT if self._diversity else top
        wanted = Wanted(length, rules.keep_seen, rules.most_per_group * (link.source != Source.PINNED))
        self._selector: Selector = (
            AmongCandidates(link.scorer, users, rows, wanted, candidates)
            if candidates
            else link.scorer.selector(users, rows, wanted)
        )

    def consider(self, tile: Tile) -> None:
        own, scorer = self.link.offers(tile), self.link.scorer
        if self._diversity:
            directions = own.remembered(
                "embeddings", lambda: unit_rows(scorer.embeddings(own.table)).astype("f4")
            )
            own = own.with_shown("embedding", keyed.vectors(directions))
        if len(own) or not self._has_begun:
            self._selector.consider(own)
        self._has_begun = True

    def finish(self) -> tuple[pa.Table, np.ndarray, np.ndarray]:
        """The items; and for each served user the scores, and the rows of the items or `EMPTY`."""
        items, scores, keys = self._selector.finish()
        if not self._diversity:
            return items, scores, keys
        listed, keys[keys != EMPTY] = np.unique(keys[keys != EMPTY], return_inverse=True)
        if len(items := items.take(listed)):
            vectors = pad(keyed.matrix_of(items["embedding"], len(items["embedding"][0])))
            popularity, scratch = np.log1p(keyed.numbers_of(items, "count")), np.empty(keys.shape[1])
            diversify(
                scores, keys, vectors, popularity, self._diversity, self._top, scratch, lines_of(vectors)
            )
        return items.drop_columns("embedding"), scores[:, : self._top], keys[:, : self._top]


class _Slots:
    """The lists, as the links fill them in turn."""

    def __init__(self, shape: tuple[int, int], most_per_group: int) -> None:
        self._most, self._items = most_per_group, None
        self._picks = np.full(shape, EMPTY, np.int32)  # rows of the items
        self._scores, self._sources = np.zeros(shape), np.zeros(shape, np.int8)
        self._has_pins = False

    def fill(self, search: _Search) -> None:
        link, served, top = search.link, search.served, self._picks.shape[1]
        self._has_pins |= link.source == Source.PINNED
        if self._items is None:
            rows = slice(None) if len(served) == len(self._picks) else served
            self._items, self._scores[rows], self._picks[rows] = search.finish()
            self._sources[rows] = link.source.value
            return
        if not (has_room := self._picks[served, -1] == EMPTY).any():
            return
        items, scores, keys = search.finish()
        served, scores, keys = served[has_room], scores[has_room], keys[has_room]
        offered, earlier = np.where(keys == EMPTY, EMPTY, keys + len(self._items)), self._picks[served]
        self._items = pa.concat_tables([self._items, items])
        filled = (earlier != EMPTY).sum(axis=1)
        fresh = self._admissible(earlier, offered) if filled.any() else offered != EMPTY
        if link.is_filler:
            follows = (filled > 0) & (self._sources[served, filled - 1] != Source.PINNED.value)
            scores = np.minimum(scores, np.where(follows, self._scores[served, filled - 1], np.inf)[:, None])
        slots = filled[:, None] + np.cumsum(fresh, axis=1) - 1
        fresh &= slots < top
        place = served[np.nonzero(fresh)[0]], slots[fresh]
        self._picks[place], self._scores[place] = offered[fresh], scores[fresh]
        self._sources[place] = link.source

    def lists(self, model: str) -> Lists:
        assert self._items is not None
        used, scores = self._picks != EMPTY, self._scores
        if self._has_pins:  # a pinned item takes the best score below it, so that scores fall down a list
            pinned = self._sources == Source.PINNED.value
            scores = np.where(pinned, np.where(used & ~pinned, scores, 0).max(axis=1, keepdims=True), scores)
        users, slots = used.nonzero()
        return Lists(
            users, slots + 1, self._items, self._picks[used], scores[used], self._sources[used], model
        )

    def _admissible(self, earlier: np.ndarray, offered: np.ndarray) -> np.ndarray:
        """Whether each offered item is not on its list yet, and within its group's quota."""
        assert self._items is not None
        both, first = np.hstack([earlier, offered]), earlier.shape[1]
        is_item, names = both != EMPTY, np.full(both.shape, -1)
        rows, places = np.unique(both[is_item], return_inverse=True)
        items = self._items.take(rows)
        names[is_item] = ids.union([keyed.ids_of(items)])[1][0][places]
        is_new = is_item & (_equal_before(names) == 0)
        if self._most:
            groups = np.full(both.shape, NO_GROUP)
            groups[is_item] = items[GROUP].to_numpy()[places]
            groups[~is_new] = NO_GROUP
            is_new &= (groups == NO_GROUP) | (_equal_before(groups) < self._most)
        return is_new[:, first:]


def _equal_before(values: np.ndarray) -> np.ndarray:
    """For each cell, how many earlier cells of its row have its value."""
    order, places = np.argsort(values, axis=1, kind="stable"), np.arange(values.shape[1])
    starts_run = np.diff(np.take_along_axis(values, order, axis=1), axis=1, prepend=0) != 0
    counts = np.empty(values.shape, np.int64)
    np.put_along_axis(counts, order, places - np.maximum.accumulate(starts_run * places, axis=1), axis=1)
    return counts
