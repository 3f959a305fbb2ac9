"""Overlapping groups of related items, each small enough for dense algebra in one task."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.block import Block
from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.engine.plan import Sharded
from recsys_spark.kernels.products import times_sparse
from recsys_spark.kernels.sparse import Csr

_CORE_SHARE = 1 / 3
_SMOOTHING_STEPS = 30

# One user block's term of a Gramian: the members, the core's size, and the upper triangle's places and values.
_Term = tuple[pa.Array, int, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Group:
    """Every item is in the core of one group. The other members are there because the core is related to them."""

    members: np.ndarray  # positions among the items, those of the core first
    core: int


@dataclass(frozen=True)
class Gramian:
    """XᵀX for the members of a group."""

    ids: pa.Array
    core: int
    products: np.ndarray


def overlapping_groups(similarities: Csr, size: int) -> list[Group]:
    """Groups of `size` items, given each item's nearest. Where a core has too few of those, the first items fill in."""
    nearest = similarities.to_scipy()

    def with_neighbors(core: np.ndarray) -> Group:
        listed = similarities.take_rows(core)
        candidates, places = np.unique(np.append(listed.indices, np.arange(size)), return_inverse=True)
        closeness = np.bincount(places[:-size], listed.values, len(candidates))
        ranked = candidates[np.argsort(-closeness, kind="stable")]
        return Group(np.append(core, ranked[~np.isin(ranked, core)])[:size], len(core))

    parts = int(np.ceil(len(similarities) / max(int(size * _CORE_SHARE), 1)))
    return list(map(with_neighbors, _partition(nearest + nearest.T, np.arange(len(similarities)), parts)))


def _partition(graph: Any, nodes: np.ndarray, parts: int) -> Iterator[np.ndarray]:
    """Parts of equal size with few edges between them. Noise that is smoothed along the edges says where to cut."""
    if parts == 1:
        yield nodes
        return
    degrees = graph @ np.ones(len(nodes))
    degrees += degrees.mean() / 5 + 1e-9  # or else a few loosely tied nodes would take up the whole signal
    signal = np.random.default_rng(0).standard_normal(len(nodes))
    for _ in range(_SMOOTHING_STEPS):
        signal += graph @ signal / degrees
        signal -= np.average(signal, weights=degrees)
    first = parts // 2
    halves = np.split(np.argsort(signal), [len(nodes) * first // parts])
    for half, number in zip(halves, (first, parts - first), strict=True):
        yield from _partition(graph[half][:, half], nodes[half], number)


def gramians(
    ratings: RatingMatrix, item_ids: pa.Array, groups: list[Group], of_cells: Callable[[Csr], np.ndarray]
) -> Sharded[Gramian]:
    """Each group's Gramian in a block of its own, where X has `of_cells` as its values."""

    def post(block: Block) -> Iterator[tuple[int, _Term]]:
        cells = block.cells_over(item_ids)
        by_item = cells.with_values(of_cells(cells).astype(np.float32, copy=False)).transposed()
        for number, group in enumerate(groups):
            members = by_item.take_rows(group.members)
            upper = np.triu(times_sparse(members, members.transposed())).ravel()
            places = np.flatnonzero(upper).astype(np.int32)
            yield number, (item_ids.take(group.members), group.core, places, upper[places])

    def add_up(terms: Iterable[_Term]) -> Gramian:
        total = None
        for members, core, places, values in terms:
            total = total or Gramian(members, core, np.zeros((len(members), len(members))))
            total.products.ravel()[places] += values
        assert total
        total.products[...] += np.triu(total.products, 1).T
        return total

    return ratings.by_user.exchange(post, to=len(groups)).map(add_up)
