"""Vectors with their ids, in order of id. Dense and sparse ones have one interface."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import pyarrow as pa
from typing_extensions import Self

from recsys_spark.blocks import ids
from recsys_spark.blocks.block import Block
from recsys_spark.kernels.dense_top_k import dense_top_k
from recsys_spark.kernels.groups import Groups
from recsys_spark.kernels.hashing import mix, uniform
from recsys_spark.kernels.packing import count_keys, renumber, starts_of, take
from recsys_spark.kernels.products import times_dense
from recsys_spark.kernels.selection import Heaps
from recsys_spark.kernels.signatures import directions
from recsys_spark.kernels.sparse import Csr
from recsys_spark.kernels.sparse_top_k import (
    COSINE,
    DOT,
    EUCLIDEAN,
    JACCARD,
    Measure,
    SizedRows,
    SparseIndex,
    sparse_top_k,
)
from recsys_spark.neighbors import costs
from recsys_spark.neighbors.settings import SearchSettings

TILE_BYTES = 1 << 27
_DIRECTION_CELLS = 1 << 22  # made at once: items have a column for each of millions of users
_AT_ONCE = 1 << 12  # dense rows whose float64 copy stays in the cache
# The zeros that a row's mean is taken with. Damped, a row with few entries is hardly centred at all.
_DAMPING = {"pearson": 0, "damped-pearson": 5}
_MEASURES = {
    "dot": DOT,
    "cosine": COSINE,
    "pearson": COSINE,
    "damped-pearson": COSINE,
    "jaccard": JACCARD,
    "euclidean": EUCLIDEAN,
}


@dataclass(frozen=True)
class Vectors(ABC):
    ids: pa.Array

    def __len__(self) -> int:
        return len(self.ids)

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    @property
    @abstractmethod
    def entries(self) -> int: ...

    @abstractmethod
    def take(self, rows: np.ndarray) -> Self:
        """The given rows, which must ascend."""

    @classmethod
    @abstractmethod
    def _join(cls, pieces: Sequence[Self]) -> tuple[Self, list[np.ndarray]]: ...

    @abstractmethod
    def prepared(self, search: SearchSettings) -> "Vectors":
        """The rows for which the metric is defined, in the form that `search_groups` takes."""

    @abstractmethod
    def search_groups(
        self, others: Self, query_groups: Groups, groups: Groups, search: SearchSettings, heaps: Heaps
    ) -> None:
        """Score each group of `others` exactly against its group of these rows, and offer it to their heaps."""

    @abstractmethod
    def scores_for(self, queries: Self, search: SearchSettings) -> np.ndarray:
        """A few queries' scores for all of these rows, as `search_groups` has them; NaN where there is none."""

    @abstractmethod
    def project(self, functions: np.ndarray) -> np.ndarray:
        """Each row's product with each function's random normal direction."""

    @abstractmethod
    def pair_costs(self, others: Self) -> np.ndarray:
        """Roughly the nanoseconds that `search_groups` takes for each row and each of the others."""

    def group_order(self, search: SearchSettings) -> np.ndarray:
        """The order that `search_groups` needs within a group of these rows."""
        return np.arange(len(self), dtype=np.int32)

    def tiles(self, rows: np.ndarray | None = None, extra_bytes: int = 0) -> Iterator[np.ndarray]:
        """The given rows, or all, in runs of bounded size, counting `extra_bytes` for each row."""
        rows = np.arange(len(self), dtype=np.int32) if rows is None else rows
        step = max(len(self) * TILE_BYTES // max(self.nbytes + extra_bytes * len(self), 1), 1)
        return (rows[start : start + step] for start in range(0, len(rows), step))

    def uniforms(self, seed: int) -> np.ndarray:
        """A number in [0, 1) for each row, which depends on its id alone."""
        return uniform(ids.hashes(self.ids), seed)

    def few(self, rows: np.ndarray) -> Self:
        """As `take`, for queries among these same vectors."""
        return self.take(rows)

    def sample(self, size: int, seed: int) -> Self:
        return self.take(np.sort(np.argsort(self.uniforms(seed))[:size]))

    def with_ids(self, wanted: pa.Array) -> Self:
        return self.take(np.flatnonzero(ids.are_in(self.ids, wanted)))


R = TypeVar("R", bound=Vectors)


def join(pieces: Sequence[R]) -> tuple[R, list[np.ndarray]]:
    """Pieces with no id in common as one, and where each piece's rows went."""
    return pieces[0]._join(pieces)


@dataclass(frozen=True)
class DenseVectors(Vectors):
    matrix: np.ndarray  # float32

    @property
    def nbytes(self) -> int:
        return self.matrix.nbytes + self.ids.nbytes

    @property
    def entries(self) -> int:
        return self.matrix.size

    def take(self, rows: np.ndarray) -> "DenseVectors":
        return (
            self if len(rows) == len(self) else DenseVectors(self.ids.take(rows), self.matrix.take(rows, 0))
        )

    @classmethod
    def _join(cls, pieces: Sequence["DenseVectors"]) -> tuple["DenseVectors", list[np.ndarray]]:
        joined, places = ids.union([piece.ids for piece in pieces])
        matrix = np.empty((len(joined), max(piece.matrix.shape[1] for piece in pieces)), np.float32)
        for piece, place in zip(pieces, places, strict=True):
            matrix[place, : piece.matrix.shape[1]] = piece.matrix  # an empty block may not know its width
        return cls(joined, matrix), places

    def prepared(self, search: SearchSettings) -> Vectors:
        if search.metric == "jaccard":
            return self.non_zeros().prepared(search)
        if search.metric in ("dot", "euclidean"):
            return DenseVectors(self.ids, np.require(self.matrix, np.float32, ["C", "W"]))
        units, norms = np.empty(self.matrix.shape, np.float32), np.empty(len(self))
        for start in range(0, len(self), _AT_ONCE):
            part = slice(start, start + _AT_ONCE)
            exact = self.matrix[part].astype(np.float64)
            if search.metric in _DAMPING:
                exact -= exact.sum(axis=1, keepdims=True) / (exact.shape[1] + _DAMPING[search.metric])
            norms[part] = np.sqrt(np.einsum("ij,ij->i", exact, exact))
            units[part] = exact / np.where(norms[part], norms[part], 1)[:, None]
        return DenseVectors(self.ids, units).take(np.flatnonzero(norms))

    def non_zeros(self) -> "SparseVectors":
        kept, width = self.matrix != 0, self.matrix.shape[1]
        cells = Csr(starts_of(kept.sum(axis=1)), kept.nonzero()[1].astype(np.int32), self.matrix[kept], width)
        return SparseVectors(self.ids, pa.array(np.arange(width, dtype=np.int32)), cells)

    def search_groups(
        self,
        others: "DenseVectors",
        query_groups: Groups,
        groups: Groups,
        search: SearchSettings,
        heaps: Heaps,
    ) -> None:
        dense_top_k(self.matrix, others.matrix, query_groups, groups, search.metric == "euclidean", heaps)

    def scores_for(self, queries: "DenseVectors", search: SearchSettings) -> np.ndarray:
        # Unlike BLAS, einsum sums every row in one order, so equal vectors tie.
        if search.metric != "euclidean":
            return np.array([np.einsum("ij,j->i", self.matrix, query) for query in queries.matrix])
        differences = (self.matrix - query for query in queries.matrix)
        return np.array([-np.einsum("ij,ij->i", each, each) for each in differences])

    def project(self, functions: np.ndarray) -> np.ndarray:
        return self.matrix @ directions(mix(np.arange(self.matrix.shape[1], dtype=np.uint64)), functions)

    def pair_costs(self, others: "DenseVectors") -> np.ndarray:
        return np.full((len(self), len(others)), costs.dense_pair(self.matrix.shape[1]))


@dataclass(frozen=True)
class SparseVectors(Vectors):
    """Ratings with gaps, or vectors of a known `dimension` whose zeros are not stored.

    A gap is left out of a mean, and a zero is not. A stored zero is an entry, as a rating of 0 must be.
    """

    column_ids: pa.Array
    cells: Csr
    dimension: int | None = None

    @classmethod
    def of(cls, block: Block) -> "SparseVectors":
        return cls(block.row_ids, block.column_ids, block.cells)

    @property
    def nbytes(self) -> int:
        return 8 * (self.entries + len(self)) + self.ids.nbytes

    @property
    def entries(self) -> int:
        return len(self.cells.values)

    def take(self, rows: np.ndarray) -> "SparseVectors":
        if len(rows) == len(self):
            return self
        cells = self.cells.take_rows(rows)
        indices, used = renumber(cells.indices, cells.width)
        cells = Csr(cells.indptr, indices, cells.values, len(used))
        return SparseVectors(self.ids.take(rows), self.column_ids.take(used), cells, self.dimension)

    def few(self, rows: np.ndarray) -> "SparseVectors":
        """They keep all the columns, so those need not be looked up."""
        return replace(self, ids=self.ids.take(rows), cells=self.cells.take_rows(rows))

    @classmethod
    def _join(cls, pieces: Sequence["SparseVectors"]) -> tuple["SparseVectors", list[np.ndarray]]:
        joined, places = ids.union([piece.ids for piece in pieces])
        column_ids, columns = ids.union([piece.column_ids for piece in pieces])
        stacked = Csr(
            starts_of(np.concatenate([piece.cells.counts for piece in pieces])),
            np.concatenate(
                [take(new, piece.cells.indices) for new, piece in zip(columns, pieces, strict=True)]
            ),
            np.concatenate([piece.cells.values for piece in pieces]),
            len(column_ids),
        )
        cells = stacked.take_rows(np.argsort(np.concatenate(places)))
        return cls(joined, column_ids, cells, pieces[0].dimension), places

    def prepared(self, search: SearchSettings) -> "SparseVectors":
        cells = self.cells.with_values(np.require(self.cells.values, np.float32, ["C", "W"]))
        if search.metric in _DAMPING and self.dimension is None:
            means = self._sums(cells.values) / np.maximum(cells.counts + _DAMPING[search.metric], 1)
            cells = cells.with_values((cells.values - np.repeat(means, cells.counts)).astype(np.float32))
        rows = replace(self, cells=cells)
        return rows if search.metric == "euclidean" else rows.take(np.flatnonzero(rows._sized(search).sizes))

    def group_order(self, search: SearchSettings) -> np.ndarray:
        if search.metric == "euclidean":
            return np.argsort(self._squares, kind="stable").astype(np.int32)
        return super().group_order(search)

    def search_groups(
        self,
        others: "SparseVectors",
        query_groups: Groups,
        groups: Groups,
        search: SearchSettings,
        heaps: Heaps,
    ) -> None:
        places, width = ids.positions(self.column_ids, others.column_ids), others.cells.width
        queries, candidates = self._as_queries(places, width, search), others._sized(search)
        passes = [(query_groups, groups)]
        if len(queries.offsets) and not search.min_overlap and not search.shrinkage:
            # A pair with no overlap scores minus the product of offset / size, so the best order of the
            # candidates depends on the sign of the query's offset.
            signs, ratios = np.sign(queries.offsets), candidates.offsets / candidates.sizes
            passes = [
                (query_groups.where(signs == sign), groups.sorted_by(sign * ratios)) for sign in set(signs)
            ]
        for each in passes:
            sparse_top_k(queries, candidates, width + 1, *each, _measure(search), heaps)

    def scores_for(self, queries: "SparseVectors", search: SearchSettings) -> np.ndarray:
        if search.metric not in self._indexes:
            self._indexes[search.metric] = SparseIndex(self._sized(search), self.cells.width + 1)
        places = ids.positions(queries.column_ids, self.column_ids)
        rows = queries._as_queries(places, self.cells.width, search)
        return self._indexes[search.metric].scores(rows, _measure(search))

    def project(self, functions: np.ndarray) -> np.ndarray:
        # A vector of a known dimension is projected uncentred. That can cost recall, which is measured.
        columns = ids.hashes(self.column_ids)
        step = max(_DIRECTION_CELLS // max(len(columns), 1), 1)
        parts = (functions[first : first + step] for first in range(0, len(functions), step))
        return np.hstack([times_dense(self.cells, directions(columns, part)) for part in parts])

    def pair_costs(self, others: "SparseVectors") -> np.ndarray:
        own = self.cells.renumbered(ids.positions(self.column_ids, others.column_ids), others.cells.width)
        left, right = (each.with_values(np.ones_like(each.values)).to_scipy() for each in (own, others.cells))
        shared = (left @ right.T).toarray()
        return shared * costs.SHARED_ENTRY + (shared > 0) * costs.SPARSE_PAIR

    def shared_entries(self) -> float:
        """The overlaps of all pairs of these rows, added up."""
        counts = count_keys(self.cells.indices, self.cells.width).astype(float)
        return counts @ (counts - 1)

    def _as_queries(self, places: np.ndarray, width: int, search: SearchSettings) -> SizedRows:
        """The rows with their columns in these `places`. One that no candidate has goes beyond their `width`."""
        columns = np.where(places < 0, np.int32(width), places)
        return self._sized(search)._replace(indices=take(columns, self.cells.indices))

    @cached_property
    def _indexes(self) -> dict[str, SparseIndex]:
        return {}

    def _sized(self, search: SearchSettings) -> SizedRows:
        """The rows as the kernel takes them."""
        cells, offsets = self.cells, np.empty(0)
        if search.metric in _DAMPING and self.dimension is not None:
            # With m = Σx / (n + d) over all n places, (x − m_x) · (y − m_y) = x · y − (n + 2d) m_x m_y.
            damping = _DAMPING[search.metric]
            means = self._sums(cells.values) / (self.dimension + damping)
            stored = self._sums(np.square(cells.values - np.repeat(means, cells.counts)))
            sizes = np.sqrt(stored + (self.dimension - cells.counts) * means**2)
            offsets = means * (self.dimension + 2 * damping) ** 0.5
        elif search.metric == "jaccard":
            sizes = cells.counts.astype(np.float64)
        else:
            sizes = self._squares if search.metric == "euclidean" else np.sqrt(self._squares)
        return SizedRows(*cells.arrays, sizes, offsets)

    @cached_property
    def _squares(self) -> np.ndarray:
        return self._sums(np.square(self.cells.values, dtype=np.float64))

    def _sums(self, values: np.ndarray) -> np.ndarray:
        sums, filled = np.zeros(len(self)), self.cells.counts > 0
        sums[filled] = np.add.reduceat(values, self.cells.indptr[:-1][filled], dtype=np.float64)
        return sums


def _measure(search: SearchSettings) -> Measure:
    return Measure(_MEASURES[search.metric], float(search.shrinkage), search.min_overlap)
