"""The nearest candidates for every query, by whichever method suits."""

import logging
from dataclasses import dataclass
from operator import itemgetter

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import ids, keyed
from recsys_spark.blocks.top_k import TopK
from recsys_spark.engine.plan import Sharded
from recsys_spark.errors import InputError
from recsys_spark.kernels.packing import starts_of
from recsys_spark.kernels.selection import EMPTY
from recsys_spark.neighbors.exact import broadcast_candidates, broadcast_queries
from recsys_spark.neighbors.lsh import lsh_search
from recsys_spark.neighbors.planning import suitable_families
from recsys_spark.neighbors.problem import SearchProblem
from recsys_spark.neighbors.settings import SearchSettings
from recsys_spark.neighbors.statistics import VectorStatistics
from recsys_spark.neighbors.vectors import Vectors

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NeighborLists:
    lists: Sharded[pa.Table]  # `id, neighbors, similarities`, with a row for each query in its order
    method: str
    recall: float  # as measured on a sample
    queries: int
    undefined: int  # queries for which the metric has no value, such as a zero vector's cosine


def find_neighbors(
    candidates: Sharded[Vectors],
    search: SearchSettings,
    queries: Sharded[Vectors] | None = None,
    skip_self: bool = True,
) -> NeighborLists:
    """Find each query's nearest candidates. The queries and the candidates are each read once.

    The queries have as many blocks as the candidates, and by default are the candidates.
    With `skip_self`, no query lists the candidate that has its id.
    """
    candidate_side = _Prepared.of(candidates, search)
    query_side = candidate_side if queries is None else _Prepared.of(queries, search)
    suitable_families(search, candidate_side.statistics.sparse)
    id_arrays = query_side.id_arrays
    search = search.model_copy(update={"top": min(search.top, max(candidate_side.statistics.rows, 1))})
    problem = SearchProblem(
        query_side.rows,
        candidate_side.rows,
        id_arrays.map(itemgetter(1)),
        search,
        skip_self,
        query_side.statistics,
        candidate_side.statistics,
    )
    method, recall = "exact", 1.0
    if search.method != "exact" and (hashed := lsh_search(problem)):
        lists, method, recall = hashed.lists, "lsh", hashed.recall
        log.info(
            "Hashed with %s: recall %.3f on %s sampled rows.",
            hashed.hashing,
            recall,
            f"{hashed.sampled:,}",
        )
    elif 4 * problem.query_stats.nbytes < problem.candidate_stats.nbytes:
        lists = broadcast_queries(problem, problem.empty_lists())
    else:
        lists = broadcast_candidates(problem)

    def tabulate(found: TopK, own: tuple[pa.Array, pa.Array]) -> pa.Table:
        return to_table(found, *own, search.metric)

    undefined = query_side.statistics.undefined
    return NeighborLists(
        lists.map(tabulate, id_arrays), method, recall, query_side.statistics.rows + undefined, undefined
    )


def check_vectors(statistics: VectorStatistics, search: SearchSettings) -> None:
    if statistics.repeated:
        raise InputError(
            f"The id '{min(statistics.repeated)}' has more than one vector. Keep one for each id."
        )
    if not statistics.sparse and (search.shrinkage or search.min_overlap > 1):
        raise InputError("Shrinkage and overlap are for ratings and sparse vectors, and these are dense.")


def as_measure(scores: np.ndarray, metric: str) -> np.ndarray:
    """The kernels' scores as similarities, or as distances."""
    if metric == "dot":
        return scores
    return np.sqrt(np.abs(scores)) if metric == "euclidean" else scores.clip(-1, 1, out=scores)


def to_table(lists: TopK, all_ids: pa.Array, query_ids: pa.Array, metric: str) -> pa.Table:
    """`id, neighbors, similarities` for all the ids, with empty lists for those that are not queries."""
    scores, keys = lists.ranked()
    filled, counts = keys != EMPTY, np.zeros(len(all_ids), np.int64)
    rows = slice(None) if len(query_ids) == len(all_ids) else ids.positions(query_ids, all_ids)
    counts[rows] = filled.sum(axis=1)
    starts, values = starts_of(counts), as_measure(scores[filled], metric)
    neighbors = keyed.id_lists(starts, keys[filled], lists.ids)
    return pa.table({"id": all_ids, "neighbors": neighbors, "similarities": keyed.lists(starts, values)})


@dataclass(frozen=True)
class _Prepared:
    """The queries or the candidates, prepared for the metric and checkpointed."""

    rows: Sharded[Vectors]  # those for which the metric is defined
    id_arrays: Sharded[tuple[pa.Array, pa.Array]]  # every id, and the ids of those rows
    statistics: VectorStatistics

    @classmethod
    def of(cls, rows: Sharded[Vectors], search: SearchSettings) -> "_Prepared":
        prepared = rows.map(lambda own: (own.ids, own.prepared(search)))
        stored, reports = prepared.checkpoint_and_report(lambda own: VectorStatistics.of(*own))
        statistics = VectorStatistics.total(reports)
        check_vectors(statistics, search)
        return cls(stored.map(itemgetter(1)), stored.map(lambda own: (own[0], own[1].ids)), statistics)
