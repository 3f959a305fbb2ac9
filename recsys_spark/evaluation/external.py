"""External recommendations: lists that were made elsewhere, brought into the form of a model's."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.blocks import ids
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.decoding import Log, LogStatistics, to_entries
from recsys_spark.blocks.packing import pack_by_user
from recsys_spark.engine.frames import Frame, read_frame, require_columns
from recsys_spark.engine.plan import Sharded
from recsys_spark.errors import InputError
from recsys_spark.kernels.ranks import places_in_rows
from recsys_spark.scoring.lists import Lists, Source

ORDERS = {"rank": 1.0, "score": -1.0}  # the sign that puts the best lowest


def pack_lists(lists: Frame, blocks: int) -> Sharded[Block]:
    """Checkpoint a table of user, item, and rank or score. A block's `times` hold the order, best lowest."""
    require_columns(lists, "user", "item")
    order = next((name for name in ORDERS if name in lists.columns), None)
    if order is None:
        raise InputError(f"Lists need a column rank or score. These have: {', '.join(lists.columns)}.")
    # As times, the scores keep double precision: as ratings, close ones would tie.
    rows = read_frame(lists, "user", "item", order, types={order: pa.float64()})
    log = Log(rows.map(lambda table: table.set_column(2, "time", pc.multiply(table[2], ORDERS[order]))))

    def count_missing(block: Block) -> int:
        return LogStatistics.of(block.entries()).without_id + int(np.isneginf(block.known_times).sum())

    entries = log.batches.tables.map(to_entries)
    packed, missing = pack_by_user(entries, log.layout(), blocks).checkpoint_and_report(count_missing)
    if any(missing):
        packed.release()
        raise InputError(
            f"In the lists, {sum(missing):,} ids, ranks or scores are missing. Drop those rows first."
        )
    return packed


def lists_for(users: pa.Array, block: Block, top: int) -> Lists:
    """The first `top` slots of these users' lists. Ties go by id, and a repeated item wastes its slot."""
    cells, order = block.cells, block.known_times
    entries, ranks = np.lexsort((order, cells.rows)), places_in_rows(cells) + 1
    owners = ids.positions(block.row_ids, users)[cells.rows].astype(np.int64)
    slots = np.flatnonzero((owners >= 0) & (ranks <= top))
    _, firsts = np.unique(owners[slots] * cells.width + cells.indices[entries[slots]], return_index=True)
    slots = slots[np.sort(firsts)]
    slots = slots[np.argsort(owners[slots], kind="stable")]
    items, picks = pa.table({"id": block.column_ids}), cells.indices[entries[slots]]
    sources = np.full(len(slots), Source.MODEL, np.int8)
    return Lists(owners[slots], ranks[slots], items, picks, -order[entries[slots]], sources, "given")
