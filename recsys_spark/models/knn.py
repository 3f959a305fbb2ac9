"""Nearest-neighbour recommenders: one implementation for items and for users."""

from collections.abc import Callable
from operator import attrgetter
from typing import ClassVar, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field, NonNegativeFloat, PositiveInt

from recsys_spark.blocks import keyed
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.downsampling import downsampled
from recsys_spark.blocks.keyed import Columns
from recsys_spark.blocks.summary import Strength, Summary
from recsys_spark.blocks.tiles import broadcast_tiles
from recsys_spark.blocks.timeline import Decay
from recsys_spark.engine.plan import Sharded
from recsys_spark.errors import InputError
from recsys_spark.fitting.folding import Folding
from recsys_spark.fitting.method import Dislike, Fit, HalfLife, Learned, Range, Training
from recsys_spark.fitting.neighbor_lists import (
    Rated,
    margins_of,
    nearest_rows,
    over_size,
    rated,
    reversed_lists,
    with_biases,
)
from recsys_spark.fitting.recommender import Recommender
from recsys_spark.kernels.packing import take
from recsys_spark.models.baseline import RESIDUAL_BASELINE
from recsys_spark.neighbors.settings import SearchSettings
from recsys_spark.neighbors.vectors import SparseVectors
from recsys_spark.scoring.explanations import Explainer, Reasons
from recsys_spark.scoring.history import HistoryWeights
from recsys_spark.scoring.neighbor_mean import NEIGHBORS, KnnScorer, NeighborMean
from recsys_spark.scoring.products import RATERS, SOURCES, ItemProduct, UserProduct
from recsys_spark.scoring.scorer import AdditiveScorer, Scorer
from recsys_spark.scoring.users import Users


class KNN(Recommender):
    """What the two nearest-neighbour methods share. They differ in which side has the neighbours."""

    of_items: ClassVar[bool]
    search_space: ClassVar = {
        "neighbors": Range(5, 150, log=True),
        "shrinkage": Range(1.0, 300.0, log=True),
        "damping": Range(0.005, 1.0, log=True),
        "list_neighbors": Range(10, 500, log=True),
        "list_shrinkage": Range(0.3, 100.0, log=True),
        "activity": Range(0.0, 0.7),
        "asymmetry": Range(0.3, 1.0),
    }

    metric: Literal["cosine", "pearson", "jaccard"] = Field(default="cosine", description="The similarity.")
    use: Literal["both", "ratings", "lists"] = Field(
        default="both", description="What to find neighbours for."
    )
    baseline: bool = Field(
        default=True, description="Whether to compare and average residuals from the baseline, not ratings."
    )
    neighbors: int = Field(
        default=40, ge=1, le=10_000, description="The k of kNN: the rated neighbours that a prediction uses."
    )
    stored: int = Field(
        default=200,
        ge=1,
        le=10_000,
        description="The neighbours that are stored for each row, from which those k are chosen.",
    )
    shrinkage: NonNegativeFloat = Field(
        default=100, description="Significance weighting: the overlap at which a similarity is halved."
    )
    damping: NonNegativeFloat = Field(
        default=0.05,
        description="Shrinkage towards the baseline. It is added to the sum of similarities, so weak "
        "neighbours count little.",
    )
    list_neighbors: int | None = Field(
        default=None,
        ge=1,
        le=10_000,
        description="Neighbours that add to the list scores. By default, 50 to 400.",
    )
    list_shrinkage: NonNegativeFloat = Field(
        default=3, description="The shrinkage of the similarities for lists."
    )
    asymmetry: float | None = Field(
        default=None,
        ge=0,
        le=1,
        description="The α of the asymmetric cosine for lists, which divides by |own|^2α × |neighbour|^(2 - 2α). "
        "By default 0.75 for the items of a sparse log, and otherwise the plain 0.5.",
    )
    activity: float = Field(
        default=0.5,
        ge=0,
        le=1,
        description="Down-weights very active users (or, in user-knn, popular items) in a list cosine: "
        "each interaction is divided by their count to this power.",
    )
    method: Literal["auto", "exact", "lsh"] = Field(
        default="auto", description="How to search: exact, lsh, or whichever costs less."
    )
    recall: float = Field(
        default=0.9, gt=0, le=1, description="The share of the true neighbours that lsh must find."
    )
    most_per_user: PositiveInt
    most_per_item: PositiveInt

    @property
    def width(self) -> int:
        return max(self.stored, self.list_neighbors or 0, 256)

    def _decay(self, summary: Summary) -> Decay | None:
        return None

    def _strength(self, summary: Summary) -> Strength:
        return summary.strength

    def _scorer(self, summary: Summary) -> AdditiveScorer:
        if summary.kind == "counts" and self.metric == "pearson" and summary.low == summary.high:
            raise InputError("Pearson's correlation needs values that differ, and this log's are all equal.")
        matrix = NEIGHBORS if self.use == "ratings" else SOURCES
        history = HistoryWeights(strength=self._strength(summary), decay=self._decay(summary))
        lists = (
            ItemProduct(history=history, matrix=matrix)
            if self.of_items
            else UserProduct(strength=self._strength(summary), matrix=matrix)
        )
        if not self._predicts_ratings(summary):
            return lists
        ratings = NeighborMean(
            of="items" if self.of_items else "users",
            most=self.neighbors,
            mean=summary.mean,
            over_baseline=self.baseline,
            damping=self.damping * self.baseline,
        )
        return KnnScorer(lists=lists, ratings=ratings)

    def _predicts_ratings(self, summary: Summary) -> bool:
        return self.use == "ratings" or (self.use == "both" and summary.kind == "ratings")

    def _fit(self, training: Training) -> Fit:
        summary = training.ratings.summary
        ratings, scorer = training.ratings.weighted(self._decay(summary)), self._scorer(summary)
        users = ratings.by_user.map(
            lambda block: pa.table({"id": block.row_ids, "count": block.cells.counts})
        )
        items = ratings.items
        if scorer.predicts_ratings:
            base = RESIDUAL_BASELINE.train(Training(training.ratings)).tables
            users = users.map(lambda own, fitted: keyed.joined(keyed.ids_of(own), own, fitted.users), base)
            items = base.map(attrgetter("items"))

        compared = downsampled(ratings, self.most_per_user, self.most_per_item).map(Block.without_times)
        if self.of_items:
            found = self._neighbors(summary, rated(ratings.by_item(compared), items, users), items)
            learned = users.map(lambda u, i, near: Learned(_bias(u), _bias(i) | near), items, found)
        else:
            found = self._neighbors(summary, rated(compared, users, items), users)
            raters = ratings.by_item(ratings.by_user.map(Block.without_times)).map(_raters)
            learned = users.map(
                lambda u, i, near, own: Learned(_bias(u) | near, _bias(i) | own), items, found, raters
            )
        chosen = {"list_neighbors": self._list_length(summary), "asymmetry": self._asymmetry(summary)}
        return Fit(scorer, learned, chosen=chosen)

    def _neighbors(
        self,
        summary: Summary,
        rows: Sharded[Rated],
        own: Sharded[pa.Table],
        queries: Sharded[Rated] | None = None,
    ) -> Sharded[Columns]:
        """The scorer's lists for each query, among the rows, whose table is `own`."""

        def search(
            values: Callable[[Rated], Block], top: int, shrinkage: float, asymmetry: float = 0.5
        ) -> Sharded[Block]:
            def scaled(side: Sharded[Rated], power: float) -> Sharded[SparseVectors]:
                return side.map(lambda each: SparseVectors.of(over_size(values(each), power)))

            # An asymmetric cosine is the plain product of rows that are scaled differently.
            lopsided = asymmetry != 0.5 and self.metric == "cosine"
            metric = "dot" if lopsided else self.metric
            how = SearchSettings(
                metric=metric, top=top, shrinkage=shrinkage, method=self.method, recall=self.recall
            )
            asking = scaled(queries or rows, asymmetry * lopsided) if queries or lopsided else None
            return nearest_rows(scaled(rows, (1 - asymmetry) * lopsided), how, asking)

        def for_ratings(each: Rated) -> Block:
            return each.residuals(summary.mean) if self.baseline else each.block

        def for_lists(each: Rated) -> Block:
            cells, counts = each.block.cells, keyed.numbers_of(each.columns, "count", 1).clip(1)
            weights = (counts ** -(self.activity * (self.metric == "cosine"))).astype(np.float32)
            return each.block.with_values(
                cells.weighted(self._strength(summary)(cells.values)) * take(weights, cells.indices)
            )

        found = []
        if self._predicts_ratings(summary):
            nearest = search(for_ratings, max(self.stored, self.neighbors), self.shrinkage)
            found.append(nearest.map(with_biases, broadcast_tiles(own.map(margins_of))))
        if self.use != "ratings":
            nearest = search(
                for_lists, self._list_length(summary), self.list_shrinkage, self._asymmetry(summary)
            )
            sources = reversed_lists(nearest) if self.of_items else nearest
            found.append(sources.map(lambda block: keyed.columns_of(block, *SOURCES)))
        return found[0].map(lambda *parts: parts[0] | parts[-1], *found[1:])

    def _asymmetry(self, summary: Summary) -> float:
        """Favouring larger neighbours steadies a sparse log. In a dense one, it lists only the popular."""
        if self.asymmetry is not None:
            return self.asymmetry
        return 0.75 if self.of_items and summary.ratings < 0.03 * summary.users * summary.items else 0.5

    def _list_length(self, summary: Summary) -> int:
        """Short histories need long lists, and can afford them: a user's scores cost history × length."""
        return self.list_neighbors or int(np.clip(10_000 * summary.users / summary.ratings, 50, 400))

    def _fold(self, folding: Folding) -> Sharded[Columns]:
        """New users get their neighbours. A new item gets its bias, and is among others' only after a refit."""
        biases = (
            RESIDUAL_BASELINE._fold(folding) if folding.scorer.predicts_ratings else super()._fold(folding)
        )
        if self.of_items:
            return biases
        if not folding.of_users:
            return biases.map(lambda own, block: own | _raters(block), folding.rows)
        asking = biases.map(lambda own, block: pa.table({"id": block.row_ids, **own}), folding.rows)
        known = rated(folding.fitted(), folding.own, folding.others)
        new = rated(folding.rows, asking, folding.others)
        return biases.map(
            lambda own, near: own | near, self._neighbors(folding.summary, known, folding.own, new)
        )


class ItemKNN(KNN):
    """Item-item collaborative filtering (Sarwar et al., 2001). Each of a user's items votes for its nearest.

    The list score of j is Σ_i strength(r_ui) · s_ij over the user's items i that have j among their nearest.
    With a half-life, a strength fades with its age, both there and in the similarities for lists.
    A rating is b_uj + Σ_i s_ij (r_ui - b_ui) / (Σ_i s_ij + damping), over the nearest `neighbors` of j that the
    user rated, where b is the baseline. With none, or for an unknown id, it is b_uj. Only s above 0 counts.

    The similarity s_ij is the `metric` of the two items' columns, times n / (n + shrinkage), where n users have
    both. For ratings, the columns hold r_ui - b_ui. For lists, they hold x_ui = strength(r_ui) / count_u^activity,
    and the cosine is x_i · x_j / (|x_i|^2α |x_j|^(2 - 2α)), where α is the `asymmetry`.
    """

    name: ClassVar[str] = "item-knn"
    of_items: ClassVar[bool] = True

    most_per_user: PositiveInt = Field(
        default=5_000,
        description="A user with more items is downsampled to about this many for the similarities.",
    )
    most_per_item: PositiveInt = Field(
        default=1_000_000,
        description="An item with more users is downsampled to about this many for the similarities.",
    )
    half_life: HalfLife = None
    dislike: Dislike = None

    def _strength(self, summary: Summary) -> Strength:
        return summary.strength_with(self.dislike)

    def _decay(self, summary: Summary) -> Decay | None:
        return summary.decay(self.half_life)


class UserKNN(KNN):
    """User-user collaborative filtering (Resnick et al., 1994). A user's nearest users vote for their items.

    The list score of j is Σ_v s_uv · strength(r_vj) over the user's nearest users v.
    A rating is b_uj + Σ_v s_uv (r_vj - b_vj) / (Σ_v s_uv + damping), over the nearest `neighbors` of u who
    rated j, where b is the baseline. With none, or for an unknown id, it is b_uj. Only s above 0 counts.

    The similarity s_uv is that of `item-knn`, with users and items swapped.
    """

    name: ClassVar[str] = "user-knn"
    of_items: ClassVar[bool] = False

    most_per_user: PositiveInt = Field(
        default=1_000_000,
        description="A user with more items is downsampled to about this many for the similarities.",
    )
    most_per_item: PositiveInt = Field(
        default=20_000,
        description="An item with more users is downsampled to about this many for the similarities.",
    )

    def _explainer(self, scorer: Scorer, summary: Summary, items: Sharded[pa.Table]) -> Explainer:
        """A neighbour's vote is shared among the items that both have, so that no other user is named."""
        assert isinstance(scorer, AdditiveScorer)

        def explain(users: Users, table: pa.Table) -> list[Reasons]:
            (product,) = scorer.terms(users, table).products
            history, theirs = users.history.cells_over(keyed.ids_of(table)), product.items.by_key.to_scipy()

            def of(user: int, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
                own, near = history.indices[history.span(user)], product.users.span(user)
                votes = theirs[product.users.indices[near]]
                common = votes[:, own].toarray() > 0
                credit = common * (product.users.values[near] / common.sum(axis=1).clip(1))[:, None]
                return own, votes[:, columns].toarray().T @ credit

            return [Reasons(keyed.ids_of(table), True, of)]

        return explain


def _bias(table: pa.Table) -> Columns:
    return {"bias": table["bias"]} if "bias" in table.column_names else {}


def _raters(block: Block) -> Columns:
    return keyed.columns_of(block, *RATERS)
