"""A block of users, as the scorers take it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import ids, keyed
from recsys_spark.blocks.block import Block, Entries
from recsys_spark.scoring.segments import Memberships
from recsys_spark.scoring.terms import Side, Weights


@dataclass(frozen=True)
class Users:
    """What the model learned of some users, and their ratings, row for row."""

    table: pa.Table
    history: Block
    unrated: Block | None = None  # the items that they, or other users of the block, have but did not rate
    memberships: Memberships | None = None  # of the block's users that a user file describes, known or not

    @classmethod
    def without_history(cls, table: pa.Table, memberships: Memberships | None = None) -> "Users":
        names = keyed.ids_of(table)
        return cls(table, Block.pack([Entries.none(names, names[:0])]), memberships=memberships)

    @cached_property
    def seen(self) -> Block:
        """Every item that each user has, row for row."""
        return self._with_unrated.with_rows(self.history.row_ids)

    @property
    def everyone(self) -> pa.Array:
        """The ids of these users, and of those that only the user file has."""
        known = self.history.row_ids
        return ids.union([known, keyed.ids_of(self.memberships.table)])[0] if self.memberships else known

    def anyone(self, named: pa.Array) -> "Users":
        """For a scorer that knows nothing of users: these ids, known or not, each with all the items that they have."""
        return Users(
            pa.table({"id": named}), self._with_unrated.with_rows(named), memberships=self.memberships
        )

    @cached_property
    def _with_unrated(self) -> Block:
        if not self.unrated:
            return self.history
        both = self.history.entries(), self.unrated.entries()
        return Block.pack([replace(own, times=None, weights=None) for own in both])

    def holders_of(self, items: pa.Table) -> Block:
        """A row for each item, with the users who have it."""
        names = keyed.ids_of(items)
        return Block(names, self.history.row_ids, self.seen.cells_over(names).transposed())

    def by_items(self, values: np.ndarray) -> Side:
        """A weight for each of the users' own items."""
        return Side.of_weights(Weights(self.history.cells.with_values(values), self.history.column_ids))

    def in_segments(self, segments: int) -> Side:
        """A factor of 1 for each of the model's segments that a user is in."""
        if not segments or not self.memberships:
            return Side(np.zeros((len(self.table), segments), np.float32), np.zeros(len(self.table)))
        return Side(self.memberships.of(self.history.row_ids), np.zeros(len(self.table)))

    def with_columns(self, columns: keyed.Columns) -> "Users":
        return replace(self, table=pa.table(keyed.columns(self.table) | columns))

    def only(self, rows: np.ndarray) -> "Users":
        """The given rows. Scoring a few users then costs nothing for the rest."""
        return replace(self, table=self.table.take(rows), history=self.history.take_rows(rows))
