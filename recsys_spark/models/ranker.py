"""The default: candidates from several models, ordered by a network that has learned what comes next."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from operator import or_
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveInt, PrivateAttr
from typing_extensions import Self

from recsys_spark.blocks import keyed
from recsys_spark.blocks.keyed import Columns
from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.blocks.summary import Summary
from recsys_spark.engine.plan import Sharded, meanwhile, side_by_side
from recsys_spark.engine.scope import temporary
from recsys_spark.errors import InputError
from recsys_spark.fitting.composite import Composite, Parts, TrainedParts
from recsys_spark.fitting.cuts import Cut, cuts_of
from recsys_spark.fitting.folding import Folding
from recsys_spark.fitting.learning_to_rank import learned_network, prior_network
from recsys_spark.fitting.log_features import folded_user_features, log_features
from recsys_spark.fitting.method import Fit, Learned, Method, Range, Rank, RelevantFrom, Trained, Training
from recsys_spark.fitting.popularity import Popularity
from recsys_spark.fitting.ranking_examples import CutExamples
from recsys_spark.models.als import ALS
from recsys_spark.models.buy_again import BuyAgain
from recsys_spark.models.content import Content
from recsys_spark.models.ease import EASE
from recsys_spark.models.implicit_als import ImplicitALS
from recsys_spark.models.knn import ItemKNN
from recsys_spark.models.sequence import Sequence
from recsys_spark.scoring.composite import part_of
from recsys_spark.scoring.explanations import Explainer, Reasons
from recsys_spark.scoring.factors import FactorScorer
from recsys_spark.scoring.fallbacks import POPULARITY
from recsys_spark.scoring.features import SEGMENT, UNRATED, Retriever
from recsys_spark.scoring.fitted import Tables
from recsys_spark.scoring.history import HistoryWeights
from recsys_spark.scoring.network import Network
from recsys_spark.scoring.products import SOURCES, ItemProduct
from recsys_spark.scoring.ranking import RankerScorer
from recsys_spark.scoring.scorer import Scorer
from recsys_spark.scoring.users import Users

log = logging.getLogger(__name__)

_LEAST_PAIRS = 200  # below this, an earlier cut would tell nothing
_PAIRS_TO_LEARN_FROM = 2_000_000  # over all cuts. A larger log gives one cut, of a sample of its users
_MOST_CUTS, _LEAST_SHARE = 3, 0.1
_REPEATS = 0.05  # the share of the rows that must repeat a pair, for a user's own items to be a source
_STALE_FROM = 1.25  # the growth of the log from which a warm start learns its network again
_ITEMS_FOR_EASE = 10_000  # each thousand costs about a second. With times, it gains too little
_PAIRS_FOR_EASE = 10_000  # below this, it gains nothing
_FITTED_COUNT = "fitted_count"  # a column of items: their users when the item-item matrices were fitted
_REFIT_GROWTH = 1.1
_TAKE_OFF = 5  # users that an item must gain, beyond doubling
_MISSED_SHARE = 0.01  # of an update's new pairs


class Ranker(Composite):
    """A two-stage recommender that learns from the log's own past what users do next.

    Its candidates come from `implicit-als`, `item-knn`, `sequence`, `buy-again` and what is trending. A small
    neural network orders them, by those models' scores and by statistics of the item and the user. It is trained
    on earlier cuts of the log, with what followed each as its labels, or on random hold-outs if the log has no
    times. A dislike is never a label. On a log of ratings, `als` predicts those.

    With an item file, `content` gives one more score, and proposes items that nobody has yet. With a user file,
    the network also sees how much more than others the user's segments like an item.
    """

    name: ClassVar[str] = "ranker"
    search_space: ClassVar = {"rank": Range(16, 256, log=True), "cuts": Range(1, 6)}

    parts: Parts = Field(
        default=(), description="The models behind it. It chooses them; `hybrid` takes yours."
    )
    rank: Rank = Field(default=64, description="The number of latent factors of its implicit-als.")
    cuts: int | None = Field(
        default=None,
        ge=0,
        le=8,
        description="The earlier cuts to learn from. By default 3, and fewer on a large log.",
    )
    sampled_users: PositiveInt = Field(default=8_000, description="The users to learn from at each cut.")
    relevant_from: RelevantFrom = None
    seed: int = Field(default=0, description="Seed of the hold-outs and of the network's training.")

    _network: Network | None = PrivateAttr(None)  # from a trial on most of the same log

    @property
    def width(self) -> int:
        return 128

    @property
    def learns_from_items(self) -> bool:
        return True

    def _fit(self, training: Training) -> Fit:
        if self.parts:
            raise InputError("ranker chooses its own parts. To choose them yourself, use hybrid.")
        ratings, summary = training.ratings, training.ratings.summary
        affordable = int(np.clip(_PAIRS_TO_LEARN_FROM // summary.ratings, 1, _MOST_CUTS))
        cuts = affordable * (summary.ratings >= _LEAST_PAIRS) if self.cuts is None else self.cuts
        timed, repeats = not ratings.timeline.flaw, _has_repeats(ratings)
        is_middling = _PAIRS_FOR_EASE <= summary.ratings < _PAIRS_TO_LEARN_FROM
        with_ease = not timed and is_middling and summary.items <= _ITEMS_FOR_EASE
        files = replace(training, earlier=None, pairs_before=None)
        sources = _Sources(self.rank, timed, repeats, with_ease, self._least_liked, files)
        network = _earlier_network(training, sources) or self._network
        with meanwhile(lambda: network or self._learn(ratings, sources, cuts)) as learning:
            parts, scorer = sources.fit(training, for_ratings=summary.kind == "ratings")
        scorer = replace(scorer, network=learning.result())
        fit = parts.as_fit(scorer)
        learned = fit.learned.map(partial(_with_fallback, scorer))
        return replace(fit, learned=learned, chosen=fit.chosen | {"cuts": cuts})

    def after_trial(self, trained: Trained) -> Self:
        assert isinstance(trained.scorer, RankerScorer)
        method, network = self.model_copy(), trained.scorer.network
        # On a small log, the latest cut is worth the little time that it takes.
        method._network = network if network.learned_from > _PAIRS_TO_LEARN_FROM else None
        return method

    def _learn(self, ratings: RatingMatrix, sources: "_Sources", number: int) -> Network:
        if not number:
            return sources.prior
        summary = ratings.summary
        share = float(np.clip(_PAIRS_TO_LEARN_FROM / summary.ratings, _LEAST_SHARE, 1))
        least = np.float32(summary.least_liked if self.relevant_from is None else self.relevant_from)
        # A random hold-out takes whole pairs, so it cannot show that one repeats.
        with_own_items = sources.timed and sources.repeats

        def examples(cut: Cut) -> tuple[CutExamples, float] | None:
            with temporary():
                known = cut.known()
                if not known.summary.ratings:
                    return None
                parts, scorer = sources.fit(replace(sources.files, ratings=known), share=share)
                hits = cut.held.map(lambda block: block.where(block.cells.values >= least))
                users, user_file = self.sampled_users, sources.files.user_file
                found = CutExamples.of(scorer, parts.tables, known, hits, users, with_own_items, user_file)
                return found, cut.weight

        cuts = cuts_of(ratings, number, self.sampled_users, share, self.seed)
        log.info(f"Learning to rank from {'earlier cuts' if sources.timed else 'hold-outs'}: {len(cuts)}")
        found = list(filter(None, side_by_side(examples, cuts, like=ratings.by_user)))
        return learned_network(sources.prior, found, summary.ratings, self.seed) if found else sources.prior

    def _least_liked(self, summary: Summary) -> float:
        if self.relevant_from is None:
            return summary.least_liked
        return min(self.relevant_from, summary.least_liked)

    def _fold(self, folding: Folding) -> Sharded[Columns]:
        assert isinstance(folding.scorer, RankerScorer)
        if not folding.of_users:
            return super()._fold(folding)
        features = folded_user_features(folding, self._least_liked(folding.summary), folding.scorer.pace)
        return super()._fold(folding).map(or_, features)

    def _recount(self, scorer: Scorer, ratings: RatingMatrix) -> Fit | None:
        fit = super()._recount(scorer, ratings)
        assert fit and isinstance(fit.scorer, RankerScorer)
        features = log_features(ratings, self._least_liked(ratings.summary))
        both = fit.learned.map(
            lambda own, more: Learned(own.users | more.users, own.items | more.items), features
        )
        return replace(fit, learned=both.map(partial(_with_fallback, fit.scorer)))

    def _explainer(self, scorer: Scorer, summary: Summary, items: Sharded[pa.Table]) -> Explainer:
        """What each source's score adds to the network's is shared among the user's items as that score is."""
        assert isinstance(scorer, RankerScorer)
        explainers = self._part_explainers(scorer, summary, items)[: len(scorer.retrievers)]

        def explain(users: Users, table: pa.Table) -> list[Reasons]:
            features = scorer.features(users, table)

            @lru_cache(1)  # every source asks for the same pairs in turn
            def rates(user: int, columns: tuple[int, ...]) -> np.ndarray:
                return features.gains_per_score(np.full(len(columns), user), np.array(columns))

            def weighted(number: int) -> Reasons:
                (reasons,) = explainers[number](*scorer.view(number, users, table))

                def of(user: int, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
                    keys, contributions = reasons.of(user, columns)
                    return keys, contributions * rates(user, tuple(columns))[number, :, None]

                return replace(reasons, of=of)

            return list(map(weighted, range(len(explainers))))

        return explain


@dataclass(frozen=True)
class _Sources:
    """The models behind the network. They are the same at every cut, with half-lives that follow its pace."""

    rank: int
    timed: bool
    repeats: bool
    with_ease: bool
    least_liked: Callable[[Summary], float]
    files: Training  # with the item file and the user file

    @property
    def prior(self) -> Network:
        optional = ["content", UNRATED] * bool(self.files.profiles) + [SEGMENT] * bool(self.files.user_file)
        return prior_network(self.timed, optional + ["ease"] * self.with_ease)

    @property
    def retrievers(self) -> list[Retriever]:
        if self.timed:
            retrievers = [
                Retriever(feature="factors", candidates=20, trending_candidates=60, scale=1),
                Retriever(feature="neighbors", candidates=0, scale=0.1),
                Retriever(feature="sequence", candidates=30, scale=0.125),
                Retriever(feature="again", candidates=40, scale=0.3),
                Retriever(feature="again_lately", candidates=0, scale=0.3),
            ]
        else:
            retrievers = [
                Retriever(feature="factors", candidates=40, scale=1),
                Retriever(feature="neighbors", candidates=30, scale=0.1),
                Retriever(feature="again", candidates=40, scale=0.3),
            ]
        if self.with_ease:
            retrievers.append(Retriever(feature="ease", candidates=20, scale=0.1))
        if self.files.profiles:
            retrievers.append(Retriever(feature="content", candidates=0, unrated_candidates=10, scale=0.2))
        return [each for each in retrievers if self.repeats or not each.feature.startswith("again")]

    def fit(
        self, training: Training, share: float = 1, for_ratings: bool = False
    ) -> tuple[TrainedParts, RankerScorer]:
        """Fit them to these ratings alone, which are that `share` of a log's users, and add the log's features."""
        ratings, summary = training.ratings, training.ratings.summary
        pace = ratings.timeline.pace if self.timed and not ratings.timeline.flaw else None
        least_liked = self.least_liked(summary)
        has_dislikes, retrievers = least_liked > summary.low, self.retrievers
        methods = self._methods(pace, has_dislikes, share)
        chosen = [methods[each.feature] for each in retrievers] + [ALS()] * for_ratings
        slow = [number for number, method in enumerate(chosen) if isinstance(method, ItemKNN | Sequence)]
        counts = _kept_counts(training)
        parts = TrainedParts.of(chosen, training, kept=slow if counts else ())
        counts = counts or ratings.items.map(lambda items: items.rename_columns(["id", _FITTED_COUNT]))
        tables = parts.tables.map(_with_features, log_features(ratings, least_liked), ratings.items)
        tables = tables.map(Tables.with_item_columns, counts)
        if user_file := training.user_file:
            tables = tables.map(Tables.with_item_columns, user_file.lifts(ratings, Popularity(pace)))
        parts = replace(parts, tables=tables)

        factors, neighbors, *others = parts.scorers
        assert isinstance(factors, FactorScorer) and isinstance(neighbors, ItemProduct)
        moments = parts.tables.map(partial(_moments, factors)).collect()
        gramian, (total, count) = (np.sum(each, axis=0) for each in zip(*moments, strict=True))
        retrievers[0] = replace(retrievers[0], gramian=tuple(map(tuple, (gramian / summary.items).tolist())))
        retrievers[1] = replace(
            retrievers[1], scale=retrievers[1].scale * float(total / count if count else 1)
        )
        history = HistoryWeights(
            strength=summary.strength_with(0.5 if has_dislikes else None),
            step_decay=0.95,
            steps=50 if pace else None,
            averaged=True,
        )
        return parts, RankerScorer(
            parts=(factors, replace(neighbors, history=history), *others),
            retrievers=tuple(retrievers),
            charts=(("likes_fastest", 10), ("first_likes", 20)) if pace else (("likes", 10),),
            network=self.prior,
            pace=pace,
            segments=user_file.segments.size if user_file else 0,
            predicts_ratings=for_ratings,
        )

    def _methods(self, pace: float | None, has_dislikes: bool, share: float) -> dict[str, Method]:
        def paces(number: float) -> float | None:
            return pace and number * pace

        weights: Any = {"half_life": paces(10), "dislike": 0.0 if has_dislikes else None}
        return {
            "factors": ImplicitALS(rank=self.rank, iterations=6, **weights),
            # An exact search is linear in the ratings here, and needs no sample on the driver.
            "neighbors": ItemKNN(
                use="lists", method="exact", list_neighbors=100 if pace else None, **weights
            ),
            "sequence": Sequence(
                window=10,
                history=12,
                smoothing=2 * share,
                lateness=0,
                neighbors=100,
                most_per_item=500,
                half_life=paces(4),
            ),
            "again": BuyAgain(half_life=paces(3)),
            "again_lately": BuyAgain(half_life=paces(0.5)),
            "ease": EASE(group=1000),
            "content": Content(user_terms=32),
        }


def _has_repeats(ratings: RatingMatrix) -> bool:
    """Whether users come back to their items. With no times, only counts that differ can show it."""
    summary = ratings.summary
    if ratings.layout.timed:
        return summary.ratings < (1 - _REPEATS) * ratings.rows
    return summary.kind == "counts" and summary.high > max(summary.low, 1)


def _earlier_network(training: Training, sources: _Sources) -> Network | None:
    scorer = training.earlier and training.earlier.scorer
    if not isinstance(scorer, RankerScorer):
        return None
    before, now = ([each.feature for each in own.retrievers] for own in (scorer, sources))
    is_fresh = training.ratings.summary.ratings < _STALE_FROM * scorer.network.learned_from
    is_alike = before == now and scorer.network.features == sources.prior.features
    return scorer.network if is_alike and is_fresh else None


def _kept_counts(training: Training) -> Sharded[pa.Table] | None:
    """Each item's users when the item-item matrices were fitted, if an update may keep those matrices.

    It may on a large log that has grown little since, unless items that have taken off since would be missed.
    """
    before, now = training.pairs_before, training.ratings.summary.ratings
    if before is None or now < _PAIRS_TO_LEARN_FROM:
        return None

    def measure(earlier: pa.Table, items: pa.Table) -> np.ndarray:
        then = keyed.numbers_of(keyed.look_up(earlier, keyed.ids_of(items)), _FITTED_COUNT)
        gains = keyed.numbers_of(items, "count") - then
        return np.array([then.sum(), gains[gains > then + _TAKE_OFF].sum()])

    counts = training.earlier_rows("items").map(lambda items: items.select(["id", _FITTED_COUNT]))
    fitted, missed = counts.map(measure, training.ratings.items).total()
    return counts if now < _REFIT_GROWTH * fitted and missed <= _MISSED_SHARE * (now - before) else None


def _with_features(own: Tables, features: Learned, rated: pa.Table) -> Tables:
    of_items = pa.table({"id": rated["id"], **features.items})
    return Tables(pa.table(keyed.columns(own.users) | features.users), keyed.extended(own.items, of_items))


def _moments(factors: FactorScorer, own: Tables) -> tuple[np.ndarray, np.ndarray]:
    """A block's terms of the items' Gramian, and of the sum and the number of the kNN's similarities."""
    rows = factors.factors(part_of(own.items, 0)).astype(np.float64)
    similarities = keyed.block_of(part_of(own.items, 1), *SOURCES).cells.values
    return rows.T @ rows, np.array([similarities.sum(dtype=np.float64), len(similarities)])


def _with_fallback(scorer: RankerScorer, learned: Learned) -> Learned:
    """An unknown user's list goes by the score of an empty history."""
    return replace(learned, items=learned.items | {POPULARITY: scorer.cold_scores(pa.table(learned.items))})
