"""Stream every item tile past each user block."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.resources import task_bytes
from recsys_spark.blocks.sharded import Sharded

# A block goes through all of its users' ratings once for each tile, so tiles are as large as is safe.
_TILES_PER_TASK, _MOST_BYTES = 24, 1 << 28


def sweep(tables: Sharded[pa.Table]) -> Sharded[Iterator[pa.Table]]:
    """In every block, all the rows of `tables`, as a stream of tiles of bounded size in no fixed order.

    There is always a tile, if only an empty one.
    """
    blocks, size = tables.blocks, int(min(task_bytes(tables.spark) / _TILES_PER_TASK, _MOST_BYTES))

    def post(table: pa.Table) -> Iterator[tuple[int, pa.Table]]:
        rows = max(len(table) * size // max(table.nbytes, 1), 1)
        for start in range(0, max(len(table), 1), rows):
            # A slice would be pickled with all of its parent.
            tile = (
                table if rows >= len(table) else table.take(np.arange(start, min(start + rows, len(table))))
            )
            yield from ((block, tile) for block in range(blocks))

    return tables.send(post).map(partial(_joined, size))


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
