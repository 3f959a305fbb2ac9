"""Items as a search takes them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import ids, keyed

T = TypeVar("T")
GROUP = "group"  # a column of items that share a quota: a hash of what they have in common, or `NO_GROUP`


@dataclass(frozen=True)
class Tile:
    """Some items in order of id, with all that has been worked out from them.

    A batch job works that out for each tile and block of users. An open model has one tile, and keeps it.
    """

    table: pa.Table
    index: ids.Index
    shown: pa.Table  # the columns that a list keeps of its items
    allowed: np.ndarray | None = None  # whether each may be listed, if some may not
    _memory: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, items: "pa.Table | Tile") -> "Tile":
        if isinstance(items, Tile):
            return items
        table = keyed.in_order(items)
        return cls(table, ids.Index(keyed.ids_of(table)), _shown(table))

    def __len__(self) -> int:
        return len(self.index.ids)

    def remembered(self, key: Hashable, compute: Callable[[], T]) -> T:
        """A value that depends on `table` alone. Threads that race may each compute it."""
        if key not in self._memory:
            self._memory[key] = compute()
        return self._memory[key]

    def restricted(self, allowed: np.ndarray | None, groups: np.ndarray | None = None) -> "Tile":
        """The tile under the rules of one request."""
        shown = self.shown if groups is None else self.shown.append_column(GROUP, pa.array(groups))
        return Tile(self.table, self.index, shown, allowed, self._memory)

    def with_shown(self, name: str, column: pa.Array) -> "Tile":
        return Tile(
            self.table, self.index, self.shown.append_column(name, column), self.allowed, self._memory
        )

    def subset(self, key: Hashable, keep: Callable[[pa.Table], np.ndarray]) -> "Tile":
        """The items that `keep` marks, as a tile that remembers under this key."""

        def select() -> tuple[Any, Tile]:
            kept = keep(self.table)
            if kept.all():
                return slice(None), Tile(self.table, self.index, _shown(self.table))
            return kept, Tile.of(self.table.filter(kept))

        rows, tile = self.remembered(key, select)
        has_groups = self.shown.num_columns > tile.shown.num_columns
        groups = self.shown[GROUP].to_numpy()[rows] if has_groups else None
        return tile.restricted(None if self.allowed is None else self.allowed[rows], groups)


def _shown(table: pa.Table) -> pa.Table:
    return table.select([name for name in ("id", "title", "count", GROUP) if name in table.column_names])
