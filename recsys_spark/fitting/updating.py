"""A trained model brought up to date with new ratings, and the checks of those."""

import logging
from collections.abc import Collection
from dataclasses import replace
from operator import attrgetter

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import keyed
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.decoding import Log
from recsys_spark.blocks.matching import check_spelling
from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.blocks.merging import fingerprint, merge, with_ids_like
from recsys_spark.blocks.summary import Summary
from recsys_spark.engine.frames import Frame
from recsys_spark.engine.scope import temporary
from recsys_spark.errors import InputError, NoRatings, option
from recsys_spark.fitting.folding import fold_items, fold_users
from recsys_spark.fitting.method import Learned, Trained
from recsys_spark.fitting.popularity import Popularity
from recsys_spark.scoring.fitted import Tables

log = logging.getLogger(__name__)

_SHOWS_A_SCALE = 100  # ratings, from which both ends of their scale are likely to be among them


def with_batch(
    old: RatingMatrix, rows: Frame | None, trained_on: Summary, batches: Collection[str]
) -> tuple[RatingMatrix, str | None]:
    """The old ratings with an update's rows; and the rows' fingerprint, unless it is among the earlier `batches`."""
    with temporary() as results:
        new, batch = _packed_batch(rows, old, trained_on), None
        if new and (batch := fingerprint(new)) in batches:
            log.info("The model has been given these very rows before, so they are not counted again.")
            new, batch = new.where_events(lambda block: np.zeros(block.size, bool)), None  # any unrated stay
        with results.active():
            merged = merge(old, new, by_time=True) if new else old.copy()
    log.info(f"The log has {merged.rows - old.rows:,} more rows.")
    return merged, batch


def _packed_batch(rows: Frame | None, old: RatingMatrix, trained_on: Summary) -> RatingMatrix | None:
    try:
        new = None if rows is None else pack_new(rows, old, trained_on)
    except NoRatings:
        return None
    if new:
        users, known = (each.by_user.map(attrgetter("row_ids")) for each in (new, old))
        check_spelling(users, known, "the new rows' users")
        check_spelling(new.items.map(keyed.ids_of), old.items.map(keyed.ids_of), "the new rows' items")
    return new


def pack_new(frame: Frame, old: RatingMatrix, trained_on: Summary) -> RatingMatrix:
    """New rows in the blocks and the id types of the old. They must be on the model's scale."""
    rows = Log.of(frame)
    if trained_on.kind == "ratings" and not rows.has_ratings:
        raise InputError(
            f"The model was trained on ratings from {trained_on.low:g} to {trained_on.high:g}, and the new rows "
            f"have none.\nAdd a column of ratings, or give one user's favourites as {option('liked')}."
        )
    nets_returns = old.layout.repeats == "net" or rows.negatives == "returns"
    batches = with_ids_like(rows.batches, user=old.layout.user, item=old.layout.item)
    # A return must stay a row of its own here, to be netted against the old purchases.
    rows = replace(rows, batches=batches, negatives="dislikes" if nets_returns else rows.negatives)
    new = RatingMatrix.pack(rows, kind=trained_on.kind, blocks=old.blocks)
    if trained_on.kind == "ratings" and _is_another_scale(new.summary, trained_on):
        raise InputError(
            f"The new ratings go from {new.summary.low:g} to {new.summary.high:g}, and the model's from "
            f"{trained_on.low:g} to {trained_on.high:g}. Convert them to its scale, or train a new model."
        )
    if nets_returns and trained_on.kind == "counts":
        new.layout = replace(new.layout, repeats="net")
    return new


def _is_another_scale(new: Summary, old: Summary) -> bool:
    """They reach well beyond the old ratings; or, as with 5 stars against 10, many keep to their lower half."""
    margin = (old.high - old.low) / (8 if old.ratings >= _SHOWS_A_SCALE else 2) or 1
    beyond = new.low < old.low - margin or new.high > old.high + margin
    return beyond or (new.ratings >= _SHOWS_A_SCALE and new.low < new.high <= old.least_liked < old.mean)


def updated(
    trained: Trained,
    summary: Summary,
    old: RatingMatrix,
    merged: RatingMatrix,
    new: RatingMatrix,
    fallback: Popularity | None = None,
) -> Trained:
    """The plan for `merged`, which is the `old` ratings with `new` ones. `summary` is of the fit's ratings.

    With a `fallback`, its popularity is counted again, and each changed user is marked with who can serve them.
    """
    method, scorer = trained.method, trained.scorer
    marked = fallback is not None and method.personal
    halfway = fold_users(method._fold, scorer, summary, trained.tables, old, merged, new, marked).checkpoint()
    tables = fold_items(method._fold, scorer, summary, halfway, old, merged, new)
    if fallback:
        popularity = fallback.of(merged).map(lambda own: Learned(items=keyed.columns(own)))
        tables = tables.map(_recounted, merged.by_user, merged.items, popularity)
    if recounted := method._recount(scorer, merged):
        scorer = recounted.scorer
        tables = tables.map(_recounted, merged.by_user, merged.items, recounted.learned)
    return replace(trained, scorer=scorer, tables=tables)


def _recounted(own: Tables, block: Block, counted: pa.Table, learned: Learned) -> Tables:
    users = keyed.joined(keyed.ids_of(own.users), own.users, pa.table({"id": block.row_ids, **learned.users}))
    items = keyed.joined(keyed.ids_of(own.items), own.items, pa.table({"id": counted["id"], **learned.items}))
    return Tables(users, items)
