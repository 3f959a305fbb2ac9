"""The base of every method that callers use."""

import logging
from dataclasses import replace
from typing import ClassVar

import pyarrow as pa
from typing_extensions import Self

from recsys_spark.blocks import ids, keyed
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.matching import check_matches
from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.engine.scope import Scope, kept_unless_failing, temporary
from recsys_spark.errors import InputError
from recsys_spark.fitting.descriptions import describe_items
from recsys_spark.fitting.inputs import Inputs
from recsys_spark.fitting.item_terms import describes, feature_columns
from recsys_spark.fitting.method import Method, Training
from recsys_spark.fitting.model import Model
from recsys_spark.fitting.popularity import Popularity
from recsys_spark.fitting.profiles import item_profiles
from recsys_spark.ingest.frames import TableLike, ratings_frame

log = logging.getLogger(__name__)


class Recommender(Method):
    """A method with its settings, which `fit` turns into a `Model`."""

    model_class: ClassVar[type[Model]] = Model

    def fit(
        self,
        ratings: TableLike | RatingMatrix,
        items: TableLike | None = None,
        *,
        user_info: TableLike | None = None,
        warm_start: Model | None = None,
    ) -> Model[Self]:
        """Learn from a log, and return when the work is done.

        Args:
            ratings: A Spark or pandas DataFrame of `user, item[, rating][, time]`, under any names that a
                file may have for them. A `RatingMatrix` stays the caller's to close.
            items: A table with a row for each `item`, which the model keeps. Its `title` appears in the lists.
                Its other columns describe items that nobody has yet, and rules can refer to them.
            user_info: A table with a row of attributes for each `user`. A new user then gets what is
                trending among users like them.
            warm_start: An earlier model of this method, to start from. The log must have most of its users:
                to add only new rows to it, use its `update`.

        Returns:
            The model, which holds Spark's storage until it is closed.

        Example:
            >>> with rs.ImplicitALS(rank=32).fit(ratings) as model:
            ...     model.recommend(top=10).show()
        """
        if warm_start and warm_start.recommender.name != self.name:
            raise InputError(
                f"A warm start of {self.name} needs a model of {self.name}, not {warm_start.recommender}."
            )
        with kept_unless_failing() as storage:
            is_borrowed = isinstance(ratings, RatingMatrix)
            if not isinstance(ratings, RatingMatrix):
                ratings = RatingMatrix.pack(ratings_frame(ratings), width=self.width)
            training = Training(ratings, earlier=warm_start.trained if warm_start else None)
            if warm_start:
                _check_users_stay(training, warm_start.trained_on.users)
            inputs = Inputs.of(ratings, items, user_info, warm_start.inputs if warm_start else Inputs())
            model = self._model_of(training, inputs, storage)
            if not is_borrowed:
                ratings.release_grids()
        return model

    def _model_of(self, training: Training, inputs: Inputs, storage: Scope) -> Model[Self]:
        ratings, item_file = training.ratings, inputs.item_file
        log.info(f"Fitting {self} to {ratings.summary}")
        popularity, items, profiles = (
            Popularity.suited_to(ratings),
            item_file.frame() if item_file else None,
            None,
        )
        with temporary() as results:
            if item_file:
                listed, rated = (each.map(keyed.ids_of) for each in (item_file.tables, ratings.items))
                check_matches(listed, rated, "items", "the log")
            if items is not None and self._falls_back_on_content and describes(items):
                profiles = item_profiles(items, feature_columns(items), ratings)
            earlier = training.earlier_rows("items") if training.earlier else None
            descriptions = describe_items(ratings, popularity, items, profiles, inputs.user_file, earlier)
            training = replace(training, items=items, profiles=profiles, user_file=inputs.user_file)
            with results.active():
                trained = self.train(training, descriptions)
        return self.model_class(self, trained, popularity, ratings, ratings.summary, inputs, storage)

    @property
    def _falls_back_on_content(self) -> bool:
        """Whether an item file's profiles would tell it anything more."""
        return True


def _check_users_stay(training: Training, users: int) -> None:
    """A nightly job that is given only the new day's rows must not replace the model with one of that day."""

    def staying(earlier: pa.Table, block: Block) -> int:
        return int(ids.are_in(keyed.ids_of(earlier), block.row_ids).sum())

    kept = training.earlier_rows("users").map(staying, training.ratings.by_user).total()
    if 2 * kept < users:
        raise InputError(
            f"This log has only {kept:,} of the earlier model's {users:,} users, and the rest would be lost.\n"
            "To add new rows to a model, use `update`. To start afresh from this log, leave out the warm start."
        )
