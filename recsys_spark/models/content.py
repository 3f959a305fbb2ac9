"""Content-based recommendation."""

from functools import partial
from typing import ClassVar, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveFloat

from recsys_spark.blocks import keyed
from recsys_spark.blocks.keyed import Columns
from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.blocks.packing import Layout
from recsys_spark.blocks.summary import Summary
from recsys_spark.blocks.tiles import with_known
from recsys_spark.engine.plan import Sharded
from recsys_spark.errors import InputError, option
from recsys_spark.fitting.folding import Folding
from recsys_spark.fitting.item_terms import feature_columns
from recsys_spark.fitting.method import Fit, Learned, Range, Rank, Training
from recsys_spark.fitting.profiles import ITEM_TERMS, item_profiles, profile_table
from recsys_spark.fitting.recommender import Recommender
from recsys_spark.kernels.products import times_dense, unit_rows
from recsys_spark.kernels.sparse import Csr
from recsys_spark.models.svd import SVD
from recsys_spark.scoring.content import ContentScorer, LatentContentScorer
from recsys_spark.scoring.explanations import Explainer, Reasons, known_history
from recsys_spark.scoring.factors import FactorScorer, SingularScorer
from recsys_spark.scoring.fitted import Tables
from recsys_spark.scoring.lists import SERVED_BY, Source
from recsys_spark.scoring.profiles import USER_TERMS, item_weights, user_profiles
from recsys_spark.scoring.scorer import Scorer
from recsys_spark.scoring.users import Users
from recsys_spark.settings import unknown


class Content(Recommender):
    """Content-based filtering: the cosine between a user's profile and an item's TF-IDF profile.

    Items' profiles come from an item file. A user's is the mean of their items', weighted by rating less
    their mean, or else a ridge regression. It can recommend items that nobody has rated.
    An unknown user or item scores 0.
    """

    name: ClassVar[str] = "content"
    search_space: ClassVar = {"profile": ("mean", "ridge"), "penalty": Range(0.1, 30.0, log=True)}

    columns: str | None = Field(
        default=None,
        description="The item file's columns to use, as title/genres. Default: all but any stock.",
    )
    terms: int = Field(
        default=ITEM_TERMS, ge=1, le=100_000, description="The strongest terms that an item keeps."
    )
    user_terms: int = Field(
        default=USER_TERMS, ge=1, le=100_000, description="The strongest terms that a user keeps."
    )
    lsa: Rank | None = Field(
        default=None,
        description="Latent semantic analysis: reduce the profiles to this many dimensions by their SVD.",
    )
    profile: Literal["mean", "ridge"] = Field(default="mean", description="How a user's profile is made.")
    penalty: PositiveFloat = Field(default=1, description="The L2 regularization of the ridge regression.")

    @property
    def learns_from_items(self) -> bool:
        return True

    @property
    def _falls_back_on_content(self) -> bool:
        return False

    def _fit(self, training: Training) -> Fit:
        ratings = training.ratings
        scorer, items = self._describe(training)
        users = with_known(ratings.by_user, items, partial(self._users, scorer, ratings.summary))

        def learned(own: Columns, table: pa.Table) -> Learned:
            if isinstance(scorer, FactorScorer):  # a profile of zeros would score every item alike
                described = scorer.factors(pa.table(own)).any(axis=1)
                own = own | {SERVED_BY: np.where(described, Source.MODEL, Source.POPULAR).astype(np.int8)}
            return Learned(own, keyed.columns(table))

        return Fit(scorer, users.map(learned, items))

    def _describe(self, training: Training) -> tuple[Scorer, Sharded[pa.Table]]:
        if training.items is None:
            raise InputError(
                f"content needs an item file with text, tags or numbers: pass {option('items')}."
            )
        offered = feature_columns(training.items)
        chosen = self.columns.split("/") if self.columns else offered
        for name in set(chosen) - (set(training.items.columns) - {"item"}):
            raise unknown("column of the item file", name, offered)
        profiles = training.profiles if (chosen, self.terms) == (offered, ITEM_TERMS) else None
        if chosen and not profiles:
            profiles = item_profiles(training.items, chosen, training.ratings, self.terms)
        if profiles is None:
            raise InputError("content found no text, tags or numbers in the item file.")
        if not self.lsa:
            return ContentScorer(), profiles.map(profile_table)
        layout = Layout(profiles.map(lambda block: block.row_ids.type).collect()[0], pa.string(), timed=False)
        filled = profiles.map(lambda block: block.where(np.ones(len(block.cells.values), bool)))
        with RatingMatrix(filled, layout, "ratings") as matrix:
            if not matrix.summary.ratings:
                raise InputError("Every item has the same terms, so lsa has nothing to reduce.")
            latent = SVD(rank=self.lsa, tolerance=1e-3).train(Training(matrix))
        singular = latent.scorer
        assert isinstance(singular, SingularScorer)

        def reduced(own: Tables) -> pa.Table:
            rows = singular.factors(own.users) * singular.values
            return pa.table({"id": own.users["id"], "factors": keyed.vectors(unit_rows(rows))})

        return LatentContentScorer(rank=singular.rank), latent.tables.map(reduced)

    def _weights(self, scorer: FactorScorer, summary: Summary, cells: Csr, items: pa.Table) -> Csr:
        return item_weights(cells, summary, Csr.of_dense(scorer.factors(items)), self._penalty)

    @property
    def _penalty(self) -> float | None:
        return self.penalty if self.profile == "ridge" else None

    def _users(self, scorer: Scorer, summary: Summary, cells: Csr, items: pa.Table) -> Columns:
        if not isinstance(scorer, FactorScorer):
            return user_profiles(cells, items, summary, self._penalty, self.user_terms)
        sums = times_dense(self._weights(scorer, summary, cells, items), scorer.factors(items))
        return {"factors": keyed.vectors(unit_rows(sums))}

    def _fold(self, folding: Folding) -> Sharded[Columns]:
        if not folding.of_users:  # an item's profile comes from the item file alone
            return super()._fold(folding)
        return folding.with_known(partial(self._users, folding.scorer, folding.summary))

    def _explainer(self, scorer: Scorer, summary: Summary, items: Sharded[pa.Table]) -> Explainer:
        """By terms; or, since latent dimensions have no names, by the user's items."""
        if not isinstance(scorer, FactorScorer):
            return super()._explainer(scorer, summary, items)

        def explain(users: Users, table: pa.Table) -> list[Reasons]:
            factors = scorer.factors(table)
            weights = self._weights(scorer, summary, known_history(scorer, users, table), table)

            def of(user: int, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
                own = weights.indices[weights.span(user)]
                terms = factors[own] * weights.values[weights.span(user), None]
                return own, factors[columns] @ terms.T / max(np.linalg.norm(terms.sum(axis=0)), 1e-30)

            return [Reasons(keyed.ids_of(table), True, of)]

        return explain
