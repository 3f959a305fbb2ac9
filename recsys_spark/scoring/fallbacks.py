"""The scorer that fills a list beside a model: what is popular, among all users or among those who are alike."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import keyed
from recsys_spark.scoring.scorer import AdditiveScorer, ColumnNames
from recsys_spark.scoring.segments import lifts_of
from recsys_spark.scoring.terms import Side
from recsys_spark.scoring.users import Users

POPULARITY = "popularity"  # the column of every model's items that orders the list of an unknown user


@dataclass(frozen=True, kw_only=True)
class PopularityScorer(AdditiveScorer):
    """An item's popularity, with what each of the user's segments adds to it or takes away."""

    segments: int = 0
    is_logarithm: bool = False  # as a lift is

    @property
    def columns(self) -> ColumnNames:
        return ColumnNames(items=(POPULARITY,))

    def of_users(self, users: Users) -> Side:
        return users.in_segments(self.segments)

    def of_items(self, items: pa.Table) -> Side:
        popularity, lifts = keyed.numbers_of(items, POPULARITY), lifts_of(items, self.segments)
        gains = lifts if self.is_logarithm else np.abs(popularity)[:, None] * np.expm1(lifts)
        return Side(gains.astype(np.float32), popularity)
