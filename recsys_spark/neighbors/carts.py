"""The neighbours of one id, or of a whole cart: those with the best mean similarity to its items."""

import logging
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import ids, keyed
from recsys_spark.engine.plan import Sharded
from recsys_spark.errors import InputError
from recsys_spark.neighbors.search import as_measure, check_vectors
from recsys_spark.neighbors.settings import SearchSettings
from recsys_spark.neighbors.statistics import VectorStatistics
from recsys_spark.neighbors.vectors import Vectors, join
from recsys_spark.settings import split_ids

log = logging.getLogger(__name__)


def cart_of(to: Sequence[str]) -> list[str]:
    """What a text such as `a,b` stands for, unless it is itself an id."""
    return split_ids(to[0]) if len(to) == 1 else list(to)


def nearest_to(
    cart: Vectors, candidates: Vectors, listable: np.ndarray, search: SearchSettings
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the nearest listable candidates, and their similarities or distances. All are prepared."""
    if not len(cart) or not len(candidates):
        return np.empty(0, np.int64), np.empty(0, np.float32)
    measures = as_measure(candidates.scores_for(cart, search), search.metric)
    is_missing = np.isnan(measures)
    rows = np.flatnonzero(listable & ~is_missing.all(axis=0))
    means = np.where(is_missing, 0, measures).mean(axis=0)[rows]
    best = _lowest(means if search.metric == "euclidean" else -means, search.top)
    return rows[best], means[best]


def list_for_cart(
    to: Sequence[str],
    queries: Sharded[Vectors],
    candidates: Sharded[Vectors],
    search: SearchSettings,
    skip_self: bool,
) -> Sharded[pa.Table]:
    """One row of `id, neighbors, similarities`. Only the cart and each block's best come to the driver."""
    named = pa.array([*to, *cart_of(to)])
    found, _ = join(queries.map(lambda own: own.with_ids(named)).collect())
    wanted = to if ids.are_in(pa.array(to), found.ids).all() else cart_of(to)
    given = found.with_ids(pa.array(wanted, pa.string()))
    check_cart(wanted, ids.are_in(pa.array(wanted, pa.string()), given.ids))
    cart = given.prepared(search)

    def best(raw: Vectors) -> tuple[pa.Table, VectorStatistics]:
        own = raw.prepared(search)
        rows, measures = nearest_to(cart, own, ~ids.are_in(own.ids, given.ids) | (not skip_self), search)
        return pa.table({"id": own.ids.take(rows), "measure": measures}), VectorStatistics.of(raw.ids, own)

    tables, statistics = zip(*candidates.map(best).collect(), strict=True)
    check_vectors(VectorStatistics.total(statistics), search)
    parts = keyed.in_order(pa.concat_tables(tables))
    measures = parts["measure"].to_numpy()
    rows = _lowest(measures if search.metric == "euclidean" else -measures, search.top)
    if not len(rows):
        reason = (
            "it shares too little with any that may be listed"
            if len(cart)
            else f"its {search.metric} is undefined"
        )
        log.warning(f"'{','.join(wanted)}' got no neighbours: {reason}.")
    starts = np.array([0, len(rows)])
    lists = {"neighbors": keyed.ids_of(parts).take(rows), "similarities": measures[rows]}
    name = given.ids if len(wanted) == 1 else pa.array([",".join(wanted)])
    table = pa.table({"id": name} | {column: keyed.lists(starts, cells) for column, cells in lists.items()})
    return candidates.numbers.map(lambda number: table[: int(number == 0)])


def check_cart(wanted: Sequence[str], is_known: np.ndarray) -> None:
    if not is_known.any():
        raise InputError(
            f"There is no id '{','.join(wanted)}' to find neighbours for. "
            "Check it, and whether it is an item or a user."
        )
    if not is_known.all():
        log.warning(f"Nothing is known of '{wanted[int(is_known.argmin())]}', so the cart goes without it.")


def _lowest(values: np.ndarray, number: int) -> np.ndarray:
    """Their places, in order. Of equal values, the earlier comes first."""
    places: np.ndarray = np.arange(len(values))
    if len(values) > number:
        places = np.flatnonzero(values <= np.partition(values, number - 1)[number - 1])
    return places[np.argsort(values[places], kind="stable")[:number]]
