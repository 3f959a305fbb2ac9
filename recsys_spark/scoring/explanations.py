"""Why each listed item scored as it did: `because`, `bias` and `remainder`, which add up to the score."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.blocks import ids, keyed
from recsys_spark.kernels.packing import starts_of
from recsys_spark.kernels.sparse import Csr
from recsys_spark.scoring.content import ContentScorer
from recsys_spark.scoring.lists import Lists, Source
from recsys_spark.scoring.scorer import AdditiveScorer, Scorer
from recsys_spark.scoring.terms import Product
from recsys_spark.scoring.users import Users

REASONS = 3


@dataclass(frozen=True)
class Reasons:
    """Parts of a block's list scores, by items or by terms.

    `of(user, items)` gives the positions among `names` that matter to that user, and a row of their
    contributions for each item.
    """

    names: pa.Array
    are_items: bool
    of: Callable[[int, np.ndarray], tuple[np.ndarray, np.ndarray]]

    def scaled(self, weight: float) -> "Reasons":
        def of(user: int, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            keys, contributions = self.of(user, items)
            return keys, weight * contributions

        return Reasons(self.names, self.are_items, of)


# An explainer is given a block of users, and the items that they have or are offered.
Explainer = Callable[[Users, pa.Table], Sequence[Reasons]]


def known_history(scorer: Scorer, users: Users, items: pa.Table) -> Csr:
    """The users' ratings of the items that the scorer knows, with the table's rows as columns."""
    cells = users.history.cells_over(keyed.ids_of(items))
    return cells.where(scorer.knows(items)[cells.indices])


def by_products(scorer: AdditiveScorer) -> Explainer:
    """A sparse product is already a sum over its keys."""
    return lambda users, items: [_reasons_in(product) for product in scorer.terms(users, items).products]


def _reasons_in(product: Product) -> Reasons:
    own, theirs = product.users, product.items.cells
    place = np.full(own.width, -1)

    def of(user: int, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        keys, values = own.indices[own.span(user)], own.values[own.span(user)]
        offered, weights = theirs.take_rows(columns), np.zeros((len(columns), len(keys) + 1))
        place[keys] = np.arange(len(keys))
        weights[offered.rows, place[offered.indices]] = offered.values
        place[keys] = -1
        return keys, weights[:, :-1] * values

    return Reasons(product.items.keys, not product.items.keys_are_terms, of)


def explained(
    lists: Lists,
    asked: pa.Array,
    users: Users,
    tiles: Iterable[pa.Table],
    scorer: Scorer,
    explainer: Explainer,
) -> pa.Table:
    """The lists' table with three more columns.

    A slot that a fallback filled has no reasons, and all of its score is bias.
    """
    table, rows = lists.to_table(asked), ids.positions(asked, users.history.row_ids)
    wanted, (_, columns) = ids.union([users.history.column_ids, keyed.ids_of(lists.items)])
    items = keyed.gather(tiles, wanted)
    bias, names = lists.scores.copy(), [pa.array([], pa.string())]
    keys, amounts = np.zeros((len(table), REASONS), np.int64), np.zeros((len(table), REASONS))
    for slots, link, explain in (
        (np.flatnonzero(np.isin(lists.sources, (Source.MODEL, Source.FOLD_IN))), scorer, explainer),
        (np.flatnonzero(lists.sources == Source.CONTENT), ContentScorer(), by_products(ContentScorer())),
    ):
        if len(slots):
            owners = rows[lists.users[slots]]
            bias[slots] = link.scores(users, items).biases(owners, columns[slots])
            own_names, keys[slots], amounts[slots] = _strongest(explain(users, items), owners, columns[slots])
            keys[slots] += sum(map(len, names))
            names.append(own_names)

    given = amounts > 0
    reasons = {"reason": pa.concat_arrays(names).take(keys[given]), "contribution": amounts[given]}
    if "title" in items.column_names:
        titled = keyed.look_up(items.select(["id", "title"]), reasons["reason"])
        reasons["title"] = titled["title"].combine_chunks()
    because = keyed.lists(
        starts_of(given.sum(axis=1)), pa.StructArray.from_arrays(list(reasons.values()), list(reasons))
    )
    added = {
        "because": because,
        "bias": bias,
        "remainder": lists.scores - bias - (amounts * given).sum(axis=1),
    }
    return pa.table(keyed.columns(table) | added)


def _strongest(
    reasons: Sequence[Reasons], owners: np.ndarray, columns: np.ndarray
) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """The reasons' names; and for each slot, which contribute most and how much. Parts' shares of one add up."""
    keys, amounts = np.zeros((len(owners), REASONS), np.int64), np.zeros((len(owners), REASONS))
    if not reasons:
        return pa.array([], pa.string()), keys, amounts
    names, places = ids.union([_named(each) for each in reasons])
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    for start, stop in zip(starts, [*starts[1:], len(owners)], strict=True):
        parts = [each.of(owners[start], columns[start:stop]) for each in reasons]
        own, among = np.unique(
            np.concatenate([p[part[0]] for p, part in zip(places, parts, strict=True)]), return_inverse=True
        )
        total = np.zeros((len(own), stop - start))
        np.add.at(total, among, np.hstack([contributions for _, contributions in parts]).T)
        best = np.argsort(-total, axis=0, kind="stable")[:REASONS]
        keys[start:stop, : len(best)] = own[best].T
        amounts[start:stop, : len(best)] = np.take_along_axis(total, best, 0).T
    return names, keys, amounts


def _named(reasons: Reasons) -> pa.Array:
    """A term in quotes, so that it cannot pass for an item's id."""
    text = reasons.names.cast(pa.string())
    return text if reasons.are_items else pc.binary_join_element_wise("“", text, "”", "")
