"""Fold-in: rows for new users, changed users and new items, with the rest of a model held fixed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import attrgetter, or_
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.blocks import ids, keyed
from recsys_spark.blocks.block import Block, Entries
from recsys_spark.blocks.keyed import Columns
from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.blocks.packing import Layout, pack_by_user
from recsys_spark.blocks.summary import Summary
from recsys_spark.blocks.tiles import with_known
from recsys_spark.engine.plan import Sharded
from recsys_spark.kernels.sparse import Csr
from recsys_spark.scoring.content import PROFILE, ContentScorer
from recsys_spark.scoring.fitted import Tables
from recsys_spark.scoring.lists import SERVED_BY, Source
from recsys_spark.scoring.profiles import user_profiles
from recsys_spark.scoring.scorer import Scorer


@dataclass(frozen=True)
class Folding:
    """One side's new or changed rows, and the model that they are to be solved against."""

    of_users: bool  # or else of items
    rows: Sharded[Block]  # the rows to fold in, with all their entries
    others: Sharded[pa.Table]  # the other side's table
    needed: Sharded[pa.Table]  # a part of it that covers the entries
    own: Sharded[pa.Table]  # this side's table so far
    fitted: Callable[[], Sharded[Block]]  # gives the ratings so far, by user
    scorer: Scorer
    summary: Summary  # of the ratings that the model was fitted on
    for_lists: bool = False  # whether the columns that only predict ratings may be left out
    sums: dict[Any, Any] = field(default_factory=dict)  # those of `summed`, which an open model keeps

    def weighted(self, weigh: Callable[[Block], np.ndarray] | None) -> "Folding":
        """The same rows with a weight on each cell, as `RatingMatrix.weighted` gives."""
        return (
            replace(self, rows=self.rows.map(lambda block: block.with_weights(weigh(block))))
            if weigh
            else self
        )

    def with_known(self, fold: Callable[[Csr, pa.Table], Columns]) -> Sharded[Columns]:
        return with_known(self.rows, self.needed, fold)

    def summed(self, term: Callable[[pa.Table], Any]) -> Any:
        """A small sum over all of the other side."""
        key = id(self.scorer), getattr(term, "__code__", term)
        if key not in self.sums:
            self.sums[key] = self.others.map(term).total()
        return self.sums[key]


Fold = Callable[[Folding], Sharded[Columns]]


def changed_users(folding: Folding, fold: Fold, described: Sharded[pa.Table] | None) -> Sharded[pa.Table]:
    """The table of the users who are folded in.

    With `described`, a table that has all of their items, it also records which source can serve each.
    """

    def table(rows: Block, *columns: Columns) -> pa.Table:
        return pa.table(reduce(or_, columns, {"id": rows.row_ids}))

    mark = partial(_served_by, folding.scorer, folding.summary)
    marks = [with_known(folding.rows, described, mark)] if described else []
    return folding.rows.map(table, *marks, fold(folding))


def fold_users(
    fold: Fold,
    scorer: Scorer,
    summary: Summary,
    tables: Sharded[Tables],
    old: RatingMatrix,
    merged: RatingMatrix,
    new: RatingMatrix,
    marked: bool,
) -> Sharded[Tables]:
    """The tables with the users of `merged`, which is the `old` ratings with `new` ones."""
    users, items = tables.map(attrgetter("users")), tables.map(attrgetter("items"))
    known, changed = items.map(scorer.known_items), merged.by_user.map(_rows_of, new.by_user)
    folding = Folding(True, changed, known, known, users, lambda: old.by_user, scorer, summary)

    def with_users(own: Tables, block: Block, changes: pa.Table) -> Tables:
        return Tables(keyed.updated(own.users, changes, block.row_ids), own.items)

    return tables.map(with_users, merged.by_user, changed_users(folding, fold, items if marked else None))


def fold_items(
    fold: Fold,
    scorer: Scorer,
    summary: Summary,
    halfway: Sharded[Tables],
    old: RatingMatrix,
    merged: RatingMatrix,
    new: RatingMatrix,
) -> Sharded[Tables]:
    """The tables of `fold_users`, with the items that only the new ratings have."""

    def transposed(block: Block) -> Iterator[Entries]:
        yield block.entries().transposed()

    layout = Layout(merged.layout.item, merged.layout.user, timed=new.layout.timed)
    unrated = pack_by_user(new.by_user.map(transposed), layout, merged.blocks).map(_unrated_rows, halfway)
    users, items = halfway.map(attrgetter("users")), halfway.map(attrgetter("items"))
    raters = users.map(lambda table, block: keyed.joined(block.row_ids, table), new.by_user)
    of_items = fold(Folding(False, unrated, users, raters, items, lambda: old.by_user, scorer, summary))

    def with_items(own: Tables, counted: pa.Table, rows: Block, columns: Columns) -> Tables:
        everyone, _ = ids.union([keyed.ids_of(counted), keyed.ids_of(own.items)])
        folded = keyed.updated(own.items, pa.table({"id": rows.row_ids, **columns}), everyone)
        return Tables(own.users, keyed.updated(folded, counted, everyone))

    return halfway.map(with_items, merged.items, unrated, of_items)


def _served_by(scorer: Scorer, summary: Summary, cells: Csr, items: pa.Table) -> Columns:
    """Who serves each user, with the content profiles of those whom only the item file can speak for."""
    informed = cells.where(scorer.learned_from(items)[cells.indices]).counts > 0
    sources, profiles = np.where(informed, Source.FOLD_IN, Source.POPULAR), dict[str, pa.Array]()
    if PROFILE[0] in items.column_names and not isinstance(scorer, ContentScorer):
        profiles = user_profiles(cells.where(~informed[cells.rows]), items, summary)
        sources[profiles[PROFILE[0]].value_lengths().to_numpy() > 0] = Source.CONTENT
    return {SERVED_BY: sources.astype(np.int8), **profiles}


def _rows_of(block: Block, named: Block) -> Block:
    return block.where_rows(ids.are_in(block.row_ids, named.row_ids))


def _unrated_rows(by_item: Block, own: Tables) -> Block:
    rated = pc.filter(keyed.ids_of(own.items), own.items["count"].to_numpy() > 0)
    return by_item.where_rows(~ids.are_in(by_item.row_ids, rated))
