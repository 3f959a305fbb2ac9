"""A rating log, read once and packed into blocks by user."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial, reduce
from operator import add, methodcaller
from typing import Any

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import ids, keyed
from recsys_spark.blocks.block import Block, Entries
from recsys_spark.blocks.decoding import Log, LogStatistics, to_entries
from recsys_spark.blocks.grid import Grid, RoutedGrid, SmallGrid, find_heavy
from recsys_spark.blocks.packing import Layout, pack_by_user, transposed
from recsys_spark.blocks.routing import ItemRoutes
from recsys_spark.blocks.sizing import heavy_count, suits_the_driver
from recsys_spark.blocks.summary import measure_items, measure_users, summarise
from recsys_spark.blocks.timeline import Timeline
from recsys_spark.engine.backend import Backend, Metadata
from recsys_spark.engine.frames import Frame, frame_of_tables, to_frame
from recsys_spark.engine.plan import Sharded
from recsys_spark.engine.scope import Scope, temporary
from recsys_spark.errors import InputError
from recsys_spark.ingest.kinds import Kind
from recsys_spark.kernels.packing import count_keys, group_by

Mask = Callable[[Block], np.ndarray]
_EXPORT_ROWS = 1 << 20


class RatingMatrix:
    """Users by items, in blocks of whole users. It holds Spark's storage until `close`.

    Attributes:
        by_user: The blocks, with one cell for each pair of a user and an item.
        events: The same with an entry for each row of the log, where it has times. Otherwise it is `by_user`.
        items: Each block's own items: `id`, and `count`, the number of users who have it.
        unrated: Any pairs whose users have the item but did not rate it. Lists leave them out, and fits too.
        summary: Its size, the range of its values and its period.
    """

    events: Sharded[Block]
    items: Sharded[pa.Table]

    def __init__(
        self,
        events: Sharded[Block],
        layout: Layout,
        kind: Kind,
        rows: int | None = None,
        unrated: Sharded[Block] | None = None,
    ) -> None:
        self.layout, self.storage = layout, Scope()
        merged, measure = methodcaller("merged", layout.repeats), partial(measure_users, kind)

        def inspect(block: Block) -> tuple[dict[str, float], bool]:
            return measure(cells := merged(block)), cells is not block

        with self.storage.active():
            self.events, reports = (events if layout.timed else events.map(merged)).checkpoint_and_report(
                lambda block: (*inspect(block), block.size)
            )
            of_users, repeated, lengths = zip(*reports, strict=True)
            self.by_user = self.events.map(merged).checkpoint() if any(repeated) else self.events
            counts = self.by_user.exchange(partial(_post_columns, _count_users, self.blocks))
            self.items, of_items = counts.map(partial(_sum_counts, layout.item)).checkpoint_and_report(
                measure_items
            )
            self.unrated = unrated and unrated.map(_not_among, self.by_user).checkpoint()
        self.summary = summarise(kind, of_users, of_items)
        self.rows = rows or sum(lengths)  # before repeated pairs were merged
        self._grids: dict[tuple[int, bool], Grid] = {}

    @classmethod
    def pack(
        cls, log: Frame | Log, *, width: int = 64, kind: Kind | None = None, blocks: int | None = None
    ) -> "RatingMatrix":
        """Pack a DataFrame of user, item[, rating][, time], in blocks sized for factors of `width` numbers.

        A pair that repeats gets the sum of its counts, or its latest rating (their mean if times tie).
        """
        log = log if isinstance(log, Log) else Log.of(log)
        decoded = log.batches.tables.map(lambda tables: list(to_entries(tables)))
        nothing = log.layout().no_entries()

        def measure(own: list[Entries]) -> LogStatistics:
            return reduce(add, map(LogStatistics.of, [nothing, *own]))

        with temporary() as results:
            if log.batches.is_stored:
                chunks, parts = decoded, decoded.map(measure).collect()
            else:
                chunks, parts = decoded.checkpoint_and_report(measure)
            statistics = reduce(add, parts)
            kind = statistics.settle_kind(kind or log.kind, log.negatives)
            layout = log.layout(kind)
            blocks = blocks or replace(statistics.shape, timed=layout.timed).blocks(chunks.backend, width)
            unrated = None
            if log.unrated is not None:
                pairs = Log.of(log.unrated)
                unrated = pack_by_user(pairs.batches.tables.map(to_entries), pairs.layout(), blocks)
            with results.active():
                matrix = cls(pack_by_user(chunks, layout, blocks), layout, kind, statistics.rows, unrated)
            if not matrix.summary.ratings:
                raise InputError("There are no ratings: everything that was bought was also returned.")
        return matrix

    @property
    def backend(self) -> Backend:
        return self.by_user.backend

    @property
    def blocks(self) -> int:
        return self.by_user.blocks

    @property
    def has_repeats(self) -> bool:
        """Whether `events` holds more than `by_user`."""
        return self.events is not self.by_user

    @cached_property
    def timeline(self) -> Timeline:
        """When its rows happened."""
        return Timeline.of(self.events, self.rows) if self.layout.timed else Timeline(np.array([-np.inf]))

    def where(self, keep: Mask) -> "RatingMatrix":
        """A new matrix of the pairs that `keep` marks in each block of `by_user`, each with all of its rows."""
        if not self.has_repeats:
            return self.where_events(keep)

        def select(events: Block, pairs: Block) -> Block:
            return events.where(np.append(keep(pairs), False)[pairs.find(events)])

        kept = self.events.map(select, self.by_user)
        return RatingMatrix(kept, self.layout, self.summary.kind, unrated=self.unrated)

    def where_events(self, keep: Mask) -> "RatingMatrix":
        """A new matrix of the rows that `keep` marks in each block of `events`. Repeats are merged afterwards."""
        kept = self.events.map(lambda block: block.where(keep(block)))
        return RatingMatrix(kept, self.layout, self.summary.kind, unrated=self.unrated)

    def copy(self) -> "RatingMatrix":
        """The same rows, in storage of their own."""
        return RatingMatrix(self.events, self.layout, self.summary.kind, unrated=self.unrated)

    def weighted(self, weigh: Callable[[Block], np.ndarray] | None) -> "RatingMatrix":
        """A view in which each cell has a weight. It shares this matrix's storage, and needs no closing."""
        if weigh is None:
            return self
        view = copy(self)
        view.by_user = self.by_user.map(lambda block: block.with_weights(weigh(block)))
        view.events = self.events if self.has_repeats else view.by_user
        view._grids, view.storage = {}, Scope()
        return view

    def by_item(self, cells: Sharded[Block] | None = None) -> Sharded[Block]:
        """All of the matrix, or some `cells` of its blocks, with a row for each row of `items`."""
        return transposed(cells or self.by_user, self.items.map(keyed.ids_of), self.layout.user)

    def per_item(
        self,
        of_columns: Callable[..., keyed.Columns],
        combine: Mapping[str, np.ufunc] | None = None,
        events: bool = False,
        beside: Sequence[Sharded[Any]] = (),
    ) -> Sharded[pa.Table]:
        """Statistics of the items, with a row for each row of `items`.

        `of_columns` gives named numbers for each column of a block of `by_user`, or of `events`. They are
        added up over the blocks, unless `combine` names another function, such as `np.maximum`.
        It is also given the block's value of each of `beside`.
        """
        blocks = self.events if events else self.by_user
        inbox = blocks.exchange(partial(_post_columns, of_columns, self.blocks), *beside)
        return self.items.map(lambda own, pieces: _combined(keyed.ids_of(own), pieces, combine or {}), inbox)

    def most_popular(self, number: int) -> pa.Array:
        """The ids of the items with the most users, on the driver. Of equals, the lower ids are taken."""

        def best(items: pa.Table) -> pa.Table:
            return items.sort_by([("count", "descending"), ("id", "ascending")]).take(
                np.arange(min(number, len(items)))
            )

        return keyed.ids_of(best(pa.concat_tables(self.items.map(best).collect())))

    def grid(self, width: int) -> Grid:
        """The matrix by user and by item, laid out for exchanging factors of `width` numbers."""
        summary, limit = self.summary, heavy_count(self.backend, width)
        limit = limit if limit <= max(summary.most_per_user, summary.most_per_item) else 0
        is_small = not limit and suits_the_driver(
            self.backend, self.blocks, summary.users + summary.items, width
        )
        if (limit, is_small) not in self._grids:
            with self.storage.active():
                self._grids[limit, is_small] = self._small_grid() if is_small else self._routed_grid(limit)
        return self._grids[limit, is_small]

    def _small_grid(self) -> Grid:
        by_user = self.by_user.map(Block.without_times)
        return SmallGrid.build(by_user, self.by_item(by_user), self.items)

    def _routed_grid(self, heavy_from: int) -> Grid:
        none = pa.array([], self.layout.user), pa.array([], self.layout.item)
        heavy = find_heavy(self.by_user, self.items, heavy_from) if heavy_from else none
        return RoutedGrid.build(self.by_user, self.items, *heavy)

    @cached_property
    def routes(self) -> ItemRoutes:
        """The ways between the user blocks and the owners of their items."""
        with self.storage.active():
            return ItemRoutes(self.by_user, self.items)

    @property
    def columns(self) -> tuple[pa.Schema, Metadata]:
        """The schema and the metadata of a frame that would be packed into this matrix again."""
        layout = self.layout
        fields = [("user", layout.user), ("item", layout.item), ("rating", pa.float32())]
        schema = pa.schema([*fields, ("time", pa.float64())] if layout.timed else fields)
        return schema, {"rating": Log.metadata(self.summary.kind, layout.repeats)}

    def to_frame(self, events: bool = False) -> Any:
        """user, item, rating[, time in seconds], with a row for each pair, or for each of the `events`."""
        schema, metadata = self.columns

        def tables(block: Block) -> Iterator[pa.Table]:
            cells = block.entries()
            for start in range(0, len(cells), _EXPORT_ROWS):
                part = slice(start, start + _EXPORT_ROWS)
                pairs = [cells.row_ids.take(cells.rows[part]), cells.column_ids.take(cells.columns[part])]
                times = [] if cells.times is None else [cells.times[part]]
                yield pa.table([*pairs, cells.values[part], *times], schema=schema)

        return to_frame(self.events if events else self.by_user, tables, schema, metadata)

    def unrated_frame(self) -> Any:
        """user, item for each of the `unrated` pairs."""
        assert self.unrated

        def table(block: Block) -> pa.Table:
            users, items = block.row_ids.take(block.cells.rows), block.column_ids.take(block.cells.indices)
            return pa.table({"user": users, "item": items})

        return frame_of_tables(self.unrated.map(table))

    def release_grids(self) -> None:
        while self._grids:
            self._grids.popitem()[1].release()

    def close(self) -> None:
        self.storage.release()

    def __enter__(self) -> "RatingMatrix":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<RatingMatrix: {self.summary}>"


def _not_among(unrated: Block, rated: Block) -> Block:
    return unrated.where(rated.find(unrated) < 0).merged("sum")


def _count_users(block: Block) -> keyed.Columns:
    return {"count": count_keys(block.cells.indices, block.cells.width)}


def _post_columns(
    of_columns: Callable[..., keyed.Columns], blocks: int, block: Block, *others: Any
) -> Iterator[tuple[int, pa.Table]]:
    return keyed.to_every_owner(pa.table({"id": block.column_ids, **of_columns(block, *others)}), blocks)


def _sum_counts(id_type: pa.DataType, inbox: Iterable[pa.Table]) -> pa.Table:
    pieces = list(inbox)
    return _combined(ids.union([pa.array([], id_type), *map(keyed.ids_of, pieces)])[0], pieces, {})


def _combined(own: pa.Array, pieces: Iterable[pa.Table], combine: Mapping[str, np.ufunc]) -> pa.Table:
    """A row for each of these ids, from its rows in the pieces."""
    rows = pa.concat_tables(pieces)
    places = ids.positions(keyed.ids_of(rows), own)
    order, starts = group_by(places + 1, len(own) + 1)  # those of no id come first
    return pa.table(
        {"id": own}
        | {
            name: combine.get(name, np.add).reduceat(rows[name].to_numpy()[order], starts[1:-1])
            for name in rows.column_names[1:]
        }
    )
