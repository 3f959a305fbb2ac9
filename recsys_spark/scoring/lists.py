"""Top-N lists, and where each of their items came from."""

from dataclasses import dataclass, fields
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import keyed

# A column that the users' table may have: the `Source` that serves each user. Without it, that is the model.
SERVED_BY = "served_by"


class Source(IntEnum):
    """The links of the chain. A model saves these numbers."""

    MODEL = 0
    FOLD_IN = 1
    CONTENT = 2  # only the item file knows any of the user's items
    POPULAR = 3
    PINNED = 4
    EDITOR = 5

    def label(self, model: str) -> str:
        """What the column `source` calls it."""
        return (model, "fold-in", "content", "popular", "editor", "editor")[self]


PERSONAL = Source.MODEL, Source.FOLD_IN, Source.CONTENT


@dataclass(frozen=True)
class Lists:
    """One row per filled slot, by user and then by rank."""

    users: np.ndarray  # positions among the users asked for
    ranks: np.ndarray  # from 1
    offered: pa.Table  # the listed items, among others
    picks: np.ndarray  # rows of those
    scores: np.ndarray
    sources: np.ndarray  # each a `Source`
    model: str  # the name of the model

    @cached_property
    def items(self) -> pa.Table:
        return self.offered.take(self.picks)

    def __getstate__(self) -> dict[str, Any]:
        """It is stored without the items that it does not list."""
        listed, picks = np.unique(self.picks, return_inverse=True)
        own = {field.name: getattr(self, field.name) for field in fields(self)}
        return own | {"offered": self.offered.take(listed), "picks": picks}

    @property
    def is_fallback(self) -> np.ndarray:
        """Whether each slot was filled by anything but the model."""
        return self.sources != Source.MODEL

    @property
    def labels(self) -> pa.DictionaryArray:
        return pa.DictionaryArray.from_arrays(self.sources, [source.label(self.model) for source in Source])

    def to_table(self, asked: pa.Array) -> pa.Table:
        columns = {
            "user": asked.take(self.users),
            "rank": self.ranks.astype(np.int32),
            "item": self.items["id"],
        }
        titles = {"title": self.items["title"]} if "title" in self.items.column_names else {}
        return pa.table(columns | {"score": self.scores, "source": self.labels} | titles)


def served_by(users: pa.Table) -> np.ndarray:
    """The `Source` that serves each user."""
    if SERVED_BY not in users.column_names:
        return np.zeros(len(users), np.int8)
    return keyed.numbers_of(users, SERVED_BY, Source.MODEL.value).astype(np.int8)
