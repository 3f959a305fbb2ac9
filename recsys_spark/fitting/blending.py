"""The weights of a hybrid, from its parts' scores on a bounded sample of held-out ratings."""

from collections.abc import Iterable
from dataclasses import dataclass, fields

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import ids, keyed
from recsys_spark.blocks.block import Block, Entries
from recsys_spark.scoring.blend import BlendScorer
from recsys_spark.scoring.chain import ListMaker
from recsys_spark.scoring.composite import part_of
from recsys_spark.scoring.fallbacks import POPULARITY
from recsys_spark.scoring.ndcg import ndcg
from recsys_spark.scoring.predictions import Predictor
from recsys_spark.scoring.users import Users

_CANDIDATES = 30  # from each part; a blend's best ten are almost always among them
_USUAL_TOP = 10
_TOP = 50  # deeper than most lists, so that more of the hits count, and the measure is steadier
_VOTES, _HEAD_START = 16, 3
_NEAR, _FEW_USERS = (
    0.75,
    150,
)  # a share of the best part's NDCG; and the users below which all parts get votes
_IMPERSONAL_WEIGHT = 0.1  # before there is any evidence


@dataclass(frozen=True)
class Evidence:
    """The parts' scores, with a row per user and a column per candidate, and their predicted ratings."""

    scores: np.ndarray  # with a last axis for the parts
    offered: np.ndarray
    hits: np.ndarray
    relevant: np.ndarray  # held-out items that each user liked
    predictions: np.ndarray  # with a column for each part
    ratings: np.ndarray

    @classmethod
    def join(cls, blocks: list["Evidence"]) -> "Evidence":
        return cls(
            *(np.concatenate([getattr(block, field.name) for block in blocks]) for field in fields(cls))
        )


def candidates(blend: BlendScorer, users: Users, held: Block, tiles: Iterable[pa.Table]) -> Block:
    """The held-out users by the items that some part would offer them."""
    views = [Users(part_of(users.table, n), users.history) for n in range(len(blend.parts))]
    makers = [
        ListMaker("", part, view, held.row_ids, _CANDIDATES)
        for part, view in zip(blend.parts, views, strict=True)
    ]
    for tile in tiles:
        for number, maker in enumerate(makers):
            maker.consider(part_of(tile, number).append_column(POPULARITY, tile["count"]))
    pieces = []
    for lists in (maker.finish() for maker in makers):
        column_ids, columns = ids.encode(keyed.ids_of(lists.items))
        ones = np.ones(len(columns), np.float32)
        pieces.append(Entries(held.row_ids, column_ids, lists.users.astype(np.int32), columns, ones))
    return Block.pack(pieces).merged("sum")


def gather_evidence(
    blend: BlendScorer,
    least_liked: float,
    users: Users,
    held: Block,
    offered: Block,
    tiles: Iterable[pa.Table],
) -> Evidence:
    items = keyed.gather(tiles, ids.union([offered.column_ids, held.column_ids])[0])
    items = items.filter(items["id"].is_valid())
    cells, rows = offered.cells_over(keyed.ids_of(items)), ids.positions(held.row_ids, users.history.row_ids)
    shape = len(cells), _CANDIDATES * len(blend.parts)
    filled = np.arange(shape[1]) < cells.counts[:, None]
    scores = np.zeros((*shape, len(blend.parts)), np.float32)
    predictions = np.zeros((len(held.cells.values), len(blend.parts)))
    for number, _, view, table in blend.weighted((1,) * len(blend.parts), users, items):
        part = blend.parts[number]
        scores[filled, number] = part.terms(view, table).pairs(rows[cells.rows], cells.indices)
        if part.predicts_ratings:
            predictor = Predictor(part, view, held, None)
            predictor.consider(table)
            predictions[:, number] = predictor.finish()[0]
    liked, hits = held.masked(held.cells.values >= np.float32(least_liked)), np.zeros(shape, bool)
    hits[filled] = liked.cells_over(keyed.ids_of(items)).find(cells.rows, cells.indices) >= 0
    known = (rows >= 0) & (liked.cells.counts > 0)
    return Evidence(
        scores[known], filled[known], hits[known], liked.cells.counts[known], predictions, held.cells.values
    )


def list_weights(evidence: Evidence, personal: list[bool], named: bool = False) -> np.ndarray:
    """Weights for the parts' scores as they are, by ensemble selection (Caruana et al., 2004).

    Each round gives one more vote to the part with which the NDCG is then highest. A random hold-out flatters
    the parts that memorise neighbours, at the cost of smoother ones that do better on later data. So a part that the
    caller `named` starts with some votes if it comes near the best. With few users, every personal part does.
    """
    scores = np.where(evidence.offered[..., None], evidence.scores, np.nan)[evidence.offered.any(axis=1)]
    # A part's scale is how far its best candidate stands above its average one.
    leads = (
        np.nanmax(scores, axis=1) - np.nanmean(scores, axis=1) if len(scores) else np.ones((1, len(personal)))
    )
    scales = np.where(leads.mean(axis=0) > 1e-12, leads.mean(axis=0), 1)
    if not evidence.hits.any():
        return np.where(personal, 1, _IMPERSONAL_WEIGHT) / scales

    def merit(votes: np.ndarray) -> tuple[float, float]:
        """Of equals, the most even wins."""
        return _ndcg(evidence, votes / scales).mean(), -votes @ votes

    alone = np.array([merit(votes)[0] for votes in np.eye(len(personal))])
    is_near = alone >= _NEAR * alone.max()
    votes = np.multiply(personal, _HEAD_START * named * is_near + _FEW_USERS // len(evidence.relevant))
    for _ in range(_VOTES):
        votes = max(votes + np.eye(len(votes)), key=merit)
    # Where one list suits everyone, the deep measure is blind to what a blend loses at the top.
    choices = [votes, *np.eye(len(personal))[np.logical_not(personal)]]
    votes = max(choices, key=lambda each: _ndcg(evidence, each / scales, _USUAL_TOP).mean())
    return votes / votes.sum() / scales


def _ndcg(evidence: Evidence, weights: np.ndarray, top: int = _TOP) -> np.ndarray:
    """Each user's, from the ranks of their hits alone. Ties go by id, as in a list."""
    blended = np.where(
        evidence.offered, np.tensordot(evidence.scores, weights.astype(np.float32), 1), -np.inf
    )
    users, columns = np.nonzero(evidence.hits)
    rivals, own = blended[users], blended[users, columns, None]
    ranks = ((rivals > own) | ((rivals == own) & (np.arange(rivals.shape[1]) < columns[:, None]))).sum(axis=1)
    return ndcg(users, ranks + 1, evidence.relevant, top)


def rating_weights(evidence: Evidence, predicts: list[bool], mean: float) -> tuple[np.ndarray, float]:
    """Least squares about the mean, drawn towards equal weights; and the intercept that keeps the mean."""
    weights, parts = np.zeros(len(predicts)), evidence.predictions[:, predicts] - mean
    even = np.full(sum(predicts), 1 / sum(predicts))
    pull = (50 * np.var(evidence.ratings) if len(parts) else 0) + 1e-9
    errors = evidence.ratings - mean - parts @ even
    weights[predicts] = even + np.linalg.solve(parts.T @ parts + pull * np.eye(len(even)), parts.T @ errors)
    return weights, mean * (1 - weights.sum())
