"""Lists that are drawn from each user's own candidates."""

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.block import Block
from recsys_spark.scoring.scorer import Scorer, Wanted
from recsys_spark.scoring.shortlist import Shortlist
from recsys_spark.scoring.tile import Tile
from recsys_spark.scoring.users import Users


class AmongCandidates:
    """A `Selector` that scores the given pairs and no others. `candidates` has a row for each of the `rows`."""

    def __init__(
        self, scorer: Scorer, users: Users, rows: np.ndarray, wanted: Wanted, candidates: Block
    ) -> None:
        if not wanted.keep_seen:
            seen = users.seen.cells_over(candidates.column_ids).take_rows(rows)
            is_new = np.ones(candidates.size + 1, bool)
            is_new[candidates.cells.find(seen.rows, seen.indices)] = False
            candidates = candidates.masked(is_new[:-1])
        self._scorer, self._users, self._candidates = scorer, scorer.of_users(users), candidates
        self._shortlist = Shortlist(rows, wanted.top, wanted.most_per_group)

    def consider(self, tile: Tile) -> None:
        places = tile.index.positions(self._candidates.column_ids)
        cells = self._candidates.cells.renumbered(places, len(tile))
        if tile.allowed is not None:
            cells = cells.where(tile.allowed[cells.indices])
        scorer, rows = self._scorer, self._shortlist.rows[cells.rows]
        scores = scorer.paired(self._users, scorer.of_tile(tile)).pairs(rows, cells.indices)
        cells = cells.with_values(scores.astype(np.float32))
        self._shortlist.consider_pairs(tile, cells.where(scores > 0) if scorer.is_sparse else cells)

    def finish(self) -> tuple[pa.Table, np.ndarray, np.ndarray]:
        return self._shortlist.finish()
