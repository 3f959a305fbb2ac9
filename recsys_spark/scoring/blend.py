"""The scorer of a hybrid."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recsys_spark.scoring.composite import CompositeScorer, part_of, users_of
from recsys_spark.scoring.scorer import AdditiveScorer
from recsys_spark.scoring.terms import Side
from recsys_spark.scoring.users import Users


@dataclass(frozen=True, kw_only=True)
class BlendScorer(CompositeScorer, AdditiveScorer):
    """A weighted sum of its parts: by one set of weights for lists, and by another for ratings."""

    list_weights: tuple[float, ...]
    rating_weights: tuple[float, ...]  # the list weights, if no part predicts ratings
    intercept: float = 0.0

    def weighted(
        self, weights: tuple[float, ...], users: Users, items: pa.Table
    ) -> Iterator[tuple[int, float, Users, pa.Table]]:
        """Each part that counts: its number, its weight, and its view of the tables."""
        return ((n, weight, *self.view(n, users, items)) for n, weight in enumerate(weights) if weight)

    @property
    def listing_parts(self) -> list[int]:
        return [number for number, weight in enumerate(self.list_weights) if weight]

    def of_users(self, users: Users) -> Side:
        return self._summed({n: self.parts[n].of_users(users_of(users, n)) for n in self.listing_parts})

    def of_items(self, items: pa.Table) -> Side:
        sides = {n: self.parts[n].of_items(part_of(items, n)) for n in self.listing_parts}
        return self._summed({n: side.scaled(self.list_weights[n]) for n, side in sides.items()})

    def _summed(self, sides: dict[int, Side]) -> Side:
        """The parts' factors and sparse weights side by side, and the weighted sum of their biases."""
        return Side(
            np.hstack([side.factors for side in sides.values()]),
            np.sum([self.list_weights[n] * side.bias for n, side in sides.items()], axis=0),
            tuple(each for side in sides.values() for each in side.weights),
        )

    def predict(self, users: Users, items: pa.Table, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        total = np.full(len(rows), self.intercept)
        for number, weight, own, table in self.weighted(self.rating_weights, users, items):
            total += weight * self.parts[number].predict(own, table, rows, columns)
        return total

    @property
    def reads_times(self) -> bool:
        return any(part.reads_times for part, w in zip(self.parts, self.rating_weights, strict=True) if w)

    def time_effects(self, users: Users, rows: np.ndarray, times: np.ndarray) -> np.ndarray:
        effects = [part.time_effects(users_of(users, n), rows, times) for n, part in enumerate(self.parts)]
        return np.dot(self.rating_weights, effects)

    def knows(self, items: pa.Table) -> np.ndarray:
        counted = (n for n, weight in enumerate(self.list_weights) if weight or self.rating_weights[n])
        return np.any([self.parts[number].knows(part_of(items, number)) for number in counted], axis=0)

    @property
    def may_fall_short(self) -> bool:
        return all(part.may_fall_short for part, w in zip(self.parts, self.list_weights, strict=True) if w)

    @property
    def is_sparse(self) -> bool:
        return all(
            part.is_sparse for part, weight in zip(self.parts, self.list_weights, strict=True) if weight
        )

    @property
    def predicts_from_history(self) -> bool:
        return any(
            part.predicts_from_history for part, w in zip(self.parts, self.rating_weights, strict=True) if w
        )
