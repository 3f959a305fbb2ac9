"""Broadcast a table of items to every user block, in tiles."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import keyed
from recsys_spark.blocks.block import Block
from recsys_spark.engine.plan import Sharded
from recsys_spark.kernels.sparse import Csr

T = TypeVar("T")

# A block goes through all of its users' ratings once for each tile, so tiles are as large as is safe.
_TILES_PER_TASK, _MOST_BYTES = 24, 1 << 28


def broadcast_tiles(tables: Sharded[pa.Table]) -> Sharded[Iterator[pa.Table]]:
    """In every block, all the rows of `tables`, as a stream of tiles of bounded size in no fixed order.

    There is always a tile, if only an empty one.
    """
    if tables.blocks == 1 and tables.backend.shares_memory:
        return tables.broadcast(lambda table: [table])
    size = int(min(tables.backend.task_bytes / _TILES_PER_TASK, _MOST_BYTES))

    def cut(table: pa.Table) -> Iterator[pa.Table]:
        rows = max(len(table) * size // max(table.nbytes, 1), 1)
        for start in range(0, max(len(table), 1), rows):
            # A slice would be pickled with all of its parent.
            yield (
                table if rows >= len(table) else table.take(np.arange(start, min(start + rows, len(table))))
            )

    return tables.broadcast(cut).map(partial(_joined, size))


def with_known(
    rows: Sharded[Block], others: Sharded[pa.Table], function: Callable[[Csr, pa.Table], T]
) -> Sharded[T]:
    """`function(cells, their columns' table)` in each block, without the columns that `others` lacks."""

    def run(block: Block, tiles: Iterable[pa.Table]) -> T:
        table = keyed.gather(tiles, block.column_ids)
        if not table["id"].null_count:
            return function(block.cells, table)
        table = table.filter(table["id"].is_valid())
        return function(block.cells_over(keyed.ids_of(table)), table)

    return rows.map(run, broadcast_tiles(others))


def _joined(size: int, tiles: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Join small tiles: the larger a tile, the more of it a search for the best can skip."""
    waiting: list[pa.Table] = []
    for tile in tiles:
        waiting.append(tile)
        if sum(each.nbytes for each in waiting) >= size // 2:
            yield pa.concat_tables(waiting).combine_chunks()
            waiting = []
    if waiting:
        yield pa.concat_tables(waiting).combine_chunks()
