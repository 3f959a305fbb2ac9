"""Each query's best candidates so far."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import ids, keyed
from recsys_spark.kernels.meetings import Groups, Heaps, mark_listed, merge_lists, rename
from recsys_spark.kernels.packing import starts_of
from recsys_spark.kernels.selection import EMPTY, sort_heaps
from recsys_spark.neighbors.rows import Rows
from recsys_spark.neighbors.settings import Search


@dataclass
class Lists:
    """A heap for each query. `keys` are positions in the sorted `ids`, so that the lower id wins a tie."""

    ids: pa.Array
    scores: np.ndarray
    keys: np.ndarray

    @classmethod
    def empty(cls, queries: int, top: int, among: pa.Array) -> "Lists":
        shape = (queries, top)
        return cls(among, np.full(shape, -np.inf, np.float32), np.full(shape, EMPTY, np.int32))

    @property
    def nbytes(self) -> int:
        return self.ids.nbytes + self.scores.nbytes + self.keys.nbytes

    @property
    def short(self) -> np.ndarray:
        """Whether each list has room left."""
        return self.keys[:, 0] == EMPTY

    def take(self, rows: np.ndarray) -> "Lists":
        return Lists(self.ids, self.scores[rows], self.keys[rows]).trimmed()

    def trimmed(self) -> "Lists":
        """Forget the ids that are on no list."""
        listed = np.zeros(len(self.ids), bool)
        mark_listed(self.keys.ravel(), listed)
        rename(self.keys.ravel(), np.cumsum(listed, dtype=np.int32) - 1)
        self.ids = self.ids.filter(listed)
        return self

    def heaps(self, names: np.ndarray, selves: pa.Array | None, repeats: bool) -> Heaps:
        """For candidates with these keys. `selves` has the id that each query must not list."""
        barred = np.full(len(self.keys), -1, np.int32) if selves is None else ids.positions(selves, self.ids)
        return Heaps(self.scores, self.keys, names, barred, repeats)

    def consider(self, queries: Rows, tile: Rows, search: Search, skip_self: bool) -> None:
        """Offer every row of a tile that has not been offered before to every query."""
        (names,) = self._admit([tile.ids])
        heaps = self.heaps(names, queries.ids if skip_self else None, repeats=False)
        askers, everyone = Groups.single(np.arange(len(queries))), Groups.single(tile.group_order(search))
        queries.meet(tile, askers, everyone, search, heaps)

    def merge(self, replies: Sequence[tuple[np.ndarray, "Lists"]]) -> None:
        """Take in other lists, each for the given rows of these."""
        for (rows, other), names in zip(replies, self._admit([each.ids for _, each in replies]), strict=True):
            merge_lists(self.heaps(names, None, repeats=True), rows, other.scores, other.keys)

    def ranked(self) -> tuple[np.ndarray, np.ndarray]:
        """The scores and keys with the best first. Unfilled slots come last and hold `EMPTY`."""
        scores, keys = self.scores.copy(), self.keys.copy()
        sort_heaps(scores, keys)
        return scores, keys

    def to_table(self, everyone: pa.Array, queries: pa.Array, metric: str) -> pa.Table:
        """`id, neighbors, similarities` for everyone, with empty lists for those who are not queries."""
        scores, keys = self.ranked()
        filled, counts = keys != EMPTY, np.zeros(len(everyone), np.int64)
        rows = slice(None) if len(queries) == len(everyone) else ids.positions(queries, everyone)
        counts[rows] = filled.sum(axis=1)
        starts, values = starts_of(counts), scores[filled]
        if metric != "dot":
            values = np.sqrt(np.abs(values)) if metric == "euclidean" else values.clip(-1, 1, out=values)
        return pa.table(
            {
                "id": everyone,
                "neighbors": keyed.id_lists(starts, keys[filled], self.ids),
                "similarities": keyed.lists(starts, values),
            }
        )

    def _admit(self, arrivals: list[pa.Array]) -> list[np.ndarray]:
        """Give these ids keys."""
        self.ids, (renamed, *names) = ids.union([self.trimmed().ids, *arrivals])
        rename(self.keys.ravel(), renamed)
        return names
