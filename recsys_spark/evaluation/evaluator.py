"""Score a model, or a table of lists, in one job.

Each user block answers for its test users while the item tiles go by. What it listed then goes to the items'
own blocks, and the sampled lists go to every block. Only sums reach the driver.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import ids, keyed
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.tiles import broadcast_tiles
from recsys_spark.engine.plan import Sharded
from recsys_spark.evaluation.accumulator import Accumulator
from recsys_spark.evaluation.accuracy import Predictions, list_terms, terms_of
from recsys_spark.evaluation.diversity import intra_list_similarity, sampled_slots
from recsys_spark.evaluation.exposure import Exposure, slots_by_item
from recsys_spark.evaluation.external import lists_for
from recsys_spark.evaluation.ground_truth import Criteria, GroundTruth
from recsys_spark.evaluation.holdout import Holdout
from recsys_spark.evaluation.metrics import METRICS, Basis
from recsys_spark.evaluation.roc import roc_of_users
from recsys_spark.evaluation.sampling import EvaluationSample, sampling_keys
from recsys_spark.scoring.chain import ListMaker
from recsys_spark.scoring.fitted import Fitted
from recsys_spark.scoring.lists import Lists
from recsys_spark.scoring.predictions import Predictor
from recsys_spark.scoring.rules import Rules
from recsys_spark.scoring.scorer import Scorer
from recsys_spark.scoring.users import Users


@dataclass(frozen=True)
class MetricSums:
    """The sums that one model's metrics follow from. They add up over blocks and over folds."""

    by_user: Accumulator = field(default_factory=Accumulator)
    # What is no mean over users: a total, which may be a curve, and its weight.
    pooled: dict[str, tuple[Any, float]] = field(default_factory=dict)

    def __add__(self, other: "MetricSums") -> "MetricSums":
        pooled = dict(self.pooled)
        for key, (total, weight) in other.pooled.items():
            before = pooled.get(key, (0, 0))
            pooled[key] = before[0] + total, before[1] + weight
        return MetricSums(self.by_user + other.by_user, pooled)

    def pooled_mean(self, key: str) -> Any:
        total, weight = self.pooled.get(key, (0, 0))
        return total / weight if weight else None


@dataclass(frozen=True)
class _BlockResult:
    """The metric sums over the test users of one block, and what the metrics across blocks need of it."""

    sums: MetricSums
    lists: Lists | None
    catalogue: pa.Table  # the id and count of every item, if the block has sampled users


class _RocScorer:
    """Scores the sampled items, and the relevant ones, for a block's sampled users. Give it every tile."""

    def __init__(self, scorer: Scorer, users: Users, truth: GroundTruth, sample: EvaluationSample) -> None:
        self._scorer, self._truth, self._sample = scorer, truth, sample
        is_sampled = sample.has_users(truth)
        relevant = truth.pairs.where(truth.is_relevant & np.repeat(is_sampled, truth.pairs.cells.counts))
        self._relevant_items = relevant.column_ids
        self._rows = ids.positions(relevant.row_ids, truth.pairs.row_ids)
        self._users = users.only(truth.train_rows[self._rows])
        self._items: list[pa.Array] = []
        self._scores: list[np.ndarray] = []

    def consider(self, tile: pa.Table) -> None:
        if not len(self._rows):
            return
        items = keyed.ids_of(tile)
        wanted = self._sample.has_items(items) | ids.are_in(items, self._relevant_items)
        if len(tile := tile.filter(wanted & (tile["count"].to_numpy() > 0))):
            self._items.append(keyed.ids_of(tile))
            self._scores.append(self._scorer.scores(self._users, tile).dense())

    def finish(self, seen: Block | None) -> MetricSums:
        if not self._scores:
            return MetricSums()
        items, truth = pa.concat_arrays(self._items), self._truth
        is_sampled = self._sample.has_items(items)
        areas, curves = roc_of_users(np.hstack(self._scores), self._rows, items, is_sampled, truth, seen)
        auc = np.nan_to_num(areas), np.isfinite(areas)
        return MetricSums(
            Accumulator.of(truth.groups[self._rows], {"auc": auc}), {"roc": (curves, auc[1].sum())}
        )


@dataclass(frozen=True)
class _Evaluator:
    """Measures a model on one block's test users: by every metric, or by `only` one."""

    name: str
    scorer: Scorer
    scale: tuple[float, float] | None  # of the ratings, if they are to be predicted
    criteria: Criteria
    sample: EvaluationSample
    only: str | None

    def __call__(self, users: Users, truth: GroundTruth, tiles: Iterable[pa.Table]) -> _BlockResult:
        scorer, criteria = self.scorer, self.criteria
        maker = predictor = roc = None
        if self._needs("hits", "lists"):
            rules = Rules(keep_seen=criteria.keep_seen)
            maker = ListMaker(self.name, scorer, users, truth.pairs.row_ids, criteria.top, rules)
        if self.scale and self._needs("predictions"):
            predictor = Predictor(scorer, users, truth.pairs, self.scale)
        if self._needs("roc"):
            roc = _RocScorer(scorer, users, truth, self.sample)
        catalogue = _read_tiles(tiles, [maker, predictor, roc], self.sample.has_users(truth).any())

        lists = maker.finish() if maker else None
        terms = list_terms(lists, truth, criteria) if lists else {}
        if predictor:
            terms |= terms_of("predictions", Predictions(*predictor.finish(), truth), self.only)
        sums = MetricSums(Accumulator.of(truth.groups, terms))
        if roc:
            sums += roc.finish(None if criteria.keep_seen else users.seen)
        return _BlockResult(sums, lists, catalogue)

    def _needs(self, *sources: Basis) -> bool:
        return self.only is None or METRICS[self.only].source in sources


def score_model(model: Fitted, holdout: Holdout) -> MetricSums:
    """Measure a model by every metric."""
    return _across_blocks(_evaluate(model, holdout, only=None), holdout)


def score_on(metric: str, model: Fitted, holdout: Holdout) -> MetricSums:
    """Measure a model by one metric of accuracy, with no work spent on the rest."""
    return _evaluate(model, holdout, metric).map(lambda result: result.sums).total()


def score_lists(packed: Sharded[Block], holdout: Holdout) -> MetricSums:
    """Measure lists from `pack_lists`. A test user with no list scores 0."""
    criteria, sample = holdout.criteria, holdout.sample

    def evaluate(block: Block, truth: GroundTruth, tiles: Iterable[pa.Table]) -> _BlockResult:
        lists = lists_for(truth.pairs.row_ids, block, criteria.top)
        sums = MetricSums(Accumulator.of(truth.groups, list_terms(lists, truth, criteria)))
        return _BlockResult(sums, lists, _read_tiles(tiles, [], sample.has_users(truth).any()))

    return _across_blocks(packed.map(evaluate, holdout.truth, broadcast_tiles(holdout.train.items)), holdout)


def _evaluate(model: Fitted, holdout: Holdout, only: str | None) -> Sharded[_BlockResult]:
    scale = model.scale if holdout.has_ratings else None
    evaluator = _Evaluator(model.name, model.scorer, scale, holdout.criteria, holdout.sample, only)
    return model.users.map(evaluator, holdout.truth, broadcast_tiles(model.items))


def _read_tiles(tiles: Iterable[pa.Table], readers: list[Any], keep_counts: bool | np.bool_) -> pa.Table:
    """Show each tile to each reader. Return the id and count of the training log's items, if they are wanted."""
    counts = []
    for tile in tiles:
        for reader in filter(None, readers):
            reader.consider(tile)
        counts.append(tile.select(["id", "count"]).filter((tile["count"].to_numpy() > 0) & keep_counts))
    return pa.concat_tables(counts)


def _across_blocks(results: Sharded[_BlockResult], holdout: Holdout) -> MetricSums:
    """Add what depends on all the lists together, or on all of an item's users."""
    train = holdout.train
    inbox = results.exchange(partial(_messages, train.blocks, holdout.sample), holdout.truth)

    def gather(block: Block, own_items: pa.Table, messages: Iterable[tuple[str, Any]]) -> tuple[Any, ...]:
        received = defaultdict(list)
        for subject, content in messages:
            received[subject].append(content)
        return (
            sum(received["sums"], MetricSums()),
            Exposure.of(own_items, received["listed"]),
            intra_list_similarity(pa.concat_tables(received["sampled"]), block),
        )

    parts = train.by_user.map(gather, train.items, inbox).collect()
    sums, exposure, similarity = (reduce(add, each) for each in zip(*parts, strict=True))
    return sums + MetricSums(similarity.diversity(), exposure.pooled(train.summary.users))


def _messages(
    blocks: int, sample: EvaluationSample, result: _BlockResult, truth: GroundTruth
) -> Iterator[tuple[int, tuple[str, Any]]]:
    assert result.lists
    yield 0, ("sums", result.sums)
    for block, table in keyed.by_owner(slots_by_item(result.lists), blocks):
        yield block, ("listed", table)
    keys = sampling_keys(truth)
    slots = sampled_slots(result.lists, sample.has_users(truth), keys, truth.groups, result.catalogue)
    yield from ((block, ("sampled", slots)) for block in range(blocks))
