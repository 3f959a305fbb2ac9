"""Blocks as a frame of bytes, which Spark saves and reads several times as fast as it does their numbers.

Each block is one Arrow IPC stream, cut into pieces. docs/model-format.md describes it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import keyed
from recsys_spark.blocks.block import Block
from recsys_spark.engine.backend import Metadata
from recsys_spark.engine.frames import Frame, plain_type, read_frame, to_frame
from recsys_spark.engine.plan import Sharded
from recsys_spark.kernels.sparse import Csr

_PIECE_BYTES = 1 << 13  # Spark holds 10,000 rows at a time, whatever their size
_PIECES_AT_ONCE = 1 << 12
_PIECES = pa.schema([("block", pa.int32()), ("piece", pa.int64()), ("bytes", pa.binary())])
_Run = tuple[int, int, pa.Buffer]  # a block's number, the number of a piece, and the bytes from there on


def packed_frame(tables: Sharded[pa.Table], types: pa.Schema, metadata: Metadata | None = None) -> Any:
    """It also has the columns of `types`. They are null, and tell what is inside without reading it."""
    empty = [field.with_type(plain_type(field.type)) for field in types]
    schema = pa.schema([*_PIECES, *empty])

    def pieces(table: pa.Table, block: int) -> Iterator[pa.Table]:
        content, step = _serialized(table), _PIECE_BYTES * _PIECES_AT_ONCE
        for start in range(0, len(content), step):
            part = content.slice(start, min(step, len(content) - start))
            offsets = np.append(np.arange(0, len(part), _PIECE_BYTES), len(part)).astype(np.int32)
            count = len(offsets) - 1
            cells = pa.Array.from_buffers(pa.binary(), count, [None, pa.py_buffer(offsets), part])
            own = np.full(count, block, np.int32), np.arange(count) + start // _PIECE_BYTES, cells
            yield pa.table([*own, *(pa.nulls(count, field.type) for field in empty)], schema=schema)

    return to_frame(tables.map(pieces, tables.numbers), iter, schema, metadata)


def is_packed(frame: Frame) -> bool:
    return frame.columns[: len(_PIECES)] == _PIECES.names


def unpacked(frame: Frame, blocks: int) -> Sharded[list[pa.Table]]:
    """The tables of a `packed_frame` as they were, shared out among this many blocks."""

    def post(tables: Iterable[pa.Table]) -> Iterator[tuple[int, _Run]]:
        for batch in (batch for table in tables for batch in table.to_batches() if len(batch)):
            owners, places, cells = batch["block"].to_numpy(), batch["piece"].to_numpy(), batch["bytes"]
            starts = np.flatnonzero(np.append(True, (np.diff(owners) != 0) | (np.diff(places) != 1)))
            offsets = np.frombuffer(cells.buffers()[1], np.int32)[cells.offset :]
            for start, stop in zip(starts, [*starts[1:], len(batch)], strict=True):
                run = cells.buffers()[2].slice(offsets[start], offsets[stop] - offsets[start])
                yield int(owners[start]) % blocks, (int(owners[start]), int(places[start]), run)

    def rebuild(runs: Iterable[_Run]) -> list[pa.Table]:
        parts: dict[int, dict[int, pa.Buffer]] = defaultdict(dict)
        for block, place, run in runs:
            parts[block][place] = run
        return [pa.ipc.open_stream(b"".join(map(own.pop, sorted(own)))).read_all() for own in parts.values()]

    return read_frame(frame, *_PIECES.names).tables.exchange(post, to=blocks).map(rebuild)


def unpacked_by_id(frame: Frame, saved: int, blocks: int) -> Sharded[pa.Table]:
    """The rows of that many `saved` tables with an `id`, each in its id's block."""
    tables = unpacked(frame, blocks)
    if saved == blocks:
        return tables.map(lambda own: own[0])

    def post(own: list[pa.Table]) -> Iterator[tuple[int, pa.Table]]:
        return (message for table in own for message in keyed.to_every_owner(table, blocks))

    return tables.exchange(post).map(lambda pieces: keyed.in_order(pa.concat_tables(pieces)))


def as_row(block: Block) -> pa.Table:
    """One row, with each of the block's arrays as a list."""
    cells = block.cells
    arrays = {"users": block.row_ids, "items": block.column_ids}
    arrays |= {"starts": cells.indptr, "columns": cells.indices, "ratings": cells.values}
    arrays |= {} if block.times is None else {"times": block.times}
    return pa.table({name: pa.LargeListArray.from_arrays([0, len(own)], own) for name, own in arrays.items()})


def as_block(row: pa.Table) -> Block:
    """The reverse of `as_row`. It copies the arrays, since kernels take only writable ones."""
    users, items, *numbers = (column.chunk(0).flatten() for column in row.columns)
    starts, columns, ratings, *times = map(np.array, numbers)
    users, items = (pa.concat_arrays([each]) for each in (users, items))  # or they would keep the row alive
    return Block(users, items, Csr(starts, columns, ratings, len(items)), *times)


def _serialized(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()
