"""A rating matrix as a frame of bytes, which Spark saves and reads several times as fast as a row per rating.

Each block is one Arrow IPC stream, cut into pieces. docs/model-format.md describes it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.block import Block
from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.blocks.packing import Layout, pack_by_user
from recsys_spark.engine.frames import Frame, read_frame, to_frame
from recsys_spark.engine.plan import Sharded
from recsys_spark.kernels.sparse import Csr

_PIECE_BYTES = 1 << 13  # Spark holds 10,000 rows at a time, whatever their size
_PIECES_AT_ONCE = 1 << 12
_PIECES = pa.schema([("block", pa.int32()), ("piece", pa.int64()), ("bytes", pa.binary())])


def packed_frame(ratings: RatingMatrix) -> Any:
    """Its other columns are the log's. They are empty, and only give the types."""
    types, metadata = ratings.columns

    def pieces(numbered: tuple[Block, int]) -> Iterator[pa.Table]:
        content, step = _serialized(numbered[0]), _PIECE_BYTES * _PIECES_AT_ONCE
        for start in range(0, len(content), step):
            part = content.slice(start, min(step, len(content) - start))
            offsets = np.append(np.arange(0, len(part), _PIECE_BYTES), len(part)).astype(np.int32)
            count = len(offsets) - 1
            cells = pa.Array.from_buffers(pa.binary(), count, [None, pa.py_buffer(offsets), part])
            own = [np.full(count, numbered[1], np.int32), np.arange(count) + start // _PIECE_BYTES, cells]
            yield pa.table([*own, *(pa.nulls(count, kind) for kind in types.types)], schema=schema)

    schema, events = pa.schema([*_PIECES, *types]), ratings.events
    return to_frame(events.map(lambda *both: both, events.numbers), pieces, schema, metadata)


def saved_blocks(frame: Frame, blocks: int) -> Sharded[list[Block]]:
    """The blocks of a `packed_frame` as they were, shared out among this many."""

    def post(tables: Iterable[pa.Table]) -> Iterator[tuple[int, tuple[int, int, pa.Buffer]]]:
        for batch in (batch for table in tables for batch in table.to_batches() if len(batch)):
            owners, places, cells = batch["block"].to_numpy(), batch["piece"].to_numpy(), batch["bytes"]
            starts = np.flatnonzero(np.append(True, (np.diff(owners) != 0) | (np.diff(places) != 1)))
            offsets = np.frombuffer(cells.buffers()[1], np.int32)[cells.offset :]
            for start, stop in zip(starts, [*starts[1:], len(batch)], strict=True):
                run = cells.buffers()[2].slice(offsets[start], offsets[stop] - offsets[start])
                yield int(owners[start]) % blocks, (int(owners[start]), int(places[start]), run)

    def rebuild(runs: Iterable[tuple[int, int, pa.Buffer]]) -> list[Block]:
        parts: dict[int, dict[int, pa.Buffer]] = defaultdict(dict)
        for block, place, run in runs:
            parts[block][place] = run
        return [_parsed(b"".join(map(own.pop, sorted(own)))) for own in parts.values()]

    return read_frame(frame, *_PIECES.names).tables.exchange(post, to=blocks).map(rebuild)


def repacked(saved: Sharded[list[Block]], count: int, layout: Layout) -> Sharded[Block]:
    """One block in each place, from the `count` that were saved."""
    if count == saved.blocks:
        return saved.map(lambda own: own[0])
    return pack_by_user(saved.map(lambda own: map(Block.entries, own)), layout, saved.blocks)


def _serialized(block: Block) -> pa.Buffer:
    cells = block.cells
    arrays = {
        "users": block.row_ids,
        "items": block.column_ids,
        "starts": cells.indptr,
        "columns": cells.indices,
    }
    arrays |= {"ratings": cells.values} | ({} if block.times is None else {"times": block.times})
    row = pa.table({name: pa.LargeListArray.from_arrays([0, len(own)], own) for name, own in arrays.items()})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, row.schema) as writer:
        writer.write_table(row)
    return sink.getvalue()


def _parsed(content: bytes) -> Block:
    row = pa.ipc.open_stream(content).read_next_batch()
    users, items, *numbers = (column.flatten() for column in row.columns)
    starts, columns, ratings, *times = map(np.array, numbers)
    # The ids are copied too, so that they do not keep all of the content alive.
    return Block(
        pa.concat_arrays([users]),
        pa.concat_arrays([items]),
        Csr(starts, columns, ratings, len(items)),
        *times,
    )
