"""An open model's users, and its visitors, each as a block of one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import ids, keyed
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.engine.plan import Sharded, meanwhile
from recsys_spark.errors import InputError, option
from recsys_spark.fitting.folding import Folding, changed_users
from recsys_spark.fitting.loading import SavedModel
from recsys_spark.fitting.visitors import NEW_USER, visit_times, without_repeats
from recsys_spark.kernels.packing import starts_of, take
from recsys_spark.kernels.sparse import Csr
from recsys_spark.scoring.segments import Memberships
from recsys_spark.scoring.tile import Tile
from recsys_spark.scoring.users import Users
from recsys_spark.store.models import reading_tables

Attributes = Mapping[str, Any] | None
_VISITOR = pa.array([NEW_USER])


class People:
    def __init__(self, saved: SavedModel) -> None:
        layout = self._layout = saved.layout

        def histories() -> list[Block]:
            return [block.merged(layout.repeats) for block in saved.events().collect()[0]]

        with reading_tables(saved.path), meanwhile(histories) as reading:
            self.model, unrated = saved.loaded(self._ratings, lazy=True), saved.unrated()
        (tables,), user_file = self.model.tables.collect(), self.model.inputs.user_file
        self._table, self.items = tables.users, Tile.of(tables.items)
        self._history = _stacked(reading.result(), self.items.index.ids)
        self._unrated = unrated.collect()[0] if unrated else None
        self._index = ids.Index(keyed.ids_of(tables.users))
        self._rows = ids.positions(self._index.ids, self._history.row_ids)
        self._nobody = Users(tables.users.slice(0, 0), self._history.take_rows(self._rows[:0]))
        self._unrated_index = self._unrated and ids.Index(self._unrated.row_ids)
        self._described = user_file.tables.collect()[0] if user_file else None
        self._described_index = None if self._described is None else ids.Index(keyed.ids_of(self._described))
        self._sums: dict[Any, Any] = {}

    @property
    def example(self) -> Any:
        """The id of a user whose history is of a middling length."""
        counts = self._history.cells.counts[self._rows]
        return self._index.ids[np.argpartition(counts, len(counts) // 2)[len(counts) // 2]].as_py()

    def user(self, name: str, attributes: Attributes) -> tuple[Users, pa.Array]:
        """The block to score, and the id to ask for."""
        users = self._nobody
        if (row := self._index.places.get(name)) is not None:
            users = Users(self._table.slice(row, 1), self._history.row(self._rows[row]))
        if (
            self._unrated
            and self._unrated_index
            and (own := self._unrated_index.places.get(name)) is not None
        ):
            users = replace(users, unrated=self._unrated.row(own))
        asked = pa.array([name]) if row is None else users.history.row_ids
        return self._with_segments(users, name, asked, attributes), asked

    def visitor(self, liked: Sequence[Any], attributes: Attributes) -> tuple[Users, pa.Array]:
        """A visitor is folded in by the method's own plan, which runs on this one row."""
        model, places = self.model, self.items.index.places
        rows = np.array(
            without_repeats([places[item] for item in ids.as_texts(liked) if item in places]), int
        )
        if not len(rows):
            return self.user(NEW_USER, attributes)
        order, summary, scorer = np.argsort(rows), model.trained_on, model.scorer
        items, times = self.items.table.take(rows[order]), visit_times(len(rows), summary)
        cells = Csr.of_dense(np.full((1, len(rows)), summary.liked, np.float32))
        block = Block(_VISITOR, keyed.ids_of(items), cells, None if times is None else times[order])
        own, method = self._single(items), model.trained.method
        folding = Folding(
            of_users=True,
            rows=self._single(block),
            others=self._single(self.items.table).map(scorer.known_items),
            needed=own.map(scorer.known_items),
            own=self._single(self._table),
            fitted=lambda: model.ratings.by_user,
            scorer=scorer,
            summary=summary,
            for_lists=True,
            sums=self._sums,
        )
        (table,) = changed_users(folding, method._fold, own if method.personal else None).collect()
        # Over all of the items, like every other history, so that no scorer has to look its columns up.
        cells = cells.renumbered(rows[order].astype(np.int32), len(self.items))
        history = Block(_VISITOR, self.items.index.ids, cells, block.times)
        return self._with_segments(Users(table, history), NEW_USER, _VISITOR, attributes), _VISITOR

    def _with_segments(self, users: Users, name: str, asked: pa.Array, attributes: Attributes) -> Users:
        user_file = self.model.inputs.user_file
        if not user_file:
            if attributes:
                raise InputError(
                    f"The model was trained without {option('user_info')}, so it knows no attributes."
                )
            return users
        assert self._described is not None and self._described_index
        if attributes:
            cells = {column: [value] for column, value in attributes.items()}
            table = user_file.segments.of(pa.table(cells | {"id": asked}))
        else:
            row = self._described_index.places.get(name)
            table = self._described.slice(row or 0, row is not None)
        return replace(users, memberships=Memberships(table, user_file.segments.size))

    def _ratings(self) -> RatingMatrix:
        """The log as the batch job has it, for the few requests that read all of it."""
        block = self._history.take_rows(self._rows)
        compact = block.where(np.ones(block.size, bool))
        return RatingMatrix(self._single(compact), self._layout, self.model.trained_on.kind)

    def _single(self, value: Any) -> Sharded[Any]:
        return Sharded.single(self.model.tables.backend, value)


def _stacked(blocks: list[Block], column_ids: pa.Array) -> Block:
    """The rows of all the blocks, one after another, over the same columns."""
    places = [ids.positions(block.column_ids, column_ids) for block in blocks]
    cells = Csr(
        starts_of(np.concatenate([block.cells.counts for block in blocks])),
        np.concatenate([take(own, block.cells.indices) for own, block in zip(places, blocks, strict=True)]),
        np.concatenate([block.cells.values for block in blocks]),
        len(column_ids),
    )
    times = None if blocks[0].times is None else np.concatenate([block.known_times for block in blocks])
    return Block(pa.concat_arrays([block.row_ids for block in blocks]), column_ids, cells, times)
