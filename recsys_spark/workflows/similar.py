"""The nearest neighbours of items or users by their ratings, and of a caller's own vectors."""

from dataclasses import replace

from pyspark.sql import DataFrame
from typing_extensions import Unpack

from recsys_spark.blocks.decoding import Log
from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.blocks.titles import titles_of
from recsys_spark.engine.frames import backend_of
from recsys_spark.ingest.frames import IdsLike, TableLike, items_frame, ratings_frame, vectors_frame
from recsys_spark.neighbors.settings import ItemsOrUsers, SearchKeywords, SimilarSettings, check_of
from recsys_spark.neighbors.similar import Compared, among_vectors, neighbors_frame
from recsys_spark.scoring.rules import Filter


def similar(
    ratings: TableLike,
    top: int = 10,
    *,
    of: ItemsOrUsers = "items",
    allow: IdsLike | None = None,
    deny: IdsLike | None = None,
    where: str | None = None,
    items: TableLike | None = None,
    **settings: Unpack[SearchKeywords],
) -> DataFrame:
    """Find the nearest neighbours of each item, or of each user, by comparing their ratings.

    Args:
        ratings: A Spark or pandas DataFrame of `user, item[, rating]`.
        top: The number of neighbours of each id.
        of: Whether to compare `"items"` or `"users"`.
        allow: The only ids that may be neighbours, as a list or a table.
        deny: Ids that may not be neighbours, in the same form.
        where: A condition in Spark SQL that a neighbour's row of `items` must meet.
        items: A table with a row for each `item`. Its `title` is added to each neighbour.
        **settings: How to compare and to search, by the keywords below.

    Keyword Args:
        to: The one id to find neighbours of; or a list of ids, such as a cart, which gets one list by the mean
            similarity to them. By default every id gets a list.
        metric: `"cosine"`, `"pearson"`, `"damped-pearson"`, `"jaccard"` or `"euclidean"`. The default is
            `"damped-pearson"` where there are enough star ratings, and otherwise `"cosine"`.
        shrinkage: Each similarity is multiplied by overlap / (overlap + shrinkage), where the overlap is
            the pair's number of co-ratings. The default is 0, or 25 for `"damped-pearson"`.
        min_overlap: The least overlap of a listed pair. The default is 1, or 0 for `"euclidean"`.
        min_count: The least number of ratings that a neighbour must have.
        method: `"exact"`, `"lsh"` (locality-sensitive hashing) or `"auto"`, which goes by estimated cost.
        recall: The share of the true nearest neighbours that LSH must find. The default is 0.9.
        hash: The LSH family: `"pivots"`, `"hyperplanes"`, `"projections"`, `"minhash"` or `"auto"`.
        seed: The seed of the hashes, and of the sample that measures recall.

    Returns:
        A DataFrame of `id, rank, neighbor, similarity[, title]`, which is already computed. The euclidean
        metric gives `distance` in place of `similarity`. `result.schema["neighbor"].metadata` holds the
        method that ran and its measured recall.

    Example:
        >>> rs.similar(ratings, top=5, of="users", metric="jaccard").show()
    """
    request, frame = SimilarSettings(top=top, **settings), ratings_frame(ratings)
    log, titled = Log.of(frame), None
    if check_of(of) == "items":  # packed by item from the start, which saves transposing the matrix
        log = replace(log, batches=log.batches.renamed("item", "user", *log.batches.schema.names[2:]))
        titled = None if items is None else items_frame(items, backend_of(frame))
    only = Filter.of(backend_of(frame), allow, deny, where, None, titled, "item" if of == "items" else "user")
    with RatingMatrix.pack(log, width=16) as matrix:
        compared, titles = Compared.of_ratings(matrix, "users", request), titles_of(titled, matrix.blocks)
        return neighbors_frame(compared, request.to, titles, only.keeper("the log"))


def similar_vectors(
    vectors: TableLike,
    top: int = 10,
    *,
    queries: TableLike | None = None,
    allow: IdsLike | None = None,
    deny: IdsLike | None = None,
    where: str | None = None,
    items: TableLike | None = None,
    **settings: Unpack[SearchKeywords],
) -> DataFrame:
    """Find the nearest neighbours of each of your own vectors, such as embeddings.

    A zero is a value like any other, whether or not a sparse vector stores it.

    Args:
        vectors: A Spark or pandas DataFrame of `id, vector`. A vector is an array of numbers, a Spark ML
            vector, or a struct of `size`, `indices` and `values`.
        top: The number of neighbours of each id.
        queries: A second table of `id, vector`. Each of its rows gets a list of `vectors`, and may list the
            row that has its own id. By default the queries are `vectors`, and none lists itself.
        allow: The only ids that may be neighbours, as a list or a table.
        deny: Ids that may not be neighbours, in the same form.
        where: A condition in Spark SQL that a neighbour's row of `items` must meet.
        items: A table with a row for each `item`. Its `title` is added to each neighbour.
        **settings: The keywords of `similar`, but for `min_count`. The default metric is `"cosine"`, and the
            default `min_overlap` is 0.

    Returns:
        A DataFrame of `id, rank, neighbor, similarity[, title]`, as from `similar`.

    Example:
        >>> rs.similar_vectors(embeddings, queries=new_embeddings, recall=0.95).show()
    """
    request, frame = SimilarSettings(top=top, **settings), vectors_frame(vectors)
    backend = backend_of(frame)
    asking = None if queries is None else vectors_frame(queries, backend)
    item_file = None if items is None else items_frame(items, backend)
    only = Filter.of(backend, allow, deny, where, None, item_file)
    return among_vectors(frame, asking, request, item_file, only.keeper("the vectors"))
