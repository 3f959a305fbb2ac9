"""An open model's items, and the rules of one request as a mask over them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import ids, keyed
from recsys_spark.blocks.block import Block
from recsys_spark.kernels.sparse import Csr
from recsys_spark.scoring.item_file import ItemFile
from recsys_spark.scoring.rules import (
    Filter,
    Rules,
    Supply,
    check_listable,
    commonest,
    editors_items,
    groups_of,
)
from recsys_spark.scoring.tile import Tile

_REMEMBERED = 256  # conditions and columns


class Catalogue:
    def __init__(self, tile: Tile, file: ItemFile | None) -> None:
        self.tile, self._file = tile, file
        self._is_rated = keyed.numbers_of(tile.table, "count") > 0
        self._matching = lru_cache(_REMEMBERED)(self._match)
        self._groups = lru_cache(_REMEMBERED)(self._group)

    def rows(self, items: Iterable[Any]) -> np.ndarray:
        """The rows of those of these items that it has."""
        places = self.tile.index.places
        return np.array([places[item] for item in ids.as_texts(items) if item in places], np.int64)

    def unknown(
        self, items: Sequence[str], allow: Iterable[str] | None, deny: Iterable[str] | None
    ) -> list[Any]:
        """Those of these items that it lacks and the rules let through, in order, and in its ids' type if they fit."""
        kept = set(items).intersection(items if allow is None else allow).difference(deny or ())
        names, kind = (
            pa.array([item for item in kept if item not in self.tile.index.places], pa.string()),
            self.tile.index.ids.type,
        )
        return sorted((names.cast(kind) if ids.fit_type(names, kind) else names).to_pylist())

    def listed(self, items: Sequence[Any]) -> tuple[str, ...]:
        """An editor's list, all of which it must have."""
        if not len(items):
            return ()
        names = editors_items(items)
        check_listable(names, [name in self.tile.index.places for name in names])
        return names

    def restricted(
        self,
        allow: Iterable[Any] | None,
        deny: Iterable[Any] | None,
        where: str | None,
        grouped_by: str | None,
    ) -> Tile:
        if allow is deny is where is grouped_by is None:
            return self.tile
        Filter(where=where, grouped_by=grouped_by, item_file=self._file)  # which checks them
        allowed = np.full(len(self.tile), allow is None)
        for named, is_allowed in ((allow, True), (deny, False)):
            if named is not None:
                allowed[self.rows(named)] = is_allowed
        if where:
            allowed &= self._matching(where)
        return self.tile.restricted(allowed, self._groups(grouped_by)[0] if grouped_by else None)

    def row_of(self, user: pa.Array, items: Sequence[str]) -> Block:
        """A block with these items in the row of one user."""
        rows = np.sort(self.rows(items))
        cells = Csr.of_dense(np.ones((1, len(rows)), np.float32))
        return Block(user, self.tile.index.ids.take(rows), cells)

    def has_unrated(self, tile: Tile) -> bool:
        return not (self._is_rated if tile.allowed is None else self._is_rated[tile.allowed]).all()

    def longest(self, tile: Tile, grouped_by: str, top: int, rules: Rules) -> int:
        """The slots that a list needs under a quota, as the batch job counts them."""
        _, names, places = self._groups(grouped_by)
        sizes = np.bincount(places[tile.allowed], minlength=len(names))
        supply = Supply(top, rules.most_per_group, commonest(names, sizes, top), Counter())
        return supply.length_with(len(rules.pinned))

    def _match(self, condition: str) -> np.ndarray:
        assert self._file
        return ids.are_in(self.tile.index.ids, self._file.matching(condition).collect()[0])

    def _group(self, column: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each item's group; the distinct groups; and each item's place among those."""
        assert self._file
        groups = groups_of(self.tile.index.ids, self._file.groups(column).collect()[0])
        names, places = np.unique(groups, return_inverse=True)
        return groups, names, places
