"""A spectral filter on the graph of items."""

from collections.abc import Iterable
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from numpy.polynomial import Chebyshev
from pydantic import Field, NonNegativeFloat

from recsys_spark.blocks import keyed
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.keyed import Columns
from recsys_spark.blocks.summary import Summary
from recsys_spark.blocks.tiles import broadcast_tiles, with_known
from recsys_spark.engine.plan import Sharded
from recsys_spark.fitting.folding import Folding
from recsys_spark.fitting.item_graph import ItemGraph
from recsys_spark.fitting.method import Fit, Learned, Range, Rank, Training
from recsys_spark.fitting.recommender import Recommender
from recsys_spark.kernels.products import dot_pairs, times_dense
from recsys_spark.kernels.sparse import Csr
from recsys_spark.kernels.vectors import pad
from recsys_spark.linalg.subspace import rough_svd
from recsys_spark.scoring.blend import BlendScorer
from recsys_spark.scoring.composite import as_part, part_of
from recsys_spark.scoring.explanations import Explainer, Reasons, by_products, known_history
from recsys_spark.scoring.factors import SingularScorer
from recsys_spark.scoring.history import HistoryWeights
from recsys_spark.scoring.products import SOURCES, ItemProduct
from recsys_spark.scoring.scorer import Scorer
from recsys_spark.scoring.users import Users

_DEGREE = 8  # of the polynomial
_LOW_RANK, _SPARSE = 0, 1  # the scorer's parts
_SHORT_AND_LONG = 30, 60  # mean lengths of a history, between which the defaults change


class GraphFilter(Recommender):
    """A polynomial of the item graph, plus a low-rank projection (ChebyCF: Kim et al., 2025).

    X holds the interactions' strengths, D the sums of its columns, and N is X with each cell divided by the root
    of its row's sum × its column's. A user's scores are their row of X times D^-β (f(NᵀN) + α V Vᵀ) D^β, where V
    has the leading singular vectors of N, and the polynomial f rises from 0 to 1 with a plateau at ½.
    Along V, f is applied exactly. On the small eigenvalues that remain, it is taken for a straight line. That
    leaves a multiple of NᵀN, of which each item keeps its largest entries, so scoring never reads the log.
    """

    name: ClassVar[str] = "graph-filter"
    search_space: ClassVar = {
        "rank": Range(16, 512, log=True),
        "flatness": Range(1.0, 20.0, log=True),
        "projection": Range(0.0, 0.6),
        "popularity": Range(0.0, 0.5),
    }

    rank: Rank | None = Field(
        default=None,
        description="The singular vectors in V, the paper's η. By default, it follows the log's size, up to 512.",
    )
    flatness: float | None = Field(
        default=None,
        ge=1,
        le=50,
        description="The width of f's plateau, the paper's φ. By default, from 1.5 for short histories to 10 for long.",
    )
    projection: NonNegativeFloat | None = Field(
        default=None,
        description="The weight α of the projection. By default, from 0.2 for short histories to 0.4 for long.",
    )
    popularity: float | None = Field(
        default=None,
        ge=0,
        le=1,
        description="The power β of the items' degrees, which favours popular items. "
        "By default, from 0.4 for short histories to 0.1 for long.",
    )
    neighbors: int | None = Field(
        default=None,
        ge=1,
        le=10_000,
        description="The entries of NᵀN that each item keeps. By default 500, and down to 64 for long histories "
        "or a large catalogue.",
    )
    filling: float | None = Field(
        default=None,
        ge=0,
        le=1,
        description="An entry that is not kept counts as this share of its low-rank estimate. "
        "By default, from 0 for short histories to 1 for long.",
    )
    rounds: int = Field(
        default=4, ge=1, le=100, description="Rounds of the search for V, each of two passes over the log."
    )
    seed: int = Field(default=0, description="Seed of that search's starting vectors.")

    @property
    def width(self) -> int:
        return 2 * (self.rank or 256)  # in float64

    def _fit(self, training: Training) -> Fit:
        ratings, summary = training.ratings, training.ratings.summary
        chosen = _defaults(summary) | self.model_dump(exclude_none=True)
        graph, power = ItemGraph.of(ratings), chosen["popularity"]

        spectrum = rough_svd(graph.operator, chosen["rank"], self.rounds, self.seed)
        slope, gains = _split(_plateau(chosen["flatness"]), spectrum.values**2)
        filled = chosen["filling"] * spectrum.values**2
        gains += slope * filled + chosen["projection"]
        low_rank = SingularScorer(rank=len(gains), values=tuple(gains.tolist()))
        sparse = ItemProduct(history=HistoryWeights(strength=summary.strength))
        scorer = BlendScorer(parts=(low_rank, sparse), list_weights=(1.0, slope), rating_weights=(1.0, slope))

        def item_table(own: pa.Table, vectors: np.ndarray, degrees: np.ndarray) -> pa.Table:
            return pa.table({"id": own["id"], **_low_rank_columns(vectors, degrees**power)})

        items = ratings.items.map(item_table, spectrum.vectors, graph.degrees).checkpoint()
        pruned = graph.pruned(chosen["neighbors"], power)
        sources = pruned.map(partial(_less_low_rank, scorer, filled), items, broadcast_tiles(items))
        users = with_known(ratings.by_user, items, partial(_projected, scorer, summary))
        learned = items.map(
            lambda own, near, of_users: Learned(of_users, keyed.columns(own) | as_part(near, _SPARSE)),
            sources,
            users,
        )
        return Fit(scorer, learned, chosen=chosen)

    def _fold(self, folding: Folding) -> Sharded[Columns]:
        """Users are projected as in the fit. A new item joins the graph only at the next fit."""
        if not folding.of_users:
            return super()._fold(folding)
        return folding.with_known(partial(_projected, folding.scorer, folding.summary))

    def _explainer(self, scorer: Scorer, summary: Summary, items: Sharded[pa.Table]) -> Explainer:
        assert isinstance(scorer, BlendScorer)
        by_neighbors, low_rank = by_products(scorer), scorer.parts[_LOW_RANK]
        assert isinstance(low_rank, SingularScorer)

        def explain(users: Users, table: pa.Table) -> list[Reasons]:
            cells = known_history(scorer, users, table)
            vectors, scales = _vectors_and_scales(scorer, table)

            def of(user: int, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
                own, values = cells.indices[cells.span(user)], cells.values[cells.span(user)]
                weights = np.outer(scales[columns], summary.strength(values) / scales[own])
                return own, (vectors[columns] * low_rank.values) @ vectors[own].T * weights

            return [*by_neighbors(users, table), Reasons(keyed.ids_of(table), True, of)]

        return explain


def _defaults(summary: Summary) -> dict[str, Any]:
    """Short histories get the paper's settings for Gowalla.

    Long ones can tell finer tastes apart, and are drawn to popular items by their overlaps alone. They also make
    NᵀN dense, so that the entries which are pruned add up to much.
    """
    side, history = min(summary.users, summary.items), summary.ratings / summary.users
    affordable = np.clip(3e9 / (summary.ratings + 100 * summary.items + 10 * summary.users), 64, 512)
    return {
        "rank": int(max(min(3 * side**0.5, side / 8, affordable), 2)),
        "flatness": float(np.interp(history, _SHORT_AND_LONG, (1.5, 10))),
        "projection": float(np.interp(history, _SHORT_AND_LONG, (0.2, 0.4))),
        "popularity": float(np.interp(history, _SHORT_AND_LONG, (0.4, 0.1))),
        "neighbors": int(min(np.interp(history, _SHORT_AND_LONG, (500, 64)), max(25e6 / summary.items, 64))),
        "filling": float(np.interp(history, _SHORT_AND_LONG, (0, 1))),
    }


def _plateau(flatness: float) -> Chebyshev:
    """The polynomial f. As in the authors' code, it has the plateau's values from the Chebyshev points of the
    second kind at those of the first."""
    points = np.polynomial.chebyshev.chebpts2(_DEGREE + 1)
    heights = (1 + np.sign(points) * np.abs(points) ** flatness) / 2
    return Chebyshev.interpolate(lambda _: heights, _DEGREE, domain=(0, 1))


def _split(response: Chebyshev, eigenvalues: np.ndarray) -> tuple[float, np.ndarray]:
    """The slope of the line that fits the response below these eigenvalues, and what it leaves at each of them.

    The line's intercept is a multiple of the identity, which would only add to a user's own items.
    """
    below = np.linspace(0, eigenvalues.min(initial=1), 50)
    slope, intercept = np.polyfit(below, response(below), 1)
    return float(slope), response(eigenvalues) - slope * eigenvalues - intercept


def _low_rank_columns(factors: np.ndarray, scales: np.ndarray) -> Columns:
    none = np.zeros(len(factors))
    columns = {"factors": keyed.vectors(factors), "scale": scales, "bias": none, "mean": none}
    return as_part(columns, _LOW_RANK)


def _vectors_and_scales(scorer: Scorer, items: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """These items' rows of V and of D^β."""
    assert isinstance(scorer, BlendScorer)
    own = part_of(items, _LOW_RANK)
    return scorer.parts[_LOW_RANK].embeddings(own), keyed.numbers_of(own, "scale", 1)


def _less_low_rank(
    scorer: Scorer, values: np.ndarray, pruned: Block, own: pa.Table, tiles: Iterable[pa.Table]
) -> Columns:
    """The pruned columns of some items, less those cells of D^-β V diag(values) Vᵀ D^β."""
    targets, up = _vectors_and_scales(scorer, own)
    sources, down = _vectors_and_scales(scorer, keyed.gather(tiles, pruned.column_ids))
    cells = pruned.cells
    left, right = pad(targets * values * up[:, None]), pad(sources / down[:, None])
    low_rank = dot_pairs(left, right, cells.rows, cells.indices) if values.any() else 0
    return keyed.columns_of(pruned.with_values(cells.values - low_rank), *SOURCES)


def _projected(scorer: Scorer, summary: Summary, cells: Csr, items: pa.Table) -> Columns:
    """Some users' rows of X D^-β V."""
    vectors, scales = _vectors_and_scales(scorer, items)
    weights = summary.strength(cells.values) / scales.astype(np.float32)[cells.indices]
    return _low_rank_columns(times_dense(cells.with_values(weights), vectors), np.ones(len(cells)))
