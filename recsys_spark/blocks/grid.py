"""A matrix held both ways round, with the routes that bring each block the rows that it needs.

A block needs one row of the other side for each distinct column that it has. A heavy row, one with too
many entries for that, is left empty in its own block. Its entries are used where their columns live,
and only their partial normal equations travel.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.blocks import ids, keyed
from recsys_spark.blocks.block import Block, Entries
from recsys_spark.blocks.routing import RoutingTable
from recsys_spark.engine.plan import Sharded
from recsys_spark.kernels.packing import count_keys, mark_groups
from recsys_spark.kernels.sparse import Csr

# Between two checkpoints.
_SHUFFLED_ROWS = 1 << 25  # 8 GB at rank 64
_MOST_STEPS = 20  # beyond which a lineage is slow to plan and to recover


@dataclass(frozen=True)
class GridBlock:
    """One block of rows, users or items."""

    cells: Csr  # own rows by needed columns
    counts: np.ndarray  # entries per row, heavy rows included
    heavy_rows: np.ndarray


@dataclass(frozen=True)
class PlacedBlock(GridBlock):
    """A block that is given all of the other side, one block's rows after another's."""

    places: np.ndarray  # of the needed columns among those rows

    @classmethod
    def among(cls, others: pa.Array, block: Block) -> "PlacedBlock":
        return cls(block.cells, block.cells.counts, np.empty(0, int), ids.positions(block.column_ids, others))


@dataclass(frozen=True)
class RoutedBlock(GridBlock):
    """A block with its routes to and from the blocks of the other side."""

    sends: RoutingTable  # the own rows that each block needs
    receives: RoutingTable  # the needed columns that each block owns
    heavy_columns: Csr  # every heavy row of the other side, by own rows
    heavy_column_owners: np.ndarray

    @classmethod
    def plan(
        cls,
        block: Block,
        counts: np.ndarray,
        heavy_rows: pa.Array,
        heavy_columns: pa.Array,
        number: int,
        blocks: int,
    ) -> "RoutedBlock":
        cells, column_ids = block.cells, block.column_ids
        is_heavy = ids.are_in(block.row_ids, heavy_rows)
        light_column = ~ids.are_in(column_ids, heavy_columns)

        # A heavy row goes to every block, since its own block does not know who needs it.
        wanted = np.zeros((len(cells), blocks + 1), bool)
        groups = np.where(light_column, ids.owners(column_ids, blocks), blocks).astype(np.int32)
        mark_groups(cells.indptr, cells.indices, groups, wanted)
        sends = [np.flatnonzero(wanted[:, other] | is_heavy).astype(np.int32) for other in range(blocks)]

        in_heavy_columns = Csr(np.zeros(1, np.int64), cells.indices[:0], cells.values[:0], len(cells))
        if len(heavy_columns):
            in_heavy_columns = cells.where(~light_column[cells.indices]).transposed()
            in_heavy_columns = in_heavy_columns.take_rows(ids.positions(heavy_columns, column_ids))
        if len(heavy_columns) or is_heavy.any():
            cells = cells.where(~is_heavy[cells.rows])
            used = np.flatnonzero(count_keys(cells.indices, cells.width))
            places = np.zeros(cells.width, np.int32)
            column_ids, (places[used], _) = ids.union([column_ids.take(used), heavy_columns])
            cells = cells.renumbered(places, len(column_ids))

        return cls(
            cells,
            counts,
            np.flatnonzero(is_heavy),
            RoutingTable(number, len(cells), sends),
            RoutingTable.to_owners(number, column_ids, blocks),
            in_heavy_columns,
            ids.owners(heavy_columns, blocks),
        )


@dataclass(frozen=True)
class SmallGrid:
    """A grid whose two sides are so small that they pass through the driver, and need no routes."""

    users: Sharded[PlacedBlock]
    items: Sharded[PlacedBlock]

    @classmethod
    def build(cls, by_user: Sharded[Block], by_item: Sharded[Block], items: Sharded[pa.Table]) -> "SmallGrid":
        own_ids = by_user.map(lambda block, table: (block.row_ids, keyed.ids_of(table)), items).collect()
        user_ids, item_ids = map(pa.concat_arrays, zip(*own_ids, strict=True))
        users = by_user.map(partial(PlacedBlock.among, item_ids)).checkpoint()
        return cls(users, by_item.map(partial(PlacedBlock.among, user_ids)).checkpoint())

    def release(self) -> None:
        self.users.release()
        self.items.release()


@dataclass(frozen=True)
class RoutedGrid:
    users: Sharded[RoutedBlock]
    items: Sharded[RoutedBlock]
    steps_per_checkpoint: int

    @classmethod
    def build(
        cls, by_user: Sharded[Block], items: Sharded[pa.Table], heavy_users: pa.Array, heavy_items: pa.Array
    ) -> "RoutedGrid":
        blocks = by_user.blocks

        def plan_users(block: Block, number: int) -> RoutedBlock:
            return RoutedBlock.plan(block, block.cells.counts, heavy_users, heavy_items, number, blocks)

        def post(block: Block) -> Iterator[tuple[int, Entries]]:
            block = block.without_times()  # no solver reads them
            if len(heavy_items):  # their blocks need only their entries of heavy users
                heavy_user = ids.are_in(block.row_ids, heavy_users)
                light_item = ~ids.are_in(block.column_ids, heavy_items)
                block = block.where(light_item[block.cells.indices] | heavy_user[block.cells.rows])
            return block.entries().transposed().by_owner(blocks)

        def plan_items(own: pa.Table, number: int, pieces: Iterable[Entries]) -> RoutedBlock:
            block = Block.pack([Entries.none(keyed.ids_of(own), heavy_users[:0]), *pieces])
            return RoutedBlock.plan(block, np.array(own["count"]), heavy_items, heavy_users, number, blocks)

        users, of_users = by_user.map(plan_users, by_user.numbers).checkpoint_and_report(_rows_held_and_sent)
        planned = items.map(plan_items, items.numbers, by_user.exchange(post))
        by_item, of_items = planned.checkpoint_and_report(_rows_held_and_sent)
        return cls(users, by_item, _steps_per_checkpoint(*np.sum(of_users + of_items, axis=0)))

    def release(self) -> None:
        self.users.release()
        self.items.release()


Grid = SmallGrid | RoutedGrid


def _rows_held_and_sent(routed: RoutedBlock) -> tuple[int, int]:
    sends = routed.sends
    return sends.size, sum(map(len, sends.rows_for)) - len(sends.rows_for[sends.block])


def _steps_per_checkpoint(held: int, sent_per_round: int) -> int:
    """Shuffle files pile up until a checkpoint. It writes the rows that are held, so it waits for many more."""
    rows_per_step = held + sent_per_round / 2
    return int(np.clip(max(_SHUFFLED_ROWS, 10 * held) / max(rows_per_step, 1), 2, _MOST_STEPS))


def find_heavy(by_user: Sharded[Block], items: Sharded[pa.Table], least: int) -> tuple[pa.Array, pa.Array]:
    """The heavy users and items. They are few: each holds a good part of one task's memory."""

    def own(block: Block, table: pa.Table) -> tuple[pa.Array, pa.Array]:
        heavy_items = pc.filter(keyed.ids_of(table), table["count"].to_numpy() >= least)
        return pc.filter(block.row_ids, block.cells.counts >= least), heavy_items

    users, heavy_items = zip(*by_user.map(own, items).collect(), strict=True)
    return ids.union(users)[0], ids.union(heavy_items)[0]
