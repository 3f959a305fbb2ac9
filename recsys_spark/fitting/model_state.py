"""What a fitted model holds, and the views of that which its calls and the rest of the package build on."""

import logging
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from itertools import compress
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from typing_extensions import Self

from recsys_spark.blocks import ids, keyed
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.matching import check_matches
from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.blocks.merging import merge
from recsys_spark.blocks.packed_frames import packed_frame
from recsys_spark.blocks.summary import Summary
from recsys_spark.blocks.titles import titles_of
from recsys_spark.engine.frames import Frame, frame_of, frame_of_tables
from recsys_spark.engine.plan import Sharded
from recsys_spark.engine.scope import Scope, kept_unless_failing
from recsys_spark.errors import InputError, option
from recsys_spark.fitting.folding import fold_users
from recsys_spark.fitting.inputs import Inputs
from recsys_spark.fitting.method import Trained
from recsys_spark.fitting.popularity import Popularity
from recsys_spark.fitting.updating import pack_new
from recsys_spark.fitting.visitors import rows_of_visitor
from recsys_spark.ingest.frames import IdsLike, TableLike
from recsys_spark.neighbors.carts import cart_of
from recsys_spark.neighbors.settings import ItemsOrUsers, SimilarSettings, Using
from recsys_spark.neighbors.similar import Compared
from recsys_spark.scoring.composite import CompositeScorer
from recsys_spark.scoring.content import ContentScorer, only_described
from recsys_spark.scoring.explanations import Explainer
from recsys_spark.scoring.fitted import Fitted, Tables
from recsys_spark.scoring.rules import Filter, check_listable, editors_items
from recsys_spark.scoring.scorer import Scorer
from recsys_spark.scoring.users import Users

if TYPE_CHECKING:
    from recsys_spark.fitting.recommender import Recommender

log = logging.getLogger(__name__)

M = TypeVar("M", bound="Recommender", covariant=True)


class ModelState(Generic[M]):
    """The base of `Model`. Its tables, ratings and inputs stay in the back end's storage until `close`."""

    def __init__(
        self,
        recommender: M,
        trained: Trained,
        fallback: Popularity,
        ratings: RatingMatrix | Callable[[], RatingMatrix],
        trained_on: Summary,
        inputs: Inputs,
        storage: Scope,
    ) -> None:
        self.recommender, self.trained_on, self.inputs = recommender, trained_on, inputs
        self._trained, self._fallback, self._ratings, self._storage = trained, fallback, ratings, storage
        self._is_closed = False

    def close(self) -> None:
        """Free the model's storage. Lists and predictions that were already made stay usable."""
        self._is_closed = True
        self._storage.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def trained(self) -> Trained:
        if self._is_closed:
            raise InputError("This model has been closed. Fit it or load it again.")
        return self._trained

    @property
    def scorer(self) -> Scorer:
        return self._trained.scorer

    @property
    def tables(self) -> Sharded[Tables]:
        return self.trained.tables

    @property
    def ratings(self) -> RatingMatrix:
        if not isinstance(self._ratings, RatingMatrix):
            with self._storage.active():
                self._ratings = self._ratings()
        return self._ratings

    @property
    def fitted(self) -> Fitted:
        blocks = filter(None, [self.ratings.by_user, self.ratings.unrated])
        return self._fitted(self.tables.map(lambda own, *cells: Users(own.users, *cells), *blocks))

    @property
    def explainer(self) -> Explainer:
        return self.trained.method._explainer(
            self.scorer, self.trained_on, self.tables.map(attrgetter("items"))
        )

    @property
    def titles(self) -> Sharded[pa.Table] | None:
        """The items' `id` and `title`, if it was fitted with them."""
        titled = self.tables.map(lambda own: "title" in own.items.column_names).collect()[0]
        return self.tables.map(lambda own: own.items.select(["id", "title"])) if titled else None

    def vectors(
        self, of: Literal["items", "users"], scorer: Scorer | None = None
    ) -> Sharded[pa.Table] | None:
        """Tables of `id`, `count`, any `title`, and a dense `vector` or sparse `indices` and `values`; or None."""
        scorer = scorer or self.scorer

        def table(own: Tables, history: Block | None = None) -> pa.Table:
            rows = (
                own.users.append_column("count", pa.array(history.cells.counts))
                if history
                else own.items.filter(scorer.learned_from(own.items))
            )
            named = {name: rows[name] for name in ("id", "count", "title") if name in rows.column_names}
            return pa.table(named | scorer.vectors(rows))

        if not scorer.has_vectors:
            return None
        return self.tables.map(table, *([self.ratings.by_user] if of == "users" else []))

    def compared(
        self, of: ItemsOrUsers, using: Using, request: SimilarSettings, by_content: bool = False
    ) -> Compared:
        """What a search for similar items or users compares."""
        scorer = ContentScorer() if by_content else self.scorer
        vectors, explicit = self.vectors(of, scorer), scorer.vectors_predict_ratings
        summary = self.trained_on
        return Compared.of_learned(vectors, lambda: self.ratings, summary, explicit, of, using, request)

    def _fitted(self, users: Sharded[Users]) -> Fitted:
        users = self.inputs.user_file.described(users) if self.inputs.user_file else users
        items = self.tables.map(attrgetter("items"))
        return Fitted(self.recommender.name, self.scorer, users, items, self.trained_on)

    def _titled(self, item_file: Frame | None) -> Fitted:
        fitted = self.fitted
        if not (titles := titles_of(item_file, self.tables.blocks)):
            return fitted
        titles = titles.checkpoint()
        check_matches(titles.map(keyed.ids_of), fitted.items.map(keyed.ids_of), "items", "the model")
        return replace(fitted, items=fitted.items.map(keyed.extended, titles))

    def _filter(
        self,
        allow: IdsLike | None,
        deny: IdsLike | None,
        where: str | None = None,
        item_file: Frame | None = None,
        grouped_by: str | None = None,
        side: Literal["user", "item"] = "item",
    ) -> Filter:
        file = self.inputs.item_file if item_file is None else item_file
        return Filter.of(self.tables.backend, allow, deny, where, grouped_by, file, side)

    def _copy(self, trained: Trained, ratings: RatingMatrix) -> Self:
        """A model with these tables and ratings, stored in the active scope."""
        with kept_unless_failing() as storage:
            trained = replace(trained, tables=trained.tables.checkpoint())
            inputs = self.inputs.stored(ratings.blocks)
        storage.add(ratings.storage)
        method, summary = self.recommender, self.trained_on
        return type(self)(method, trained, self._fallback, ratings, summary, inputs, storage)

    def _with_visitor(self, history: Sequence[str]) -> Self:
        """The model with one more user. Unlike a fold-in, that changes nothing else, as in an open model."""
        known = list(compress(history, self._has_items(history)))
        if missing := [item for item in history if item not in known]:
            log.warning(f"The model has no item {missing[0]}, so {option('liked')} goes without it.")
        if not known:
            return self
        old, trained, summary = self.ratings, self.trained, self.trained_on
        new = pack_new(frame_of(old.backend, rows_of_visitor(known, summary)), old, summary)
        merged, fold, marked = merge(old, new), trained.method._fold, trained.method.personal
        tables = fold_users(fold, self.scorer, summary, self.tables, old, merged, new, marked)
        return self._copy(replace(trained, tables=tables), merged)

    def _with_users(self, user_info: TableLike | None) -> Self:
        """A view that also knows these users' attributes. With no segments so far, it learns some now."""
        model = copy(self)
        model.inputs = self.inputs.with_users(user_info, self.ratings)
        if model.inputs.user_file and not self.inputs.user_file:
            lifts = model.inputs.user_file.lifts(self.ratings, self._fallback)
            model._trained = replace(self.trained, tables=self.tables.map(Tables.with_item_columns, lifts))
        return model

    def _listed(self, items: Sequence[Any]) -> tuple[str, ...]:
        """An editor's list, all of which the model must know."""
        names = editors_items(items)
        check_listable(names, self._has_items(names))
        return names

    def _has_items(self, names: Sequence[str]) -> np.ndarray:
        if not names:
            return np.zeros(0, bool)
        return self.tables.map(lambda own: ids.are_in(pa.array(names), keyed.ids_of(own.items))).total()

    def _are_all_unrated(self, to: Sequence[str]) -> bool:
        """Whether only the item file knows the items that neighbours are wanted for."""
        if not to:
            return False
        names = [*to, *cart_of(to)]

        def kinds(own: Tables) -> np.ndarray:
            named = own.items.filter(ids.are_in(keyed.ids_of(own.items), pa.array(names)))
            return np.array([len(named), only_described(named).sum()])

        found, unrated = self.tables.map(kinds).total()
        return found == unrated > 0

    def _saved_frame(self, rows: Callable[[Tables], pa.Table]) -> DataFrame:
        """Plain rows, which any tool can read; but not the many columns of parts, which only the model does."""
        if not isinstance(self.scorer, CompositeScorer):
            return self._frame(rows)
        tables = self.tables.map(rows)
        return packed_frame(tables, tables.map(attrgetter("schema")).collect()[0])

    def _frame(self, rows: Callable[[Tables], pa.Table]) -> DataFrame:
        return frame_of_tables(self.tables.map(rows))
