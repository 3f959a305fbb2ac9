"""A rating log, read once and packed into blocks by user."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain
from operator import add, itemgetter

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from recsys_spark.blocks import ids, keyed
from recsys_spark.blocks.arrow import schema_of, tables_of, to_frame
from recsys_spark.blocks.block import Block, Entries, Repeats
from recsys_spark.blocks.decoding import Census, declared_kind, engine_columns, to_entries
from recsys_spark.blocks.grid import Grid, find_heavy
from recsys_spark.blocks.resources import choose_blocks, heavy_count
from recsys_spark.blocks.routes import Routes
from recsys_spark.blocks.sharded import Sharded
from recsys_spark.blocks.summary import measure_items, measure_users, summarise
from recsys_spark.kernels.packing import count_keys
from recsys_spark.storage.kinds import Kind

_EXPORT_ROWS = 1 << 20


@dataclass(frozen=True)
class Layout:
    """The types of a log's ids, and whether it has times."""

    user: pa.DataType
    item: pa.DataType
    timed: bool

    @classmethod
    def of(cls, log: DataFrame) -> "Layout":
        schema = schema_of(log)
        return cls(schema.field("user").type, schema.field("item").type, "time" in schema.names)

    def no_entries(self) -> Entries:
        return Entries.none(pa.array([], self.user), pa.array([], self.item), self.timed)


def pack_by_user(
    entries: Sharded[Iterable[Entries]], layout: Layout, blocks: int, repeats: Repeats
) -> Sharded[Block]:
    def post(chunks: Iterable[Entries]) -> Iterator[tuple[int, Entries]]:
        return chain.from_iterable(chunk.by_owner(blocks) for chunk in chunks)

    return entries.send(post, to=blocks).map(
        lambda pieces: Block.pack([layout.no_entries(), *pieces], repeats)
    )


def transposed(
    blocks: Sharded[Block], row_ids: Sharded[pa.Array], column_type: pa.DataType | None = None
) -> Sharded[Block]:
    """The columns as rows, in their owners' blocks, where each of `row_ids` has a row even if it is empty."""
    count = blocks.blocks

    def pack(own: pa.Array, pieces: Iterable[Entries]) -> Block:
        return Block.pack([Entries.none(own, pa.array([], column_type or own.type)), *pieces])

    return row_ids.map(pack, blocks.send(lambda block: block.entries().transposed().by_owner(count)))


class RatingMatrix:
    """Users by items, in blocks of whole users. It holds Spark's storage until `close`.

    `items` has each block's own items: `id`, and `count`, the number of users who have it.
    """

    def __init__(self, by_user: Sharded[Block], layout: Layout, kind: Kind, rows: int | None = None) -> None:
        self.layout = layout
        self.by_user, of_users = by_user.pin_reporting(partial(measure_users, kind))
        self.items, of_items = _count_items(self.by_user, layout).pin_reporting(measure_items)
        self.summary = summarise(kind, of_users, of_items)
        self.rows = rows or self.summary.ratings  # before repeated pairs were merged
        self._routes: Routes | None = None
        self._grids: dict[int, Grid] = {}

    @classmethod
    def pack(
        cls, log: DataFrame, *, width: int = 64, kind: Kind | None = None, blocks: int | None = None
    ) -> "RatingMatrix":
        """Pack a DataFrame of user, item[, rating][, time], in blocks sized for factors of `width` numbers.

        A pair that repeats gets the sum of its counts, or its latest rating (their mean if times tie).
        """
        columns = engine_columns(log)
        layout = Layout.of(columns)
        decoded = tables_of(columns).map(lambda tables: list(to_entries(tables)))
        chunks, parts = decoded.pin_reporting(
            lambda own: reduce(add, map(Census.of, [layout.no_entries(), *own]))
        )
        try:
            census = reduce(add, parts)
            kind = census.settle_kind(kind or declared_kind(log))
            blocks = blocks or choose_blocks(log.sparkSession, census.shape, width)
            return cls(pack_by_user(chunks, layout, blocks, repeats_of(kind)), layout, kind, census.rows)
        finally:
            chunks.release()

    @property
    def spark(self) -> SparkSession:
        return self.by_user.spark

    @property
    def blocks(self) -> int:
        return self.by_user.blocks

    def where(self, keep: Callable[[Block], np.ndarray]) -> "RatingMatrix":
        """A new matrix of the cells that `keep` marks in each block."""
        kept = self.by_user.map(lambda block: block.where(keep(block)))
        return RatingMatrix(kept, self.layout, self.summary.kind)

    def by_item(self, cells: Sharded[Block] | None = None) -> Sharded[Block]:
        """All of the matrix, or some `cells` of its blocks, with a row for each row of `items`."""
        return transposed(cells or self.by_user, self.items.map(keyed.ids_of), self.layout.user)

    def grid(self, width: int) -> Grid:
        """The matrix by user and by item, with the routes between them for factors of `width` numbers."""
        most = max(self.summary.most_per_user, self.summary.most_per_item)
        limit = heavy_count(self.spark, width)
        limit = limit if limit <= most else 0
        if limit not in self._grids:
            none = pa.array([], self.layout.user), pa.array([], self.layout.item)
            heavy = find_heavy(self.by_user, self.items, limit) if limit else none
            self._grids[limit] = Grid.build(self.by_user, self.items, *heavy)
        return self._grids[limit]

    def per_item(
        self, of_cells: Callable[[Block], np.ndarray], combine: np.ufunc, none: float
    ) -> Sharded[np.ndarray]:
        """A value for each cell, combined over each item's cells by a function such as `np.add`."""

        def of_columns(block: Block) -> np.ndarray:
            totals = np.full(block.cells.width, none)
            combine.at(totals, block.cells.indices, of_cells(block))
            return totals

        return _over_blocks(self.by_user, self.layout, of_columns, combine, none).map(itemgetter(1))

    @property
    def routes(self) -> Routes:
        """The ways between the user blocks and the owners of their items."""
        self._routes = self._routes or Routes(self.by_user, self.items)
        return self._routes

    def to_frame(self) -> DataFrame:
        """user, item, rating[, time in seconds], with one row per pair."""
        layout = self.layout
        fields = [("user", layout.user), ("item", layout.item), ("rating", pa.float32())]
        schema = pa.schema([*fields, ("time", pa.float64())] if layout.timed else fields)

        def tables(block: Block) -> Iterator[pa.Table]:
            cells = block.entries()
            for start in range(0, len(cells), _EXPORT_ROWS):
                part = slice(start, start + _EXPORT_ROWS)
                pairs = [cells.row_ids.take(cells.rows[part]), cells.column_ids.take(cells.columns[part])]
                times = [] if cells.times is None else [cells.times[part]]
                yield pa.table([*pairs, cells.values[part], *times], schema=schema)

        return to_frame(self.by_user, tables, schema)

    def release_grids(self) -> None:
        while self._grids:
            self._grids.popitem()[1].release()

    def close(self) -> None:
        self.release_grids()
        if self._routes:
            self._routes.release()
        self.by_user.release()
        self.items.release()

    def __enter__(self) -> "RatingMatrix":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def repeats_of(kind: Kind) -> Repeats:
    return "sum" if kind == "counts" else "latest"


def _count_items(by_user: Sharded[Block], layout: Layout) -> Sharded[pa.Table]:
    counts = _over_blocks(
        by_user, layout, lambda block: count_keys(block.cells.indices, block.cells.width), np.add, 0
    )
    return counts.map(lambda own: pa.table(list(own), ["id", "count"]))


def _over_blocks(
    by_user: Sharded[Block],
    layout: Layout,
    of_columns: Callable[[Block], np.ndarray],
    combine: np.ufunc,
    none: float,
) -> Sharded[tuple[pa.Array, np.ndarray]]:
    """Each block's own items, and every block's value for them combined, in the type of `none`."""
    blocks = by_user.blocks

    def post(block: Block) -> Iterator[tuple[int, pa.Table]]:
        return keyed.by_owner(pa.table({"id": block.column_ids, "value": of_columns(block)}), blocks)

    def total(inbox: Iterable[pa.Table]) -> tuple[pa.Array, np.ndarray]:
        pieces = list(inbox)
        own, places = ids.union([pa.array([], layout.item), *map(keyed.ids_of, pieces)])
        totals = np.full(len(own), none)
        for piece, place in zip(pieces, places[1:], strict=True):
            totals[place] = combine(totals[place], piece["value"].to_numpy())
        return own, totals

    return by_user.send(post).map(total)
