"""Neighbours as a DataFrame, with the defaults that suit each kind of vector."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from recsys_spark.blocks import ids, keyed
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.blocks.summary import Summary
from recsys_spark.blocks.tiles import broadcast_tiles
from recsys_spark.blocks.titles import titles_of
from recsys_spark.engine.frames import Frame, to_frame
from recsys_spark.engine.plan import Sharded
from recsys_spark.engine.scope import Scope, temporary
from recsys_spark.errors import InputError, option
from recsys_spark.kernels.packing import starts_of
from recsys_spark.neighbors.carts import list_for_cart
from recsys_spark.neighbors.search import NeighborLists, find_neighbors
from recsys_spark.neighbors.settings import ItemsOrUsers, SearchSettings, SimilarSettings, Using
from recsys_spark.neighbors.vector_tables import count_dimensions, distribute, is_dense, vectors_of
from recsys_spark.neighbors.vectors import SparseVectors, Vectors
from recsys_spark.settings import unknown

log = logging.getLogger(__name__)

_ENOUGH_RATINGS = 20  # for a typical row, before its mean says more than chance
_LEAST_FOR_FACTORS = 5  # ratings, below which explicit factors point anywhere


Keep = Callable[[Sharded[pa.Table]], Sharded[pa.Table]]  # of tables of `id`, the rows that may be neighbours


@dataclass(frozen=True)
class Compared:
    """Vectors, and how they are to be compared with each other."""

    counted: Sharded[tuple[Vectors, np.ndarray]]  # each block's, and how many ratings each has
    search: SearchSettings
    least: int | None  # the ratings that a neighbour must have

    @classmethod
    def of_ratings(cls, ratings: RatingMatrix, of: ItemsOrUsers, request: SimilarSettings) -> "Compared":
        summary = ratings.summary
        search = request.search(metric="damped-pearson" if _is_graded(summary, of) else "cosine")
        logarithms = request.metric is None and summary.kind == "counts" and summary.low < summary.high
        log.info(f"Comparing {'log(1 + count)' if logarithms else 'rating'} vectors by {search.metric}")

        def vectors(block: Block) -> Vectors:
            values = block.cells.values  # a count below 0 is a dislike
            values = np.copysign(np.log1p(np.abs(values)), values) if logarithms else values
            return SparseVectors.of(block.with_values(values))

        blocks = ratings.by_user
        if of == "items":
            blocks = ratings.by_item(blocks.map(Block.without_times))
        return cls(blocks.map(lambda block: (vectors(block), block.cells.counts)), search, request.min_count)

    @classmethod
    def of_learned(
        cls,
        vectors: Sharded[pa.Table] | None,
        ratings: Callable[[], RatingMatrix],
        summary: Summary,
        predicts_ratings: bool,
        of: ItemsOrUsers,
        using: Using,
        request: SimilarSettings,
    ) -> "Compared":
        """The vectors that were learned from some ratings, or those ratings where they serve better."""
        if using not in get_args(Using):
            raise unknown("source of vectors", using, get_args(Using))
        if using == "vectors" and vectors is None:
            raise InputError(
                f"This model has no factors or profiles. Compare its ratings with {option('using', 'ratings')}."
            )
        if vectors is None or using == "ratings" or (using == "auto" and request.metric == "jaccard"):
            return cls.of_ratings(ratings(), of, request)
        dense = is_dense(vectors)
        defaulted = dense and request.metric is None and _is_graded(summary, of)
        if using == "auto" and defaulted and of == "items" and not predicts_ratings:
            # Factors of who has what would put every hit of one year beside every other.
            log.info(
                f"The model's ratings show what is liked alike; for its factors, pass {option('using', 'vectors')}."
            )
            return cls.of_ratings(ratings(), of, request)
        search = request.search(min_overlap=int(not dense))
        log.info(f"Comparing the model's {'factors' if dense else 'profiles'} by {search.metric}")
        least = request.min_count or (_LEAST_FOR_FACTORS if defaulted and predicts_ratings else None)
        # A term that a profile lacks has a weight of zero, which counts in the profile's mean.
        dimension = count_dimensions(vectors) if not dense and "pearson" in search.metric else None
        counted = vectors.map(lambda table: (vectors_of(table, dimension), keyed.numbers_of(table, "count")))
        return cls(counted, search, least)


def neighbors_frame(
    compared: Compared, to: Sequence[str], titles: Sharded[pa.Table] | None, keep: Keep | None
) -> DataFrame:
    """Find neighbours among the vectors themselves. `titles` has `id` and `title`, in the same blocks."""
    least = compared.least
    with temporary() as results:
        counted = compared.counted.checkpoint() if to or keep else compared.counted
        everything = counted.map(itemgetter(0))
        known = counted.map(lambda own: own[0].take(np.flatnonzero(own[1] >= least))) if least else everything
        queries = everything if least or keep or to else None
        return _search(_kept(known, keep), queries, compared.search, to, titles, True, results)


def among_vectors(
    vectors: Frame, queries: Frame | None, request: SimilarSettings, items: Frame | None, keep: Keep | None
) -> DataFrame:
    """Compare a caller's own `id, vector`, where a zero is a value like any other."""
    if request.min_count:
        raise InputError(f"{option('min_count')} needs ratings to count, and a table of vectors has none.")
    search = request.search(min_overlap=0)
    with temporary() as results:
        candidates, *others = distribute([vectors] if queries is None else [vectors, queries], search)
        chosen = others[0] if others else candidates if keep or request.to else None
        titles = titles_of(items, candidates.blocks)
        return _search(_kept(candidates, keep), chosen, search, request.to, titles, not others, results)


def _is_graded(summary: Summary, of: ItemsOrUsers) -> bool:
    """Whether the values are opinions, with enough in a row to show which are high for it."""
    degree = summary.item_degree if of == "items" else summary.user_degree
    return summary.kind == "ratings" and summary.low < summary.high and degree >= _ENOUGH_RATINGS


def _kept(rows: Sharded[Vectors], keep: Keep | None) -> Sharded[Vectors]:
    if not keep:
        return rows
    kept = keep(rows.map(lambda own: pa.table({"id": own.ids})))
    return rows.map(lambda own, table: own.with_ids(keyed.ids_of(table)), kept)


def _search(
    candidates: Sharded[Vectors],
    queries: Sharded[Vectors] | None,
    search: SearchSettings,
    to: Sequence[str],
    titles: Sharded[pa.Table] | None,
    skip_self: bool,
    results: Scope,
) -> DataFrame:
    """`id, rank, neighbor, similarity[, title]`, computed now. The column `neighbor` carries the recall."""
    measure = "distance" if search.metric == "euclidean" else "similarity"
    if to:
        found = NeighborLists(
            list_for_cart(to, queries or candidates, candidates, search, skip_self), "exact", 1, 1, 0
        )
    else:
        found = find_neighbors(candidates, search, queries, skip_self)
    lists = found.lists if titles is None else _with_titles(found.lists, titles)
    with results.active():
        stored, reports = lists.checkpoint_and_report(
            lambda own: (_flat(measure, own.slice(0, 0)).schema, _empty(own))
        )
    if not to:
        _report(found, sum(empty for _, empty in reports), search.metric)
    metadata = {"neighbor": {"method": found.method, "recall": float(found.recall)}}
    return to_frame(stored, lambda own: [_flat(measure, own)], reports[0][0], metadata)


def _report(found: NeighborLists, empty: int, metric: str) -> None:
    log.info(f"Searched for {found.queries:,} lists {'exactly' if found.method == 'exact' else 'by LSH'}.")
    undefined = f"their {metric} is undefined, as for a zero vector or one with no variance"
    alone = empty - found.undefined
    for count, reason in (
        (found.undefined, undefined),
        (alone, "they share too little with any that may be listed"),
    ):
        if count:
            log.warning(f"{count:,} of {found.queries:,} ids got no neighbours: {reason}.")


def _with_titles(lists: Sharded[pa.Table], titles: Sharded[pa.Table]) -> Sharded[pa.Table]:
    # A task streams only one of its inputs, and the search needs that for its candidates.
    return lists.checkpoint().map(_titled, broadcast_tiles(titles))


def _titled(lists: pa.Table, tiles: Iterable[pa.Table]) -> pa.Table:
    neighbors = lists["neighbors"].combine_chunks()
    distinct, places = ids.encode(neighbors.flatten())
    titles = keyed.gather(tiles, distinct)["title"].combine_chunks()
    # Each title is held once, however many lists it is on.
    encoded = pa.DictionaryArray.from_arrays(places, titles)
    return lists.append_column("titles", pa.ListArray.from_arrays(neighbors.offsets, encoded))


def _flat(measure: str, lists: pa.Table) -> pa.Table:
    lengths = pc.list_value_length(lists["neighbors"]).to_numpy()
    rows = np.repeat(np.arange(len(lists)), lengths)
    columns: dict[str, Any] = {
        "id": lists["id"].take(rows),
        "rank": (np.arange(len(rows)) - starts_of(lengths)[rows] + 1).astype(np.int32),
        "neighbor": pc.list_flatten(lists["neighbors"]),
        measure: pc.list_flatten(lists["similarities"]),
    }
    if "titles" in lists.column_names:
        columns["title"] = pc.list_flatten(lists["titles"]).cast(pa.string())
    return pa.table(columns)


def _empty(lists: pa.Table) -> int:
    return int(np.sum(pc.list_value_length(lists["neighbors"]).to_numpy() == 0))
