"""One block of a sparse matrix with its own id dictionaries, packed (`Block`) or in transit (`Entries`)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import ids
from recsys_spark.kernels.packing import group_by, merge_repeats, renumber, take
from recsys_spark.kernels.sparse import Csr

Repeats = Literal["sum", "latest", "keep"]


@dataclass(frozen=True)
class Entries:
    """Unordered cells. `rows` and `columns` are positions in the two dictionaries."""

    row_ids: pa.Array
    column_ids: pa.Array
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    times: np.ndarray | None = None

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
        times = None if self.times is None else take(self.times, cells)
        row_ids, column_ids = self.row_ids.take(rows_used), self.column_ids.take(columns_used)
        return Entries(row_ids, column_ids, rows, columns, take(self.values, cells), times)

    def transposed(self) -> "Entries":
        return Entries(self.column_ids, self.row_ids, self.columns, self.rows, self.values)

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
    def pack(cls, pieces: Sequence[Entries], repeats: Repeats = "keep") -> "Block":
        """Join the pieces. Repeated cells become their sum, or the mean of the latest, or stay."""
        row_ids, rows = _join([piece.row_ids for piece in pieces], [piece.rows for piece in pieces])
        column_ids, columns = _join([p.column_ids for p in pieces], [p.columns for p in pieces])
        by_column, _ = group_by(columns, len(column_ids))
        by_row, indptr = group_by(take(rows, by_column), len(row_ids))
        order = take(by_column, by_row)
        indices, values = take(columns, order), take(np.concatenate([p.values for p in pieces]), order)
        stamps = [piece.times for piece in pieces if piece.times is not None]
        times = take(np.concatenate(stamps), order) if stamps else np.empty(0)
        kept = (
            len(values)
            if repeats == "keep"
            else merge_repeats(indptr, indices, values, times, repeats == "sum")
        )
        cells = Csr(indptr, indices[:kept], values[:kept], len(column_ids))
        return cls(row_ids, column_ids, cells, times[:kept] if stamps else None)

    def entries(self) -> Entries:
        cells = self.cells
        return Entries(self.row_ids, self.column_ids, cells.rows, cells.indices, cells.values, self.times)

    def with_values(self, values: np.ndarray) -> "Block":
        return replace(self, cells=self.cells.with_values(values.astype(np.float32, copy=False)))

    def cells_over(self, column_ids: pa.Array) -> Csr:
        """The cells with these ids as their columns, without those in other columns."""
        return self.cells.renumbered(ids.positions(self.column_ids, column_ids), len(column_ids))

    def in_column_order(self) -> "Block":
        """With the columns numbered in order of id, where they were numbered as they came."""
        column_ids, (places,) = ids.union([self.column_ids])
        return Block(self.row_ids, column_ids, self.cells.renumbered(places, len(column_ids)))

    def where_rows(self, keep: np.ndarray) -> "Block":
        return self.where(np.repeat(keep, self.cells.counts))

    def where(self, keep: np.ndarray) -> "Block":
        """The cells that the mask keeps, without the rows and columns that it empties."""
        cells = self.cells.where(keep)
        rows = np.flatnonzero(cells.counts)
        indices, columns = renumber(cells.indices, cells.width)
        cells = Csr(np.append(cells.indptr[rows], len(indices)), indices, cells.values, len(columns))
        times = None if self.times is None else self.times[keep]
        return Block(self.row_ids.take(rows), self.column_ids.take(columns), cells, times)


def _join(dictionaries: list[pa.Array], codes: list[np.ndarray]) -> tuple[pa.Array, np.ndarray]:
    joined, places = ids.union(dictionaries)
    return joined, np.concatenate([take(place, part) for place, part in zip(places, codes, strict=True)])
