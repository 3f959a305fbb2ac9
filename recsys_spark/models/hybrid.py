"""A linear blend of other models."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from recsys_spark.blocks import ids
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.blocks.summary import Summary
from recsys_spark.blocks.tiles import broadcast_tiles
from recsys_spark.engine.plan import Sharded
from recsys_spark.fitting import blending
from recsys_spark.fitting.composite import Composite, Parts, TrainedParts
from recsys_spark.fitting.cuts import bounded_hold_out
from recsys_spark.fitting.item_terms import describes
from recsys_spark.fitting.method import Fit, Method, RelevantFrom, Trained, Training
from recsys_spark.fitting.recommender import Recommender
from recsys_spark.fitting.specs import recommender
from recsys_spark.fitting.updating import updated
from recsys_spark.scoring.blend import BlendScorer
from recsys_spark.scoring.explanations import Explainer, Reasons
from recsys_spark.scoring.fitted import Tables
from recsys_spark.scoring.scorer import Scorer
from recsys_spark.scoring.users import Users

log = logging.getLogger(__name__)

_HELD_RATINGS, _HELD_USERS = 40_000, 6_000  # about the most of each
_LEAST_RATINGS = 200  # below this, holding out would tell nothing
_REFIT_FROM = 0.01  # the held-out share of all ratings; below it, they are folded in


class Hybrid(Composite):
    """A weighted sum of other models, with weights fitted on held-out ratings.

    The weights for lists are chosen for their NDCG; those for ratings, over the parts that predict them, minimise the
    squared error. With no parts given, it picks them for the log.
    """

    name: ClassVar[str] = "hybrid"

    parts: Parts = Field(
        default=(), description="The models to blend. On the command line: svd:rank=64+item-knn."
    )
    effort: Literal["best", "fast"] = Field(
        default="best", description="With no parts given: all that help, or the cheap ones."
    )
    relevant_from: RelevantFrom = None
    seed: int = Field(default=0, description="Seed of the ratings held out.")

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            parts: Sequence[Recommender | str] = (),
            effort: Literal["best", "fast"] = "best",
            relevant_from: float | None = None,
            seed: int = 0,
        ) -> None: ...

    def __str__(self) -> str:
        if len(self.parts) == 1:
            return f"{self.name}:parts={self.parts[0]}"
        return "+".join(map(str, self.parts)) or super().__str__()

    @property
    def width(self) -> int:
        return max((part.width for part in self.parts), default=64 if self.effort == "fast" else 256)

    @property
    def learns_from_items(self) -> bool:
        return any(part.learns_from_items for part in self.parts) if self.parts else self.effort == "best"

    def _parts_for(self, training: Training) -> tuple[Method, ...]:
        summary, earlier = training.ratings.summary, training.earlier and training.earlier.method
        rated = summary.kind == "ratings"
        if self.parts:
            return self.parts
        if isinstance(earlier, Hybrid) and dict(earlier.unresolved()) == dict(self):
            kept = (part.unresolved() for part in earlier.parts)
            return tuple(part for part in kept if training.items is not None or not part.learns_from_items)
        if self.effort == "fast":
            # An exact search is linear in the ratings here, and needs no sample on the driver.
            specs = ["implicit-als:iterations=6", "item-knn:use=lists,method=exact", "popular"]
            return tuple(map(recommender, specs + ["baseline:iterations=2"] * rated))
        specs = ["implicit-als", "item-knn", "graph-filter", "ease:group=1000", "popular"]
        more = ["bayesian-mf"] * rated + ["content"] * describes(training.items)
        return tuple(map(recommender, specs + more))

    def _fit(self, training: Training) -> Fit:
        ratings, parts, earlier = training.ratings, self._parts_for(training), training.earlier
        if earlier and isinstance(earlier.scorer, BlendScorer) and _has_parts(earlier.method, parts):
            # Its factors have seen whatever could be held out, so its weights stay.
            final = TrainedParts.of(parts, training)
            return final.as_fit(replace(earlier.scorer, parts=final.scorers))

        training = replace(training, earlier=None)
        least_liked = ratings.summary.least_liked if self.relevant_from is None else self.relevant_from
        if ratings.summary.ratings < _LEAST_RATINGS:
            # Its users show each part's scale. Their own items are never offered, so there are no hits.
            final = TrainedParts.of(parts, training)
            return final.as_fit(_blend(final, ratings, ratings.by_user, least_liked, unseen=False))

        holds_out = bounded_hold_out(ratings.summary, _HELD_RATINGS, _HELD_USERS, self.seed)
        known, held = ratings.where(lambda block: ~holds_out(block)), ratings.where(holds_out)
        first = TrainedParts.of(parts, replace(training, ratings=known))
        blend = _blend(first, known, held.by_user, least_liked, unseen=True, named=bool(self.parts))
        if held.summary.ratings < _REFIT_FROM * ratings.summary.ratings:
            trained = Trained(self.resolved(parts=first.methods), blend, first.tables)
            folded = updated(trained, known.summary, known, ratings, held)
            return replace(first, tables=folded.tables).as_fit(folded.scorer)
        final = TrainedParts.of(parts, training)
        return final.as_fit(replace(blend, parts=final.scorers))

    def _explainer(self, scorer: Scorer, summary: Summary, items: Sharded[pa.Table]) -> Explainer:
        assert isinstance(scorer, BlendScorer)
        explainers = self._part_explainers(scorer, summary, items)

        def explain(users: Users, table: pa.Table) -> list[Reasons]:
            views = scorer.weighted(scorer.list_weights, users, table)
            return [each.scaled(weight) for n, weight, *view in views for each in explainers[n](*view)]

        return explain


def _has_parts(method: Method, parts: Sequence[Method]) -> bool:
    assert isinstance(method, Hybrid)
    return [(p.name, dict(p.unresolved())) for p in method.parts] == [(p.name, dict(p)) for p in parts]


def _blend(
    parts: TrainedParts,
    known: RatingMatrix,
    held: Sharded[Block],
    least_liked: float,
    unseen: bool,
    named: bool = False,
) -> BlendScorer:
    """The parts, weighted by how they do on the `held` ratings, which are `unseen` if they were not fitted on."""

    def tested(own: Tables, history: Block, sample: Block) -> Users:
        return Users(own.users, history).only(np.flatnonzero(ids.are_in(history.row_ids, sample.row_ids)))

    predicts = [scorer.predicts_ratings for scorer in parts.scorers]
    blend = BlendScorer(
        parts=parts.scorers, list_weights=(), rating_weights=(), predicts_ratings=any(predicts)
    )
    users, items = parts.tables.map(tested, known.by_user, held), parts.tables.map(attrgetter("items"))
    offered = users.map(partial(blending.candidates, blend), held, broadcast_tiles(items))
    gather = partial(blending.gather_evidence, blend, least_liked)
    evidence = blending.Evidence.join(users.map(gather, held, offered, broadcast_tiles(items)).collect())

    for_lists = blending.list_weights(evidence, [method.personal for method in parts.methods], named)
    for_ratings, intercept = for_lists, 0.0
    if blend.predicts_ratings:
        if not unseen:
            evidence = replace(evidence, predictions=evidence.predictions[:0], ratings=evidence.ratings[:0])
        for_ratings, intercept = blending.rating_weights(evidence, predicts, known.summary.mean)
    terms = (f"{weight:.3g} × {method.name}" for weight, method in zip(for_lists, parts.methods, strict=True))
    log.info(f"List weights: {', '.join(terms)}")
    return replace(
        blend,
        list_weights=tuple(for_lists.tolist()),
        rating_weights=tuple(for_ratings.tolist()),
        intercept=float(intercept),
    )
