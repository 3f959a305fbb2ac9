"""The best users for each item: the search for lists, with the two sides changing places."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import ids, keyed
from recsys_spark.blocks.tiles import broadcast_tiles
from recsys_spark.blocks.top_k import TopK
from recsys_spark.engine.frames import to_frame
from recsys_spark.errors import InputError
from recsys_spark.kernels.selection import EMPTY
from recsys_spark.neighbors.problem import merged
from recsys_spark.scoring.content import ContentScorer, are_described
from recsys_spark.scoring.fitted import Fitted
from recsys_spark.scoring.lists import Source, served_by
from recsys_spark.scoring.rules import Filter, Rules, check_top
from recsys_spark.scoring.scorer import Scorer, Wanted
from recsys_spark.scoring.users import Users

log = logging.getLogger(__name__)

_SLOTS_AT_ONCE = 1 << 22
_Partial = tuple[pa.Array, TopK]  # some items, and their best among one block's users


def audiences(model: Fitted, top: int, to: str | None, only: Filter, keep_seen: bool) -> Any:
    """`item, rank, user, score[, title]`, computed now. An item that nobody has gets its users by content."""
    check_top(top)
    scorer, blocks = model.scorer, model.items.blocks
    items = only.applied_to(model.items)
    if to is not None:
        items = items.map(lambda table: table.filter(ids.are_in(keyed.ids_of(table), pa.array([to]))))
    elif not only.names_items:
        items = items.map(lambda table: table.filter(scorer.learned_from(table)))
    items, counts = items.checkpoint_and_report(lambda table: (len(table), _by_content(scorer, table).sum()))
    asked, by_content = np.sum(counts, axis=0)
    if to is not None and not asked:
        raise InputError(f"The model has no item '{to}' to find users for, or the rules leave it out.")
    users = model.with_profiles(Rules(runs_out_from=0)).users if by_content else model.users
    wanted = Wanted(top, keep_seen)

    def search(own: Users, tiles: Iterable[pa.Table]) -> Iterator[tuple[int, _Partial]]:
        served = own.only(np.flatnonzero(served_by(own.table) <= Source.FOLD_IN))
        for tile in tiles:
            for start in range(0, len(tile), step := max(_SLOTS_AT_ONCE // top, 1)):
                some = tile.slice(start, step)
                yield from _best(scorer, served, some.filter(scorer.learned_from(some)), wanted, blocks)
                yield from _best(ContentScorer(), own, some.filter(_by_content(scorer, some)), wanted, blocks)

    def tabulate(table: pa.Table, own: Users, parts: Iterable[_Partial]) -> pa.Table:
        names = keyed.ids_of(table)
        best = TopK.empty(len(table), top, own.history.row_ids[:0])
        scores, keys = merged(best, ((ids.positions(of, names), part) for of, part in parts)).ranked()
        rows, slots = np.nonzero(keys != EMPTY)
        ranks, found = (slots + 1).astype(np.int32), best.ids.take(keys[rows, slots])
        columns = {
            "item": names.take(rows),
            "rank": ranks,
            "user": found,
            "score": scores[rows, slots].astype(float),
        }
        titles = {"title": table["title"].take(rows)} if "title" in table.column_names else {}
        return pa.table(columns | titles)

    tables = items.map(tabulate, users, users.exchange(search, broadcast_tiles(items)))
    stored, reports = tables.checkpoint_and_report(lambda table: (table.schema, len(table)))
    log.info(f"Found {sum(rows for _, rows in reports):,} users for {asked:,} items.")
    return to_frame(stored, lambda table: [table], reports[0][0])


def _by_content(scorer: Scorer, items: pa.Table) -> np.ndarray:
    return are_described(items) & ~scorer.learned_from(items)


def _best(
    scorer: Scorer, users: Users, items: pa.Table, wanted: Wanted, blocks: int
) -> Iterator[tuple[int, _Partial]]:
    """One block's best users for each of these items, for the items' owners."""
    if not len(items) or not len(users.table):
        return
    best, names = scorer.audience(users, items, wanted), keyed.ids_of(items)
    owners = ids.owners(names, blocks)
    for block in np.unique(owners):
        rows = np.flatnonzero(owners == block)
        yield int(block), (names.take(rows), best.take(rows))
