"""Each user's best items so far, while tiles of items go by."""

from collections.abc import Hashable
from functools import cached_property

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import ids, keyed
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.top_k import TopK
from recsys_spark.kernels.masked_top_k import mask_entries, offer_products, offer_tile
from recsys_spark.kernels.packing import take
from recsys_spark.kernels.ranks import offer_rows
from recsys_spark.kernels.selection import NO_QUOTA, Quota, remap_keys
from recsys_spark.kernels.sparse import Csr
from recsys_spark.kernels.vectors import lines_of, pad, padded
from recsys_spark.scoring.terms import Side, Terms
from recsys_spark.scoring.tile import GROUP, Tile

_USERS, _ITEMS = 256, 512  # a tile of scores that stays in the cache
_LEAST_SCORES = 4096  # that are worth a call to BLAS
_NO_IDS, _NO_FACTORS = pa.array([]), padded(0, 1)


class Shortlist:
    """The top-k items of some users. A key is a row of `items`, which has the columns that the tiles show."""

    def __init__(self, rows: np.ndarray, top: int, most_per_group: int = 0) -> None:
        """`rows` are the users' rows in their block."""
        self.rows, self._most = rows, most_per_group
        self.items: pa.Table = None
        self.best = TopK.empty(len(rows), top, _NO_IDS)
        self._user_bias: np.ndarray | None = None

    def consider(self, tile: Tile, terms: Terms, seen: Block | None, name: Hashable = "") -> None:
        """Offer every allowed item of the tile to every user who has not seen it.

        Items that a sparse product reaches come first. The rest go from the most promising to the least, and
        a user drops out once none that remains can reach their list. The result is that of scoring them all.
        The `name` tells apart the terms that one tile is searched by.
        """
        keys = self._admit(tile)
        if not len(tile) or not len(self.rows):
            return
        self._user_bias, users = terms.users.bias[self.rows], _Queries(terms, self.rows)
        items = tile.remembered(("layout", name), lambda: _Layout(terms.items, users.norms.mean()))
        keys = items.order if keys is None else keys[items.order]
        heaps = quota_of(self.items, self._most), self.best.scores, self.best.keys
        bits = items.bits_of(tile.index.positions(seen.column_ids)) if seen else None

        for start in range(0, len(self.rows), _USERS):
            some = np.arange(start, min(start + _USERS, len(self.rows)))
            mask = items.mask(len(some), tile.allowed)
            if seen:
                mask_entries(seen.cells.indptr, seen.cells.indices, self.rows[some], bits, mask)
            if terms.products:
                items.offer_products(heaps, users, some, keys, mask)
            if not terms.sparse:
                items.offer_all(heaps, users, some, keys, mask)

    def consider_pairs(self, tile: Tile, scores: Csr) -> None:
        """Offer only these scores, which have a row for each user and the tile's items as their columns."""
        keys = self._admit(tile)
        cells = scores if keys is None else scores.renumbered(keys, len(self.items))
        offer_rows(quota_of(self.items, self._most), self.best.scores, self.best.keys, cells.arrays)

    def finish(self) -> tuple[pa.Table, np.ndarray, np.ndarray]:
        """The items; and the scores and keys with the best first. Unfilled slots come last and hold `EMPTY`."""
        scores, keys = self.best.ranked()
        return self.items, scores if self._user_bias is None else scores + self._user_bias[:, None], keys

    def renamed(self, new_keys: np.ndarray) -> np.ndarray:
        """Each user's keys so far, in no order, where row i of `items` is called `new_keys[i]`."""
        keys = self.best.keys.copy()
        remap_keys(keys.ravel(), new_keys)
        return keys

    def _admit(self, tile: Tile) -> np.ndarray | None:
        """Add the tile to `items`, and forget those on no list. Return the tile's keys, unless they are its rows."""
        if self.items is None:
            self.items, self.best.ids = tile.shown, tile.index.ids
            return None
        (keys,) = self.best.admit([tile.index.ids])
        both = pa.concat_tables([self.items, tile.shown])
        self.items = both.take(ids.positions(self.best.ids, keyed.ids_of(both)))
        return keys


def quota_of(items: pa.Table, most: int) -> Quota:
    """The quota of heaps whose keys are rows of these items."""
    return Quota(most, np.array(items[GROUP].to_numpy())) if most else NO_QUOTA


_Heaps = tuple[Quota, np.ndarray, np.ndarray]


class _Queries:
    """The users' factors, with a last one of 1 that takes up the items' bias; and all their products as one."""

    def __init__(self, terms: Terms, rows: np.ndarray) -> None:
        self.rows, self.is_sparse, factors = rows, terms.sparse, terms.users.factors
        self.factors = np.zeros((len(rows), factors.shape[1] + 1), np.float32)
        if factors.size:
            self.factors[:, :-1] = factors[rows]
        self.norms = _norms(self.factors)
        self.factors[:, -1] = 1
        if terms.products:
            self.weights = _side_by_side([product.users for product in terms.products])
            self.padded = _NO_FACTORS if terms.sparse else pad(self.factors)


class _Layout:
    """Items from the most promising to the least, with bounds on what those from each place on can score."""

    def __init__(self, side: Side, typical_norm: float) -> None:
        norms, self._side = _norms(side.factors), side
        self.order = np.argsort(-(norms * typical_norm + side.bias)).astype(np.int32)
        self._places = np.append(np.argsort(self.order), -1).astype(np.int32)
        bias = side.bias[self.order].astype(np.float32)
        self._factors = np.column_stack([side.factors[self.order], bias])
        # The bounds allow for rounding.
        self._bounds = norms[self.order] * np.float32(1 + 1e-4), bias + np.float32(1e-6) * np.abs(bias)
        self._best_norm, self._best_bias = map(_best_from_here, self._bounds)
        self._last_bits = self.order[:0], self.order[:0]

    def bits_of(self, rows: np.ndarray) -> np.ndarray:
        """The places of these rows of the tile in a mask. An open model asks for the same ones every time."""
        last = self._last_bits
        if rows is not last[0]:
            self._last_bits = last = rows, self._places[rows]
        return last[1]

    def mask(self, users: int, allowed: np.ndarray | None) -> np.ndarray:
        """A row of bits for each user, set for the items that are not allowed."""
        mask = np.zeros((users, -(-len(self.order) // 8)), np.uint8)
        if allowed is not None:
            mask[:] = np.packbits(~take(allowed, self.order), bitorder="little")
        return mask

    def offer_all(
        self, heaps: _Heaps, queries: _Queries, users: np.ndarray, keys: np.ndarray, mask: np.ndarray
    ) -> None:
        start, width = users[0], max(_ITEMS, _LEAST_SCORES // len(users))
        for first in range(0, len(keys), width):
            reach = queries.norms[users] * self._best_norm[first] + self._best_bias[first]
            users = users[reach >= heaps[1][users, 0]]
            if len(users) == 0:
                break
            strip = slice(first, first + width)
            scores = np.dot(queries.factors[users], self._factors[strip].T)
            offer_tile(*heaps, users, scores, keys[strip], mask, users - start, first)

    def offer_products(
        self, heaps: _Heaps, queries: _Queries, users: np.ndarray, keys: np.ndarray, mask: np.ndarray
    ) -> None:
        product = queries.weights.arrays, self._by_key.arrays
        dense = queries.padded, _NO_FACTORS if queries.is_sparse else self._padded
        scratch = tuple(np.zeros(len(keys) + 1, kind) for kind in (np.float32, np.uint8, np.int32))
        terms = *product, dense, (queries.norms, *self._bounds)
        offer_products(*heaps, users, queries.rows[users], *terms, keys, mask, scratch, lines_of(dense[0]))

    @cached_property
    def _by_key(self) -> Csr:
        by_key = _side_by_side([each.cells for each in self._side.weights]).transposed()
        return by_key.renumbered(self._places[:-1], len(self.order))

    @cached_property
    def _padded(self) -> np.ndarray:
        return pad(self._factors)


def _side_by_side(parts: list[Csr]) -> Csr:
    if len(parts) == 1:
        return parts[0]
    from scipy.sparse import hstack

    return Csr.of_scipy(hstack([part.to_scipy() for part in parts], "csr"))


def _norms(matrix: np.ndarray) -> np.ndarray:
    return np.sqrt(np.add.reduce(matrix * matrix, axis=1))


def _best_from_here(values: np.ndarray) -> np.ndarray:
    return np.maximum.accumulate(values[::-1])[::-1]
