"""The settings of a neighbour search and of clustering."""

from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal, TypedDict, get_args

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from recsys_spark.errors import InputError, option
from recsys_spark.settings import Settings, unknown

SimilarityMetric = Literal["cosine", "pearson", "damped-pearson", "jaccard", "euclidean"]
ItemsOrUsers = Literal["items", "users"]
Using = Literal["auto", "vectors", "ratings"]
SearchMethod = Literal["auto", "exact", "lsh"]
HashName = Literal["auto", "pivots", "hyperplanes", "projections", "minhash"]


class SearchKeywords(TypedDict, total=False):
    """The keywords that every function for similar items, users or vectors takes. See `SimilarSettings`."""

    to: object
    metric: SimilarityMetric | None
    shrinkage: float | None
    min_overlap: int | None
    min_count: int | None
    method: SearchMethod
    recall: float
    hash: HashName
    seed: int


def _as_texts(to: Any) -> list[str]:
    is_many = isinstance(to, Iterable) and not isinstance(to, str | bytes)
    return [] if to is None else list(map(str, to if is_many else [to]))


def check_of(of: ItemsOrUsers) -> ItemsOrUsers:
    if of not in get_args(ItemsOrUsers):
        raise unknown(f"value of {option('of')}:", str(of), get_args(ItemsOrUsers))
    return of


class SearchEffort(Settings):
    """The length of the lists, and how to find them."""

    name: ClassVar[str] = "similar"

    top: int = Field(10, ge=1, le=10_000, description="The number of neighbours of each id (the k of kNN).")
    method: SearchMethod = Field(
        "auto",
        description="Exact search, or approximate by locality-sensitive hashing. `auto` goes by estimated cost.",
    )
    recall: float = Field(
        0.9, gt=0, le=1, description="The share of the true nearest neighbours that LSH must find."
    )
    hash: HashName = Field(
        "auto", description="The hash family of LSH. `auto` takes the cheapest that reaches the recall."
    )
    seed: int = Field(0, description="Seed of the hashes and of the sample that measures recall.")


class SearchSettings(SearchEffort):
    """A search with every setting resolved. Two sparse vectors overlap in the columns that both have."""

    metric: SimilarityMetric | Literal["dot"] = "cosine"
    shrinkage: NonNegativeFloat = 0  # a similarity is multiplied by overlap / (overlap + shrinkage)
    min_overlap: NonNegativeInt = 1


class SimilarSettings(SearchEffort):
    """A search as a caller asks for it. What is left out follows from the data."""

    to: Annotated[list[str], BeforeValidator(_as_texts)] = Field(
        [],
        description="Find one list, for this id or for a whole cart: ID,ID. Default: a list for every id.",
    )
    metric: SimilarityMetric | None = Field(
        None,
        description="The similarity measure. Default: damped-pearson on enough star ratings; otherwise cosine.",
    )
    shrinkage: NonNegativeFloat | None = Field(
        None,
        description="Shrinks similarities that rest on few co-ratings: each is multiplied by "
        "overlap / (overlap + this). Default: 0; 25 for damped-pearson.",
    )
    min_overlap: NonNegativeInt | None = Field(
        None,
        description="The least number of co-ratings of a pair (its support). Default: 1; 0 for euclidean.",
    )
    min_count: PositiveInt | None = Field(
        None, description="The least number of ratings that a neighbour must have."
    )

    def search(self, **defaults: Any) -> SearchSettings:
        """The settings that were given, with these defaults for the rest."""
        given = {
            name: value for name, value in self if name in SearchSettings.model_fields and value is not None
        }
        values = defaults | given
        if values.get("metric") == "euclidean":
            if self.shrinkage:
                raise InputError("Shrinkage applies to similarities, and euclidean is a distance.")
            values["min_overlap"] = self.min_overlap or 0
        if values.get("metric") == "damped-pearson":
            values.setdefault("shrinkage", 25)
        return SearchSettings(**values)


class ClusterSettings(Settings):
    """The settings of k-means."""

    name: ClassVar[str] = "cluster"

    clusters: int | None = Field(
        None,
        ge=1,
        le=10_000,
        description="The number of clusters (the k of k-means). Default: √(rows / 2), and at most 50.",
    )
    seed: int = Field(0, description="Seed of the k-means++ initialization.")
