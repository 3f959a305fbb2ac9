"""The items that have been liked most of late."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveFloat

from recsys_spark.blocks import ids, keyed
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.keyed import Columns
from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.fitting.method import Fit, Learned, Training
from recsys_spark.fitting.popularity import Popularity
from recsys_spark.fitting.recommender import Recommender
from recsys_spark.kernels.selection import EMPTY
from recsys_spark.scoring.factors import FactorScorer
from recsys_spark.scoring.fallbacks import POPULARITY
from recsys_spark.scoring.ndcg import ndcg
from recsys_spark.scoring.scorer import Wanted
from recsys_spark.scoring.tile import Tile
from recsys_spark.scoring.users import Users

# The half-lives to try, in the log's own unit of time. The first wins a tie.
_PACES = 1, 1 / 4, 4, 1 / 16, 16
_VALIDATED_SHARE = 0.1
_TOP, _CANDIDATES = 10, 200


class Trending(Recommender):
    """The items that users have liked most of late. An unknown item scores 0.

    Each user of an item adds 1 to its score, or takes 1 away for a dislike, and that halves with every
    half-life since. On a log with no usable times, nothing fades.
    """

    name: ClassVar[str] = "trending"
    personal: ClassVar[bool] = False
    only_counts: ClassVar[bool] = True

    half_life: PositiveFloat | None = Field(
        default=None,
        description="Time decay: the days after which a user counts for half. "
        "By default, whichever best predicts the log's latest tenth.",
    )

    def _fit(self, training: Training) -> Fit:
        ratings = training.ratings
        popularity = Popularity.suited_to(ratings)
        if self.half_life:
            ratings.summary.require_times(str(self))
            popularity = replace(popularity, half_life=self.half_life)
        elif popularity.half_life:
            popularity = _validated(
                [replace(popularity, half_life=popularity.half_life * n) for n in _PACES], ratings
            )
        learned = popularity.of(ratings).map(lambda own: Learned(items={"bias": own[POPULARITY]}))
        chosen = {"half_life": popularity.half_life}
        return Fit(FactorScorer(item_bias="bias", for_everyone=True), learned, chosen, chosen)


def _validated(choices: list[Popularity], ratings: RatingMatrix) -> Popularity:
    """The one whose lists, made from the rows before the latest, have the best NDCG on the latest."""
    summary, repeats = ratings.summary, ratings.layout.repeats
    cut = ratings.timeline.start_of_latest(_VALIDATED_SHARE)
    assert cut is not None
    names = [str(number) for number in range(len(choices))]

    def count(events: Block) -> Columns:
        past = events.masked(events.known_times < cut).merged("sum" if repeats == "net" else repeats)
        return {name: choice.of_columns(past, cut) for name, choice in zip(names, choices, strict=True)}

    def leading(items: pa.Table) -> pa.Table:
        best = [np.argsort(-items[name].to_numpy(), kind="stable")[:_CANDIDATES] for name in names]
        return items.take(np.unique(np.concatenate(best)))

    counted = ratings.per_item(count, events=True).map(leading).collect()
    candidates = leading(pa.concat_tables(counted).sort_by("id"))

    def total_ndcg(events: Block) -> np.ndarray:
        later = events.where(events.known_times >= cut).merged(repeats)
        own = events.take_rows(ids.positions(later.row_ids, events.row_ids))
        past = own.masked(own.known_times < cut)
        hits = later.masked((later.cells.values >= np.float32(summary.least_liked)) & (past.find(later) < 0))
        users, totals = Users(pa.table({"id": past.row_ids}), past), []
        for name in names:
            selector = FactorScorer(item_bias=name).selector(users, np.arange(len(past.cells)), Wanted(_TOP))
            selector.consider(Tile.of(candidates))
            listed, _, keys = selector.finish()
            rows, slots = np.nonzero(keys != EMPTY)
            columns = ids.positions(keyed.ids_of(listed), hits.column_ids)[keys[rows, slots]]
            found = hits.cells.find(rows, columns) >= 0
            totals.append(ndcg(rows[found], slots[found] + 1, hits.cells.counts, _TOP).sum())
        return np.array(totals)

    return choices[ratings.events.map(total_ndcg).total().round(6).argmax()]
