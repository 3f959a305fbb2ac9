"""What a model keeps of its inputs, beside the log."""

from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import ids, keyed
from recsys_spark.blocks.matching import check_spelling
from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.engine.plan import Sharded
from recsys_spark.errors import InputError, option
from recsys_spark.fitting.item_terms import describes
from recsys_spark.fitting.user_file import UserFile
from recsys_spark.ingest.frames import TableLike, items_frame, user_info_frame
from recsys_spark.scoring.content import are_described
from recsys_spark.scoring.fitted import Tables
from recsys_spark.scoring.item_file import ItemFile
from recsys_spark.store.models import Revision

_MOST_BATCHES = 1_000


@dataclass(frozen=True)
class Inputs:
    """The two files lie in the model's blocks, and are stored in the scope that is active when they are made."""

    item_file: ItemFile | None = None
    user_file: UserFile | None = None
    batches: tuple[str, ...] = ()  # the fingerprints of the rows of the latest updates
    revision: Revision | None = None  # of the saved model that this one was loaded or updated from
    is_update: bool = False  # and so may replace only that revision

    @classmethod
    def of(
        cls, ratings: RatingMatrix, items: TableLike | None, user_info: TableLike | None, earlier: "Inputs"
    ) -> "Inputs":
        """For a fit. A file that is not given is the earlier model's."""
        item_file = earlier.item_file if items is None else _item_file(items, ratings)
        inputs = cls(item_file, earlier.user_file if user_info is None else None).stored(ratings.blocks)
        return inputs.with_users(user_info, ratings)

    def stored(self, blocks: int) -> "Inputs":
        """A copy that does not depend on this one's storage."""
        items, users = self.item_file, self.user_file
        return replace(
            self, item_file=items and items.in_blocks(blocks), user_file=users and users.in_blocks(blocks)
        )

    def with_items(self, items: TableLike | None, tables: Sharded[Tables], ratings: RatingMatrix) -> "Inputs":
        """With the rows of this item file, in addition to those that the model with these `tables` has."""
        if items is None:
            return self
        newer = _item_file(items, ratings).stored()
        known = self.item_file.tables if self.item_file else tables.map(attrgetter("items"))
        check_spelling(
            newer.tables.map(keyed.ids_of), known.map(keyed.ids_of), f"the ids of {option('items')}"
        )
        if self.item_file:
            return replace(self, item_file=self.item_file.updated(newer))
        _check_is_whole(newer, known)
        return replace(self, item_file=newer)

    def with_users(self, user_info: TableLike | None, ratings: RatingMatrix) -> "Inputs":
        """With the rows of this user file, in addition to those that there are."""
        if user_info is None:
            return self
        frame = user_info_frame(user_info, ratings.backend)
        return replace(
            self,
            user_file=self.user_file.updated(frame) if self.user_file else UserFile.learned(frame, ratings),
        )

    def with_batch(self, fingerprint: str | None) -> "Inputs":
        return replace(self, batches=(*self.batches, fingerprint)[-_MOST_BATCHES:]) if fingerprint else self


def _check_is_whole(file: ItemFile, items: Sharded[pa.Table]) -> None:
    """Version 0.1.0 kept only the titles and the profiles of an item file, and a part of one would lose them."""

    def described(own: pa.Table, newer: pa.Table) -> np.ndarray:
        is_titled = (
            own["title"].is_valid().to_numpy() if "title" in own.column_names else np.zeros(len(own), bool)
        )
        has_profile, is_listed = are_described(own), ids.are_in(keyed.ids_of(own), keyed.ids_of(newer))
        either = is_titled | has_profile
        return np.array([is_titled.sum(), has_profile.sum(), either.sum(), (either & is_listed).sum()])

    titles, profiles, before, kept = items.map(described, file.tables).total()
    if (
        2 * kept < before
        or (titles and "title" not in file.schema.names)
        or (profiles and not describes(file.frame()))
    ):
        raise InputError(
            "This model was saved without its item file, so a part of one cannot be added to it.\n"
            f"Give the whole file as {option('items')} once."
        )


def _item_file(items: TableLike, ratings: RatingMatrix) -> ItemFile:
    return ItemFile.read(items_frame(items, ratings.backend), ratings.blocks)
