"""A fitted model of any method: lists, predictions and saving."""

import html
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

from pyspark.sql import DataFrame
from typing_extensions import Self, Unpack

from recsys_spark.blocks import ids
from recsys_spark.blocks.merging import merge
from recsys_spark.blocks.packed_frames import as_row, packed_frame
from recsys_spark.blocks.titles import titles_of
from recsys_spark.engine.scope import kept_unless_failing, temporary
from recsys_spark.errors import InputError, option
from recsys_spark.fitting.method import Training
from recsys_spark.fitting.model_format import Manifest
from recsys_spark.fitting.model_state import M, ModelState
from recsys_spark.fitting.updating import pack_new, updated, with_batch
from recsys_spark.fitting.visitors import NEW_USER
from recsys_spark.ingest.frames import IdsLike, TableLike, ids_frame, items_frame, pairs_frame, ratings_frame
from recsys_spark.neighbors.settings import SearchKeywords, SimilarSettings, Using
from recsys_spark.neighbors.similar import neighbors_frame
from recsys_spark.scoring.audience import audiences
from recsys_spark.scoring.rules import MostPer, Rules, parse_quota
from recsys_spark.scoring.users import Users
from recsys_spark.store.files import PathLike
from recsys_spark.store.models import write_model

log = logging.getLogger(__name__)


class Model(ModelState[M]):
    """A fitted model. It keeps its state in Spark's storage until `close`, which a `with` block also calls.

    Attributes:
        recommender: The method that was fitted, with its settings as they were given.
        trained_on: The size and the range of the ratings that it was fitted on, before any were folded in.
    """

    def recommend(
        self,
        top: int = 10,
        *,
        users: IdsLike | None = None,
        new_ratings: TableLike | None = None,
        liked: Sequence[Any] = (),
        allow: IdsLike | None = None,
        deny: IdsLike | None = None,
        where: str | None = None,
        most_per: MostPer = None,
        candidates: TableLike | None = None,
        items: TableLike | None = None,
        user_info: TableLike | None = None,
        keep_seen: bool = False,
        pin: Sequence[Any] = (),
        fallback: Sequence[Any] = (),
        diversity: float = 0,
        explain: bool = False,
    ) -> DataFrame:
        """Make each user's list of the best items that they do not have.

        Args:
            top: The length of each list.
            users: A list of ids, or a table with a column `user`. By default it is everyone. One whom the
                model does not know gets what is popular now, with `source` saying so.
            new_ratings: Rows to fold in first, as `fold_in` does. The users are then by default those in it.
            liked: The items of one new user, who is called `(new)`, the oldest first.
            allow: The only items that may be listed, as a list of ids or a table with a column `item`.
            deny: Items that may not be listed, in the same form.
            where: A condition in Spark SQL on the item file's columns, such as `"stock > 0"`.
            most_per: The most items of a list that may share a value of one such column: `"category=3"`.
            candidates: A table of `user, item`. Each user's list is drawn from their own rows, and the users
                are by default those in it.
            items: An item file in place of the model's own, for titles, `where` and `most_per`.
            user_info: A row of attributes for each `user`. A new user gets what is trending among the like.
            keep_seen: Whether a user's own items may be listed.
            pin: An editor's items, which lead every list.
            fallback: An editor's items, which fill a list before popular ones do.
            diversity: From 0 to 1, how much score to give up for items that are less alike and less popular.
            explain: Whether to add `because`, `bias` and `remainder`, which add up to the score.

        Returns:
            `user, rank, item, score, source[, title]`. It is computed now, and outlives the model.

        Example:
            >>> model.recommend(top=5, users=["u1", "u2"], where="stock > 0").show()
        """
        column, most = parse_quota(most_per)
        rules = Rules(keep_seen, self._listed(pin), self._listed(fallback), diversity, most)
        backend, history = self.tables.backend, ids.as_texts(liked)
        if history and new_ratings is not None:
            raise InputError(f"Give either {option('liked')} or {option('new_ratings')}, not both.")
        item_file = None if items is None else items_frame(items, backend)
        only = self._filter(allow, deny, where, item_file, grouped_by=column)
        new = None if new_ratings is None else ratings_frame(new_ratings, backend)
        among = None if candidates is None else pairs_frame(candidates, backend)
        asked = new if among is None else None
        if users is not None or history:
            asked = ids_frame([NEW_USER] if users is None else users, "user", backend)
        with temporary() as results:
            model = self if new is None else self.fold_in(new)
            model = model._with_visitor(history)._with_users(user_info)
            fitted, explainer = model._titled(item_file), model.explainer if explain else None
            with results.active():
                return fitted.recommend(top, asked, only, rules, among, explainer)

    def audience(
        self,
        top: int = 100,
        *,
        to: object = None,
        allow: IdsLike | None = None,
        deny: IdsLike | None = None,
        where: str | None = None,
        items: TableLike | None = None,
        keep_seen: bool = False,
    ) -> DataFrame:
        """Find the best users for each item, among those who do not have it.

        Args:
            top: The number of users for each item.
            to: The one item to find users for. One that only the item file has gets them by content.
            allow: The only items to find users for, as in `recommend`. So do `deny`, `where` and `items`.
            keep_seen: Whether an item's own users may be listed.

        Returns:
            `item, rank, user, score[, title]`, computed now. The score is the pair's list score.

        Example:
            >>> model.audience(top=1000, to="A-113").show()
        """
        item_file = None if items is None else items_frame(items, self.tables.backend)
        only = self._filter(allow, deny, where, item_file)
        if not self.recommender.personal:
            log.warning(
                f"{self.recommender.name} scores all users alike, so it cannot tell who suits an item."
            )
        return audiences(self._titled(item_file), top, None if to is None else str(to), only, keep_seen)

    def predict(self, pairs: TableLike) -> DataFrame:
        """Predict each pair's rating, clipped to the scale. A model that predicts none gives its list score.

        Args:
            pairs: A table of `user, item[, time]`. Only `bayesian-mf`, alone or in a hybrid, reads the time.

        Returns:
            `user, item, prediction, source` for every row, computed now. A pair with an unknown id gets a
            finite value, with the source `fallback`.

        Example:
            >>> model.predict(test).show()
        """
        frame = ratings_frame(pairs, self.tables.backend)
        if self.scorer.predicts_from_history:
            return self.fitted.predict(frame)
        return self._fitted(self.tables.map(lambda own: Users.without_history(own.users))).predict(frame)

    def fold_in(self, new_ratings: TableLike) -> Self:
        """Make a model that also has these rows, with no refit.

        Their users are solved again from the items, and then the new items from their users. Popularity is
        counted again, and the model's clock moves on to the latest time.

        Args:
            new_ratings: A table of `user, item[, rating][, time]`, on the model's scale. A count adds to the
                stored one, and a rating replaces it.

        Returns:
            A new model, which can be saved. This one stays as it is.

        Example:
            >>> model.fold_in(today).save("out/tomorrow")
        """
        old, summary = self.ratings, self.trained_on
        with temporary() as storage:
            new = pack_new(ratings_frame(new_ratings, old.backend), old, summary)
            log.info(f"Folding in {new.summary}")
            with storage.active():
                merged = merge(old, new)
            after = updated(self.trained, summary, old, merged, new, self._fallback)
            with storage.active():
                return self._copy(after, merged)

    def update(
        self,
        new_rows: TableLike | None,
        items: TableLike | None = None,
        *,
        user_info: TableLike | None = None,
    ) -> Self:
        """Make a model that also has these rows, by a short fit that starts from this one.

        Rows that it has been given before are not counted again, so a job that is retried does no harm.

        Args:
            new_rows: A table of `user, item[, rating][, time]`, on the model's scale. It may be empty, or None.
            items: New or changed rows of the item file. The model's other rows and columns stay.
            user_info: New or changed rows of the user file.

        Returns:
            A new model, which can be saved in this one's place. This one stays as it is.

        Example:
            >>> rs.load(spark, "out/model").update(today).save("out/model", overwrite=True)
        """
        rows = None if new_rows is None else ratings_frame(new_rows, self.tables.backend)
        with kept_unless_failing() as storage:
            merged, batch = with_batch(self.ratings, rows, self.trained_on, self.inputs.batches)
            if batch is None and items is None and user_info is None:
                model: Any = self._copy(self.trained, merged)
            else:
                inputs = self.inputs.stored(merged.blocks).with_batch(batch)
                inputs = inputs.with_items(items, self.tables, merged).with_users(user_info, merged)
                training = Training(merged, earlier=self.trained, pairs_before=self.trained_on.ratings)
                model = self.recommender._model_of(training, inputs, storage)
                merged.release_grids()
        model.inputs = replace(model.inputs, is_update=True)
        return model

    def similar_items(
        self,
        top: int = 10,
        *,
        using: Using = "auto",
        allow: IdsLike | None = None,
        deny: IdsLike | None = None,
        where: str | None = None,
        items: TableLike | None = None,
        **settings: Unpack[SearchKeywords],
    ) -> DataFrame:
        """Find each item's nearest neighbours.

        Args:
            top: The length of each list.
            using: What to compare: the model's `vectors`, or the `ratings` that it keeps.
            allow: The only items that may be neighbours, as in `recommend`. So do `deny` and `where`.
            items: An item file in place of the model's own, for titles and `where`.
            **settings: How to compare and to search, as for `recsys_spark.similar`.

        Returns:
            `id, rank, neighbor, similarity[, title]`, computed now.

        Example:
            >>> model.similar_items(top=5, to="Star Wars").show()
        """
        request = SimilarSettings(top=top, **settings)
        item_file = None if items is None else items_frame(items, self.tables.backend)
        titles = titles_of(item_file, self.tables.blocks) or self.titles
        only = self._filter(allow, deny, where, item_file)
        by_content = using == "auto" and self._are_all_unrated(request.to)
        compared = self.compared("items", using, request, by_content)
        return neighbors_frame(compared, request.to, titles, only.keeper("the compared items"))

    def similar_users(
        self,
        top: int = 10,
        *,
        using: Using = "auto",
        allow: IdsLike | None = None,
        deny: IdsLike | None = None,
        **settings: Unpack[SearchKeywords],
    ) -> DataFrame:
        """Find each user's nearest neighbours. The arguments and the result are those of `similar_items`."""
        request, only = SimilarSettings(top=top, **settings), self._filter(allow, deny, side="user")
        compared = self.compared("users", using, request)
        return neighbors_frame(compared, request.to, None, only.keeper("the compared users"))

    @property
    def users(self) -> DataFrame:
        """Each user's `id`, and what the model learned of them, such as `factors` and `bias`."""
        return self._frame(attrgetter("users"))

    @property
    def items(self) -> DataFrame:
        """Each item's `id`, its `count` of users, its `popularity`, and what the model learned of it."""
        return self._frame(attrgetter("items"))

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting of the method, with the values that it chose from the data."""
        return dict(self._trained.method)

    @property
    def details(self) -> dict[str, Any]:
        """Figures from the fit, such as the `loss` of each iteration."""
        return self._trained.details

    def save(
        self, path: PathLike, overwrite: bool = False, *, files: Mapping[str, bytes] | None = None
    ) -> None:
        """Write model.json and Parquet tables, the interactions among them.

        Args:
            path: A folder on any file system that Spark can write.
            overwrite: Whether to replace an earlier model there, once the new one is whole.
            files: Further files by name, such as plots, to put beside model.json.

        Example:
            >>> model.save("out/model", overwrite=True)
        """
        trained, ratings, inputs = self.trained, self.ratings, self.inputs
        manifest = Manifest(
            method=trained.method,
            scorer=trained.scorer,
            fallback=self._fallback,
            data=self.trained_on,
            nets_returns=ratings.layout.repeats == "net",
            segments=inputs.user_file.segments if inputs.user_file else None,
            batches=inputs.batches,
            blocks=ratings.blocks,
            details=trained.details,
        )
        tables = {side: self._saved_frame(attrgetter(side)) for side in ("users", "items")}
        tables["interactions"] = packed_frame(ratings.events.map(as_row), *ratings.columns)
        tables |= {"unrated": ratings.unrated_frame()} if ratings.unrated else {}
        tables |= {"item_file": inputs.item_file.frame()} if inputs.item_file else {}
        tables |= {"user_file": inputs.user_file.frame()} if inputs.user_file else {}
        based_on = inputs.revision if inputs.is_update else None
        revision = write_model(
            ratings.backend,
            path,
            manifest.to_json(),
            tables,
            overwrite=overwrite,
            files=files,
            based_on=based_on,
        )
        if based_on and based_on.root == revision.root:
            self.inputs = replace(inputs, revision=revision)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.recommender}: {self.trained_on}{', closed' * self._is_closed}>"

    def _repr_html_(self) -> str:
        rows = {"method": self.recommender.name, "fitted on": self.trained_on, **self.settings}
        cells = (
            f"<tr><th>{name}</th><td>{html.escape(str(value))}</td></tr>" for name, value in rows.items()
        )
        return f"<table>{''.join(cells)}</table>"
