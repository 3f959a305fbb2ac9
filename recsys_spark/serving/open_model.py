"""A saved model, opened for one request at a time."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

import pandas as pd
from typing_extensions import Unpack

from recsys_spark.blocks import ids
from recsys_spark.engine.in_process import InProcess
from recsys_spark.engine.plan import Sharded, meanwhile
from recsys_spark.errors import InputError, option
from recsys_spark.fitting.loading import SavedModel
from recsys_spark.fitting.visitors import NEW_USER
from recsys_spark.ingest.frames import items_frame
from recsys_spark.kernels.packing import load_numba
from recsys_spark.neighbors.settings import SearchKeywords, Using
from recsys_spark.scoring.chain import ListMaker
from recsys_spark.scoring.fitted import Fitted
from recsys_spark.scoring.item_file import ItemFile
from recsys_spark.scoring.lists import Lists, Source
from recsys_spark.scoring.rules import MostPer, Rules, check_top, editors_items, parse_quota
from recsys_spark.scoring.users import Users
from recsys_spark.serving.catalogue import Catalogue
from recsys_spark.serving.neighbors import Neighbor, Neighbors
from recsys_spark.serving.people import People
from recsys_spark.store.files import PathLike


class Recommendation(NamedTuple):
    """One entry of a list, with the values that the batch job's row would have."""

    item: Any
    score: float
    source: str
    title: str | None


def open_model(path: PathLike, items: pd.DataFrame | None = None) -> "OpenModel":
    """Read a saved model into this process's memory. It needs no Java and no Spark session.

    Args:
        path: The model's folder, or that of a `run`, on a disk or at a URI such as `s3://bucket/model`.
        items: An item file in place of the model's own, for `where` and `most_per`.

    Returns:
        The model, ready to answer. Its files are no longer needed, so a job may replace them.

    Example:
        >>> model = rs.open_model("out/nightly")
        >>> [each.item for each in model.recommend(user="u1", top=5)]
    """
    with meanwhile(load_numba):
        return OpenModel(SavedModel.at(InProcess(fixed_blocks=1, shares_memory=True), path), items)


class OpenModel:
    """A model that gives the batch job's lists, one at a time. Any number of threads may share it.

    Attributes:
        name: The name of its method.
        trained_on: The size and the range of the ratings that it was fitted on.
    """

    def __init__(self, saved: SavedModel, items: pd.DataFrame | None = None) -> None:
        self._people = People(saved)
        model = self._model = self._people.model
        self.name, self.trained_on = model.recommender.name, model.trained_on
        own = model.inputs.item_file
        file = own if items is None else ItemFile.read(items_frame(items, model.tables.backend), 1).stored()
        self._catalogue = Catalogue(self._people.items, file)
        self._neighbors = Neighbors(model, self._catalogue)
        self.recommend(self._people.example)  # which lays out the items, so that no request waits for that

    def recommend(
        self,
        user: object = None,
        top: int = 10,
        *,
        history: Sequence[Any] | None = None,
        allow: Iterable[Any] | None = None,
        deny: Iterable[Any] | None = None,
        where: str | None = None,
        most_per: MostPer = None,
        candidates: Iterable[Any] | None = None,
        user_info: Mapping[str, Any] | None = None,
        keep_seen: bool = False,
        pin: Sequence[Any] = (),
        fallback: Sequence[Any] = (),
        diversity: float = 0,
    ) -> list[Recommendation]:
        """Make one list: for a user, for a visitor's history, or with neither for a stranger.

        Args:
            user: A user's id. One whom the model does not know gets what is popular now.
            top: The length of the list.
            history: The items of a visitor who is not in the model, the oldest first. It is `liked` of the
                batch job. Items that the model does not know are passed over.
            allow: The only items that may be listed. The other rules, too, are those of `Model.recommend`.
            where: A condition in Spark SQL on the item file's columns. Its result is kept for the next time.
                It is code, so build it from no text that a visitor typed.
            candidates: The items to put in order.
            user_info: The user's attributes by column, such as `{"country": "FR"}`.

        Returns:
            Records of `item`, `score`, `source` and `title`, the best first.

        Example:
            >>> model.recommend(history=["a", "b"], where="stock > 0", most_per="category=3")
        """
        check_top(top)
        allow, deny = (None if each is None else ids.as_texts(each) for each in (allow, deny))
        if user is not None and history is not None:
            raise InputError(f"Give either {option('user')} or {option('history')}, not both.")
        catalogue, (column, most) = self._catalogue, parse_quota(most_per)
        rules = Rules(keep_seen, catalogue.listed(pin), catalogue.listed(fallback), diversity, most)
        name = NEW_USER if user is None else ids.as_texts([user])[0]
        people = self._people
        users, asked = people.user(name, user_info) if history is None else people.visitor(history, user_info)
        tile = catalogue.restricted(allow, deny, where, column)
        offered = None if candidates is None else editors_items(candidates)
        among = None if offered is None else catalogue.row_of(asked, offered)
        length = catalogue.longest(tile, column, top, rules) if column and not among else top

        def search(users: Users, rules: Rules) -> Lists:
            maker = ListMaker(self.name, self._model.scorer, users, asked, length, rules, among)
            maker.consider(tile)
            return maker.finish()

        lists = search(users, rules)
        names_items = allow is not None or where is not None
        if len(lists.ranks) < length and (among or names_items) and catalogue.has_unrated(tile):
            rules = replace(rules, runs_out_from=0)
            lists = search(self._with_profile(users, rules), rules)
        found = _records(lists)
        if offered and len(found) < top and where is None:  # candidates that the model has never heard of
            unknown = catalogue.unknown(offered, allow, deny)[: top - len(found)]
            score = min([0.0, *(each.score for each in found)])
            found += [Recommendation(item, score, Source.POPULAR.label(self.name), None) for item in unknown]
        return found

    def similar_items(
        self,
        item: object,
        top: int = 10,
        *,
        using: Using = "auto",
        allow: Iterable[Any] | None = None,
        deny: Iterable[Any] | None = None,
        where: str | None = None,
        **settings: Unpack[SearchKeywords],
    ) -> list[Neighbor]:
        """Find the items that are nearest to one, or to a whole cart.

        The first call with each way of comparing builds its index, which takes up to a few seconds.

        Args:
            item: An item's id, or a list of them.
            top: The length of the list.
            using: What to compare. It, the rules and the other settings are those of `Model.similar_items`.

        Returns:
            Records of `item`, `score` and `title`, the nearest first. The score is the similarity.

        Example:
            >>> model.similar_items(["a", "b"], top=5, where="stock > 0")
        """
        check_top(top)
        allowed = self._catalogue.restricted(allow, deny, where, None).allowed
        return self._neighbors.nearest(ids.as_texts(item), top, allowed, using, settings)

    def __repr__(self) -> str:
        return f"<OpenModel {self._model.recommender}: {self.trained_on}>"

    def _with_profile(self, users: Users, rules: Rules) -> Users:
        own, items = (
            Sharded.single(self._model.tables.backend, users),
            self._model.tables.map(attrgetter("items")),
        )
        fitted = Fitted(self.name, self._model.scorer, own, items, self.trained_on)
        return fitted.with_profiles(rules).users.collect()[0]


def _records(lists: Lists) -> list[Recommendation]:
    table, picks = lists.offered, lists.picks.tolist()

    def cells(name: str) -> list[Any]:
        column = table.column(name)
        return [column[row].as_py() for row in picks]

    titles = cells("title") if "title" in table.schema.names else [None] * len(picks)
    sources = map(_labels(lists.model).__getitem__, lists.sources.tolist())
    return list(map(Recommendation, cells("id"), lists.scores.tolist(), sources, titles))


@cache
def _labels(model: str) -> list[str]:
    return [source.label(model) for source in Source]
