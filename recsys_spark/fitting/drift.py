"""Fit a `Drift`, by predicting each residual from the same user's others."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import ids
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.keyed import Columns
from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.blocks.tiles import broadcast_tiles
from recsys_spark.blocks.timeline import DAY
from recsys_spark.engine.plan import Sharded
from recsys_spark.kernels.hashing import uniform
from recsys_spark.scoring.drift import Drift, Residuals
from recsys_spark.scoring.predictions import Predictor
from recsys_spark.scoring.scorer import Scorer
from recsys_spark.scoring.users import Users

_SCALES = (10.0, 100.0, 1200.0, 1.0 * DAY, 100.0 * DAY)  # in seconds, from one page of a site to a season
_DAMPING = 4.0
_SAMPLED = 1_000_000  # ratings
_LEAST_EVIDENCE = 50  # the fall in squared error, in variances; by chance it is about 10


def residuals_of(scorer: Scorer, users: Columns, ratings: Block, tiles: Iterable[pa.Table]) -> Residuals:
    """What the scorer leaves of the ratings of these users, when it is told no times."""
    table = pa.table({"id": ratings.row_ids, **users})
    predictor = Predictor(scorer, Users(table, ratings), ratings.without_times(), None)
    for tile in tiles:
        predictor.consider(tile)
    predictions, known = predictor.finish()
    return Residuals.of_errors(ratings.with_values(ratings.cells.values - predictions).masked(known))


def fitted_drift(
    scorer: Scorer, users: Sharded[Columns], ratings: RatingMatrix, items: Sharded[pa.Table]
) -> Drift | None:
    """By least squares on a sample of the users. It is None where the times explain no more than chance would."""
    share = _SAMPLED / ratings.summary.ratings

    def sample(block: Block) -> Block:
        return block.masked(np.repeat(uniform(ids.hashes(block.row_ids), seed=0) < share, block.cells.counts))

    residuals = users.map(partial(residuals_of, scorer), ratings.by_user.map(sample), broadcast_tiles(items))
    sums = residuals.map(_normal_equations).total()
    normal, side, variance = sums[:-2, :-2], sums[:-2, -2], sums[-2, -2] / max(sums[-1, -1], 1)
    if not variance:
        return None
    weights = np.linalg.solve(normal + variance * np.eye(len(side)), side)
    is_real = weights @ side > _LEAST_EVIDENCE * variance
    return Drift(_SCALES, tuple(weights.tolist()), _DAMPING) if is_real else None


def _normal_equations(residuals: Residuals) -> np.ndarray:
    """A block's term of XᵀX, where X has a column for each scale, the residuals themselves, and ones."""
    own, rows = residuals.values, residuals.rows
    # Centring has pushed the others away from each residual, which would pass for a negative correlation.
    push = own / np.maximum(np.diff(residuals.indptr) - 1, 1)[rows]
    columns = np.ones((len(_SCALES) + 2, len(own)))
    for column, scale in zip(columns, _SCALES, strict=False):
        sums, counts = residuals.near(rows, residuals.times, scale)
        column[:] = (sums - own + push * (counts - 1)) / (counts - 1 + _DAMPING)
    columns[-2] = own
    return columns @ columns.T
