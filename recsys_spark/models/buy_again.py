"""A user's own items, for logs in which people come back to them."""

from functools import partial
from typing import ClassVar

import numpy as np
from pydantic import Field, PositiveFloat

from recsys_spark.blocks import keyed
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.keyed import Columns
from recsys_spark.blocks.summary import Summary
from recsys_spark.engine.plan import Sharded
from recsys_spark.fitting.folding import Folding
from recsys_spark.fitting.method import Fit, Learned, Range, Training
from recsys_spark.fitting.recommender import Recommender
from recsys_spark.scoring.products import OWN_SCORES, OwnItems

_PACES = 3  # the default half-life, in the log's own unit of time


class BuyAgain(Recommender):
    """A user's own items, by how often and how lately they had them. It lists them only with `keep_seen`.

    Each row of the log adds its strength to its pair's score, or takes 1 away for a dislike or a return, and
    that halves with every half-life since. Any other item scores 0, and trending ones fill the list.
    """

    name: ClassVar[str] = "buy-again"
    only_counts: ClassVar[bool] = True
    search_space: ClassVar = {"half_life": Range(1.0, 1000.0, log=True)}

    half_life: PositiveFloat | None = Field(
        default=None,
        description="Time decay: the days after which a row counts for half. "
        "By default, three times the span of the log's latest ninth.",
    )

    def _fit(self, training: Training) -> Fit:
        ratings, summary = training.ratings, training.ratings.summary
        half_life = self.half_life or (None if ratings.timeline.flaw else _PACES * ratings.timeline.pace)
        scores = ratings.by_user.map(partial(_scores, summary, half_life), ratings.events)
        return Fit(OwnItems(), scores.map(Learned), chosen={"half_life": half_life})

    def _fold(self, folding: Folding) -> Sharded[Columns]:
        if not folding.of_users:
            return super()._fold(folding)
        return folding.rows.map(partial(_scores, folding.summary, self.half_life), folding.rows)


def _scores(summary: Summary, half_life: float | None, pairs: Block, events: Block) -> Columns:
    values, decay = events.cells.values, summary.decay(half_life)
    votes = np.where(values < np.float32(summary.least_liked), -1, summary.strength(values))
    votes = votes * decay(events) if decay else votes
    scores = votes if events is pairs else np.bincount(pairs.find(events) + 1, votes, pairs.size + 1)[1:]
    return {OWN_SCORES: keyed.lists(pairs.cells.indptr, scores.astype(np.float32))}
