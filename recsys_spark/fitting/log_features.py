"""The ranker's features that are plain statistics of the log: of each item, and of each user."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import ids, keyed
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.keyed import Columns
from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.blocks.routing import NO_SUM, Payload
from recsys_spark.blocks.summary import Summary
from recsys_spark.blocks.tiles import broadcast_tiles
from recsys_spark.blocks.timeline import DAY, Decay
from recsys_spark.engine.plan import Sharded
from recsys_spark.fitting.folding import Folding
from recsys_spark.fitting.method import Learned
from recsys_spark.kernels.packing import take
from recsys_spark.kernels.ranks import lower_and_higher
from recsys_spark.scoring.features import USER_FEATURES

_HALF_LIVES = {"likes_slow": 1, "likes_fast": 1 / 4, "likes_fastest": 1 / 16}  # in paces
_COUNTS = "likes", *_HALF_LIVES, "early_likes", "first_likes"
_FIRST_ROWS = 20
_PSEUDO_ROWS = 5
_STEP_DECAY = 0.95


def log_features(ratings: RatingMatrix, least_liked: float) -> Sharded[Learned]:
    """Columns for every user and item. Times are in the log's pace, and counts relative to an average item's.

    So they mean the same at an earlier cut, and on a larger log.
    """
    timeline, summed = ratings.timeline, (*_COUNTS, "rows", "user_sizes")
    statistics = _Statistics(ratings.summary, least_liked, None if timeline.flaw else timeline.pace)
    sums = ratings.per_item(statistics.of_columns, {"oldest": np.maximum}, events=True)
    sums, reports = sums.checkpoint_and_report(lambda own: [own[name].to_numpy().sum() for name in summed])
    means = dict(zip(summed, np.sum(reports, axis=0) / ratings.summary.items, strict=True))
    items = sums.map(
        lambda own, counted: statistics.of_items(own, counted["count"].to_numpy(), means), ratings.items
    )
    fetched = ratings.routes.fetch(
        items.map(lambda own: (np.column_stack([own["likes"], own["age"]]), NO_SUM))
    )
    return ratings.by_user.map(statistics.of_users, ratings.events, fetched).map(Learned, items).checkpoint()


def folded_user_features(folding: Folding, least_liked: float, pace: float | None) -> Sharded[Columns]:
    """The columns of users who are folded in, from the items' features as they stand."""
    statistics = _Statistics(folding.summary, least_liked, pace)

    def of_users(rows: Block, tiles: Iterable[pa.Table]) -> Columns:
        items = keyed.gather(tiles, rows.column_ids)
        likes_and_ages = np.column_stack([keyed.numbers_of(items, name) for name in ("likes", "age")])
        return statistics.of_users(rows, rows, (likes_and_ages, NO_SUM))

    needed = folding.needed.map(lambda items: items.select(["id", "likes", "age"]))
    return folding.rows.map(of_users, broadcast_tiles(needed))


@dataclass(frozen=True)
class _Statistics:
    summary: Summary
    least_liked: float
    pace: float | None  # days; None where the log has no usable times

    def of_columns(self, events: Block) -> Columns:
        """One block's sums for each of its items."""
        cells, liked = events.cells, self._liked(events)
        rows = {
            "rows": np.ones_like(liked),
            "likes": liked,
            "ratings": cells.values - np.float32(self.summary.mean),
            "user_sizes": np.repeat(np.log1p(cells.counts, dtype=np.float32), cells.counts),
        }
        oldest = np.zeros(cells.width)
        if self.pace:
            rows |= {name: liked * self._decay(events, paces) for name, paces in _HALF_LIVES.items()}
            earlier, later = lower_and_higher(cells, events.known_times)
            places = (earlier + np.repeat(cells.counts - 1, cells.counts) - later).astype(np.float32) / 2
            rows["early_likes"] = rows["likes_slow"] / (1 + places)
            rows["first_likes"] = rows["likes_slow"] * (places < _FIRST_ROWS)
            np.maximum.at(oldest, cells.indices, self._ages(events.known_times))
        sums = {name: cells.with_values(values).column_sums() for name, values in rows.items()}
        return {name: np.zeros(cells.width) for name in _COUNTS} | sums | {"oldest": oldest}

    def of_items(self, table: pa.Table, users: np.ndarray, means: dict[str, float]) -> Columns:
        sums = {name: keyed.numbers_of(table, name) for name in table.column_names[1:]}
        relative = {name: sums[name] / (means[name] or 1) for name in _COUNTS}
        rows, damped = sums["rows"], sums["rows"] + _PSEUDO_ROWS
        return _as_float32(
            **{name: np.log1p(count / 3) for name, count in relative.items()},
            trend=np.sqrt((relative["likes_fast"] + relative["likes_slow"]) / 2 + 0.1),
            mean_rating=(self.summary.kind == "ratings") * sums["ratings"] / damped / self.summary.unit,
            age=np.log(sums["oldest"] + 0.05) * bool(self.pace),
            disliked=np.log(2 * (sums["likes"] + 1) / (rows + 2)).clip(max=0),
            repeat_rate=(rows - users) / damped,
            heavy_users=(sums["user_sizes"] - rows * means["user_sizes"] / means["rows"]) / damped,
        )

    def of_users(self, pairs: Block, events: Block, of_items: Payload) -> Columns:
        """`of_items` has the `likes` and the `age` of each of the block's items."""
        if not events.row_ids.equals(pairs.row_ids):  # some users returned all that they bought
            events = events.take_rows(ids.positions(pairs.row_ids, events.row_ids))
        cells, rows = pairs.cells, events.cells.counts
        recent = np.float32(_STEP_DECAY) ** pairs.later_entries if self.pace else np.ones_like(cells.values)

        def recent_mean(values: np.ndarray) -> np.ndarray:
            return cells.with_values(recent * values).row_sums() / cells.with_values(recent).row_sums()

        def decayed(paces: float, weights: np.ndarray | float = 1) -> np.ndarray:
            return np.log1p(events.cells.with_values(weights * self._decay(events, paces)).row_sums())

        likes, ages = (take(np.ascontiguousarray(column), cells.indices) for column in of_items[0].T)
        features = dict.fromkeys(USER_FEATURES, np.zeros(len(cells))) | {
            "has_likes": cells.with_values(self._liked(pairs)).row_sums() > 0,
            "activity": np.log1p(rows) / 3,
            "repeat_share": (rows - cells.counts) / (rows + _PSEUDO_ROWS),
            "mainstream": recent_mean(likes),
        }
        if self.pace:
            first = np.minimum.reduceat(events.known_times, events.cells.indptr[:-1])
            features |= {
                "recency": 1 / (1 + 4 * self._ages(pairs.latest_times)),
                "tenure": np.log1p(self._ages(first)),
                "novelty": recent_mean(1 / (1 + (np.exp(ages) - self._ages(pairs.known_times)).clip(0))),
                "recent_rows": decayed(1) / 3,
                "recent_likes": decayed(3, self._liked(events)),
            }
        return _as_float32(**features)

    def _liked(self, block: Block) -> np.ndarray:
        return (block.cells.values >= np.float32(self.least_liked)).astype(np.float32)

    def _decay(self, block: Block, paces: float) -> np.ndarray:
        assert self.pace
        return Decay(paces * self.pace, self.summary.now)(block)

    def _ages(self, times: np.ndarray) -> np.ndarray:
        """In paces. A row with no time is as old as the log."""
        assert self.pace and self.summary.period
        first, now = self.summary.period
        return (now - times.clip(first, now)) / (self.pace * DAY)


def _as_float32(**features: np.ndarray) -> Columns:
    return {name: values.astype(np.float32) for name, values in features.items()}
