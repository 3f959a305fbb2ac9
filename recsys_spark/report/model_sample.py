"""What the page shows of a fitted model, gathered in one job: some items' vectors and some users' lists."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import ids, keyed
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.tiles import broadcast_tiles
from recsys_spark.evaluation.overview import most_popular
from recsys_spark.fitting.model import Model
from recsys_spark.scoring.chain import ListMaker
from recsys_spark.scoring.rules import Rules
from recsys_spark.scoring.users import Users

_USERS, _ROWS, _MAPPED = 4, 6, 400
_LEAST_HISTORY = 5  # the items in a history that says something about a taste


@dataclass(frozen=True)
class ExampleList:
    """One user's history beside their list."""

    order: tuple[int, int]  # by which the same users are chosen however the log is cut
    user: str
    history_length: int
    history: list[tuple[str, float]]  # titles and values: the latest first or, with no times, the highest
    picks: list[tuple[str, str]]  # titles, each with a note if it is a fallback or the user's own


@dataclass(frozen=True)
class ModelSample:
    details: dict[str, Any]
    examples: list[ExampleList]
    items: pa.Table | None  # id, count, vector[, title] of the most popular


def sample_model(model: Model, top: int, keep_seen: bool = False) -> ModelSample:
    fitted, vectors = model.fitted, model.vectors("items")
    name, scorer, length = fitted.name, fitted.scorer, min(top, _ROWS)
    catalogue, rules = model.ratings.summary.items, Rules(keep_seen=keep_seen)

    def gather(
        users: Users, tiles: Iterable[pa.Table], *mapped: pa.Table
    ) -> tuple[list[ExampleList], list[pa.Table]]:
        history = users.history
        counts, hashes = history.cells.counts, ids.hashes(history.row_ids)
        dullness = (counts < _LEAST_HISTORY) + 2 * (counts == catalogue)  # who has everything gets no list
        rows = np.lexsort((hashes, dullness))[:_USERS]
        shown = [_shown_history(history, row) for row in rows]
        wanted = pa.concat_arrays([history.column_ids[:0], *(items for items, _ in shown)])
        maker = ListMaker(name, scorer, users.only(np.sort(rows)), history.row_ids.take(rows), length, rules)
        titles: dict[Any, str] = {}
        for tile in tiles:
            maker.consider(tile)
            named = tile.filter(ids.are_in(keyed.ids_of(tile), wanted))
            titles |= dict(zip(named["id"].to_pylist(), labels_of(named), strict=True))
        lists = maker.finish()
        columns = ids.positions(keyed.ids_of(lists.items), history.column_ids)
        is_own = history.take_rows(rows).cells.find(lists.users, columns) >= 0
        notes = np.where(is_own, "again", np.where(lists.is_fallback, lists.labels.to_pylist(), ""))
        picks = list(zip(labels_of(lists.items), notes.tolist(), strict=True))
        examples = [
            ExampleList(
                (int(dullness[row]), int(hashes[row])),
                str(history.row_ids[row].as_py()),
                int(counts[row]),
                [
                    (titles.get(item, str(item)), value)
                    for item, value in zip(items.to_pylist(), values, strict=True)
                ],
                [picks[slot] for slot in np.flatnonzero(lists.users == place)],
            )
            for place, (row, (items, values)) in enumerate(zip(rows, shown, strict=True))
        ]
        return examples, [most_popular(table, _MAPPED) for table in mapped if "vector" in table.column_names]

    parts = fitted.users.map(gather, broadcast_tiles(fitted.items), *([vectors] if vectors else [])).collect()
    examples = sorted((example for own, _ in parts for example in own), key=lambda example: example.order)
    tables = [table for _, own in parts for table in own]
    items = most_popular(pa.concat_tables(tables), _MAPPED) if tables else None
    return ModelSample(model.details, examples[:_USERS], items)


def labels_of(items: pa.Table) -> list[str]:
    """Each item's title or, where it has none, its id."""
    titles = items["title"].to_pylist() if "title" in items.column_names else [None] * len(items)
    return [title or str(item) for title, item in zip(titles, items["id"].to_pylist(), strict=True)]


def _shown_history(history: Block, row: int) -> tuple[pa.Array, list[float]]:
    span = history.cells.span(row)
    values = history.cells.values[span]
    first = np.lexsort([-values] if history.times is None else [-values, -history.times[span]])[:_ROWS]
    return history.column_ids.take(history.cells.indices[span][first]), values[first].tolist()
