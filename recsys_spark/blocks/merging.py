"""New ratings added to a packed matrix."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import ids
from recsys_spark.blocks.block import Block, Entries
from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.blocks.packing import Layout
from recsys_spark.engine.frames import Batches
from recsys_spark.ingest.ids import spelling
from recsys_spark.kernels.hashing import mix
from recsys_spark.kernels.packing import take


def with_ids_like(batches: Batches, **types: pa.DataType) -> Batches:
    """Give the named id columns these types where every id keeps its spelling, and otherwise make them text."""
    types = {name: kind for name, kind in types.items() if batches.schema.field(name).type != kind}
    if not types:
        return batches

    def misfits(table: pa.Table) -> set[str]:
        return {name for name, kind in types.items() if not ids.fit_type(table[name], kind)}

    as_text = set().union(*batches.tables.map(lambda own: set().union(*map(misfits, own))).collect())

    def converted(table: pa.Table) -> pa.Table:
        for name, kind in types.items():
            column = spelling(table[name]).cast(pa.string() if name in as_text else kind)
            table = table.set_column(table.column_names.index(name), name, column)
        return table

    return batches.map(converted)


def merge(old: RatingMatrix, new: RatingMatrix, by_time: bool = False) -> RatingMatrix:
    """Both, in the id types of the new. Counts add up, and a new rating replaces an old one.

    A new row with no time happens at the latest moment of either. With `by_time`, rows that have times
    join as they would in one log, so the latest rating stays; but a row that the old have already is left out.
    """
    repeats = "net" if "net" in (old.layout.repeats, new.layout.repeats) else old.layout.repeats
    layout = replace(new.layout, timed=old.layout.timed, repeats=repeats)
    now = max(old.summary.now, new.summary.now)

    def both(before: Block, after: Block) -> Block:
        replacing = after
        if by_time and before.times is not None and after.times is not None:
            replacing, after = after.where(np.isinf(after.times)), after.where(~_are_among(after, before))
        if repeats == "latest" and replacing.size:
            before = before.where(replacing.find(before) < 0)
        added = np.full(after.size, now) if after.times is None else np.nan_to_num(after.times, neginf=now)
        return Block.pack([_retyped(before, layout), _retyped(replace(after, times=added), layout)])

    def joined(*blocks: Block) -> Block:
        return Block.pack([_retyped(block, replace(layout, timed=False)) for block in blocks])

    unrated = (
        old.unrated.map(joined, new.unrated) if old.unrated and new.unrated else old.unrated or new.unrated
    )
    return RatingMatrix(old.events.map(both, new.events), layout, old.summary.kind, unrated=unrated)


def fingerprint(rows: RatingMatrix) -> str:
    """A name for these rows, whatever their order and their blocks."""
    sums = rows.events.map(lambda block: int(_hashes(block).sum(dtype=np.uint64))).total()
    return f"{sums % 2**64:016x}"


def _hashes(block: Block) -> np.ndarray:
    """Of each entry's ids, value and time."""
    cells = block.cells
    users = np.repeat(mix(ids.hashes(block.row_ids)), cells.counts)
    hashes = mix(users ^ take(ids.hashes(block.column_ids), cells.indices)) + cells.values.view(np.uint32)
    return mix(hashes if block.times is None else mix(hashes) ^ block.times.view(np.uint64))


def _are_among(new: Block, old: Block) -> np.ndarray:
    """Which new entries, with a time, the old have. One that the new have more often is new that many times."""
    times = new.known_times
    since = times.min(initial=np.inf, where=np.isfinite(times))
    theirs, ours = np.sort(_hashes(old.masked(old.known_times >= since))), _hashes(new)
    order = np.argsort(ours, kind="stable")
    earlier = np.empty(len(ours), np.int64)
    earlier[order] = np.arange(len(ours)) - np.searchsorted(ours[order], ours[order])
    return earlier < np.searchsorted(theirs, ours, "right") - np.searchsorted(theirs, ours)


def _retyped(block: Block, layout: Layout) -> Entries:
    entries = (block if layout.timed else block.without_times()).entries()
    row_ids, column_ids = entries.row_ids.cast(layout.user), entries.column_ids.cast(layout.item)
    return replace(entries, row_ids=row_ids, column_ids=column_ids)
