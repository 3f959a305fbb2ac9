"""One block of a sparse matrix with its own id dictionaries, packed (`Block`) or in transit (`Entries`).

A cell has a value and perhaps a time and a weight. They stay with it through every operation here.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import ids
from recsys_spark.kernels.packing import group_by, merge_repeats, renumber, take
from recsys_spark.kernels.ranks import lower_and_higher
from recsys_spark.kernels.sparse import Csr

# What the entries of one cell become: their sum; their sum, if it is above 0; or the mean of the latest.
Repeats = Literal["sum", "net", "latest"]


@dataclass(frozen=True)
class Entries:
    """Unordered cells. `rows` and `columns` are positions in the two dictionaries."""

    row_ids: pa.Array
    column_ids: pa.Array
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    times: np.ndarray | None = None
    weights: np.ndarray | None = None

    @classmethod
    def none(cls, row_ids: pa.Array, column_ids: pa.Array, timed: bool = False) -> "Entries":
        """No cells. Packed with others, it gives its ids a place and fixes their types."""
        codes = np.empty(0, np.int32)
        return cls(row_ids, column_ids, codes, codes, np.empty(0, np.float32), np.empty(0) if timed else None)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, cells: np.ndarray) -> "Entries":
        """The given cells, with only the ids that they use."""
        cells = cells.astype(np.int32, copy=False)
        rows, rows_used = renumber(take(self.rows, cells), len(self.row_ids))
        columns, columns_used = renumber(take(self.columns, cells), len(self.column_ids))
        times, weights = (None if each is None else take(each, cells) for each in (self.times, self.weights))
        row_ids, column_ids = self.row_ids.take(rows_used), self.column_ids.take(columns_used)
        return Entries(row_ids, column_ids, rows, columns, take(self.values, cells), times, weights)

    def transposed(self) -> "Entries":
        return replace(
            self, row_ids=self.column_ids, column_ids=self.row_ids, rows=self.columns, columns=self.rows
        )

    def by_owner(self, blocks: int) -> Iterator[tuple[int, "Entries"]]:
        """One piece for each block that owns some of the rows."""
        if blocks == 1:
            yield 0, self
            return
        order, starts = group_by(take(ids.owners(self.row_ids, blocks), self.rows), blocks)
        for block in np.flatnonzero(np.diff(starts)):
            yield int(block), self.take(order[starts[block] : starts[block + 1]])


@dataclass(frozen=True)
class Block:
    """A CSR matrix whose rows and columns are both in the order of their ids.

    That order makes every sum over a row the same, however the matrix is cut into blocks.
    """

    row_ids: pa.Array
    column_ids: pa.Array
    cells: Csr
    times: np.ndarray | None = None  # seconds since 1970; -inf where unknown

    @classmethod
    def pack(cls, pieces: Sequence[Entries]) -> "Block":
        """Join the pieces. The entries of a repeated cell stay apart, side by side, until `merged`."""
        row_ids, rows = _join([piece.row_ids for piece in pieces], [piece.rows for piece in pieces])
        column_ids, columns = _join([p.column_ids for p in pieces], [p.columns for p in pieces])
        by_column, _ = group_by(columns, len(column_ids))
        by_row, indptr = group_by(take(rows, by_column), len(row_ids))
        order = take(by_column, by_row)

        def in_order(parts: list[np.ndarray | None]) -> np.ndarray | None:
            given = [part for part in parts if part is not None]
            return take(np.concatenate(given), order) if given else None

        values = take(np.concatenate([piece.values for piece in pieces]), order)
        cells = Csr(
            indptr, take(columns, order), values, len(column_ids), in_order([p.weights for p in pieces])
        )
        return cls(row_ids, column_ids, cells, in_order([piece.times for piece in pieces]))

    @property
    def size(self) -> int:
        """The number of entries."""
        return len(self.cells.values)

    @property
    def known_times(self) -> np.ndarray:
        """The times of a block that is sure to have them."""
        assert self.times is not None
        return self.times

    @property
    def latest_times(self) -> np.ndarray:
        """The latest time in each row, or -inf for an empty one."""
        latest, filled = np.full(len(self.cells), -np.inf), self.cells.counts > 0
        latest[filled] = np.maximum.reduceat(self.known_times, self.cells.indptr[:-1][filled])
        return latest

    @cached_property
    def later_entries(self) -> np.ndarray:
        """For each entry, how many in its row have a later time."""
        return lower_and_higher(self.cells, self.known_times)[1]

    @property
    def starts_cell(self) -> np.ndarray:
        """Whether each entry is the first of its cell. Only before `merged` is any not."""
        cells, first = self.cells, np.ones(self.size + 1, bool)
        np.not_equal(cells.indices[1:], cells.indices[:-1], out=first[1 : self.size])
        first[cells.indptr] = True
        return first[:-1]

    def merged(self, repeats: Repeats) -> "Block":
        """The block with one entry for each cell, which has the latest of their times. It is itself if it has."""
        block = self
        if not self.starts_cell.all():
            indptr, indices, values = (array.copy() for array in self.cells.arrays)
            times = np.empty(0) if self.times is None else self.times.copy()
            kept = merge_repeats(indptr, indices, values, times, repeats != "latest")
            cells = Csr(indptr, indices[:kept], values[:kept], self.cells.width)
            block = replace(self, cells=cells, times=None if self.times is None else times[:kept])
        if repeats == "net" and not (bought := block.cells.values > 0).all():
            return block.where(bought)
        return block

    def entries(self) -> Entries:
        cells = self.cells
        return Entries(
            self.row_ids, self.column_ids, cells.rows, cells.indices, cells.values, self.times, cells.weights
        )

    def with_values(self, values: np.ndarray) -> "Block":
        return replace(self, cells=self.cells.with_values(values.astype(np.float32, copy=False)))

    def with_weights(self, weights: np.ndarray) -> "Block":
        return replace(self, cells=replace(self.cells, weights=weights.astype(np.float32, copy=False)))

    def without_times(self) -> "Block":
        return replace(self, times=None)

    def cells_over(self, column_ids: pa.Array) -> Csr:
        """The cells with these ids as their columns, without those in other columns."""
        return self.cells.renumbered(ids.positions(self.column_ids, column_ids), len(column_ids))

    def find(self, other: "Block") -> np.ndarray:
        """For each entry of `other`, the first entry here with the same two ids, or -1."""
        rows = ids.positions(other.row_ids, self.row_ids)[other.cells.rows]
        return self.cells.find(rows, ids.positions(other.column_ids, self.column_ids)[other.cells.indices])

    def in_column_order(self) -> "Block":
        """With the columns numbered in order of id, where they were numbered as they came."""
        column_ids, (places,) = ids.union([self.column_ids])
        return replace(self, column_ids=column_ids, cells=self.cells.renumbered(places, len(column_ids)))

    def take_rows(self, rows: np.ndarray) -> "Block":
        """The given rows, with all of the columns."""
        return replace(self._selected(lambda cells: cells.take_rows(rows)), row_ids=self.row_ids.take(rows))

    def with_rows(self, named: pa.Array) -> "Block":
        """A row for each of these ids, which is empty if there was none, and no times."""
        if named is self.row_ids:
            return self
        return Block(named, self.column_ids, self.cells.take_rows(ids.positions(named, self.row_ids)))

    def row(self, row: int) -> "Block":
        """One row, with all of the columns."""
        times = None if self.times is None else self.times[self.cells.span(row)]
        return Block(self.row_ids.slice(row, 1), self.column_ids, self.cells.row(row), times)

    def masked(self, keep: np.ndarray) -> "Block":
        """The entries that the mask keeps, with all of the rows and columns."""
        return self._selected(lambda cells: cells.where(keep))

    def where_rows(self, keep: np.ndarray) -> "Block":
        return self.where(np.repeat(keep, self.cells.counts))

    def where(self, keep: np.ndarray) -> "Block":
        """The entries that the mask keeps, without the rows and columns that it empties."""
        cells = self.cells.where(keep)
        rows = np.flatnonzero(cells.counts)
        indices, columns = renumber(cells.indices, cells.width)
        indptr = np.append(cells.indptr[rows], len(indices))
        cells = replace(cells, indptr=indptr, indices=indices, width=len(columns))
        times = None if self.times is None else self.times[keep]
        return Block(self.row_ids.take(rows), self.column_ids.take(columns), cells, times)

    def _selected(self, select: Callable[[Csr], Csr]) -> "Block":
        times = None if self.times is None else select(self.cells.with_values(self.times)).values
        return replace(self, cells=select(self.cells), times=times)


def _join(dictionaries: list[pa.Array], codes: list[np.ndarray]) -> tuple[pa.Array, np.ndarray]:
    joined, places = ids.union(dictionaries)
    return joined, np.concatenate([take(place, part) for place, part in zip(places, codes, strict=True)])
