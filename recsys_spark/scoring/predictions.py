"""Predictions for one block of (user, item) pairs."""

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import ids, keyed
from recsys_spark.blocks.block import Block
from recsys_spark.kernels.packing import take
from recsys_spark.scoring.scorer import Scorer
from recsys_spark.scoring.users import Users

FALLBACK = "fallback"


class Predictor:
    """Predicts one block of pairs. Give it every tile of items, and then call `finish`."""

    def __init__(self, scorer: Scorer, users: Users, pairs: Block, scale: tuple[float, float] | None) -> None:
        self._scorer, self._users, self._pairs, self._scale = scorer, users, pairs, scale
        self._rows = np.repeat(ids.positions(pairs.row_ids, users.history.row_ids), pairs.cells.counts)
        self._values = np.zeros(len(self._rows))
        self._found = np.zeros(len(self._rows), bool)
        self._no_items: pa.Table | None = None

    def consider(self, tile: pa.Table) -> None:
        tile = self._scorer.known_items(tile)
        columns = take(ids.positions(self._pairs.column_ids, keyed.ids_of(tile)), self._pairs.cells.indices)
        here = columns >= 0
        self._values[here] = self._scorer.predict(self._users, tile, self._rows[here], columns[here])
        self._found |= here
        self._no_items = tile.schema.empty_table()

    def finish(self) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's prediction, clipped to the scale, and whether the model knew both ids."""
        rows = self._rows[~self._found]
        self._values[~self._found] = self._scorer.predict(
            self._users, self._no_items, rows, np.full(len(rows), -1)
        )
        if self._pairs.times is not None:
            self._values += self._scorer.time_effects(self._users, self._rows, self._pairs.times)
        values = self._values.clip(*self._scale) if self._scale else self._values
        return values, self._found & (self._rows >= 0)
