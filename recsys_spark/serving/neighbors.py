"""An open model's similar items."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from recsys_spark.blocks import ids
from recsys_spark.fitting.model import Model
from recsys_spark.neighbors.carts import cart_of, check_cart, nearest_to
from recsys_spark.neighbors.search import check_vectors
from recsys_spark.neighbors.settings import SimilarSettings, Using
from recsys_spark.neighbors.statistics import VectorStatistics
from recsys_spark.scoring.content import only_described
from recsys_spark.serving.catalogue import Catalogue

_REMEMBERED = 4  # ways of comparing, each of which may hold a copy of the log


class Neighbor(NamedTuple):
    """One entry of a list of similar items. The score is a similarity, or with the euclidean metric a distance."""

    item: Any
    score: float
    title: str | None


class Neighbors:
    def __init__(self, model: Model, catalogue: Catalogue) -> None:
        self._model, self._catalogue = model, catalogue
        self._is_only_described = only_described(catalogue.tile.table)
        self._comparison = lru_cache(_REMEMBERED)(lambda *how: _Comparison(model, catalogue, *how))

    def nearest(
        self,
        to: Sequence[str],
        top: int,
        allowed: np.ndarray | None,
        using: Using,
        settings: Mapping[str, Any],
    ) -> list[Neighbor]:
        tile = self._catalogue.tile
        wanted = to if all(item in tile.index.places for item in to) else cart_of(to)
        cart = self._catalogue.rows(wanted)
        by_content = using == "auto" and bool(len(cart) and self._is_only_described[cart].all())
        way = self._comparison(using, by_content, tuple(sorted(settings.items())))
        check_cart(
            wanted, np.array([way.is_compared[tile.index.places.get(item, -1)] for item in wanted], bool)
        )

        own = np.unique(way.rows_of_items[cart])
        listable = way.is_common if allowed is None else way.is_common & allowed[way.items]
        listable = listable & ~np.isin(np.arange(len(listable)), own)
        search = way.search.model_copy(update={"top": top})
        rows, scores = nearest_to(way.vectors.few(own[own >= 0]), way.vectors, listable, search)
        found = tile.shown.take(way.items[rows]).to_pydict()
        return list(map(Neighbor, found["id"], scores.tolist(), found.get("title", [None] * len(rows))))


class _Comparison:
    """The items' vectors, prepared for one metric."""

    def __init__(
        self,
        model: Model,
        catalogue: Catalogue,
        using: Using,
        by_content: bool,
        settings: tuple[tuple[str, Any], ...],
    ) -> None:
        compared = model.compared("items", using, SimilarSettings(**dict(settings)), by_content)
        ((raw, counts),), everything = compared.counted.collect(), catalogue.tile.index.ids
        self.search, self.vectors = compared.search, raw.prepared(compared.search)
        check_vectors(VectorStatistics.of(raw.ids, self.vectors), self.search)
        self.items = ids.positions(self.vectors.ids, everything)  # each vector's row of the catalogue
        self.rows_of_items = ids.positions(everything, self.vectors.ids)
        self.is_compared = np.append(ids.are_in(everything, raw.ids), False)
        self.is_common = counts[ids.positions(self.vectors.ids, raw.ids)] >= (compared.least or 0)
