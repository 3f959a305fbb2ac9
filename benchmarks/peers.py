"""Other libraries' fits of a log, each with its quality. The penalties are the best of a grid on the standard log."""

from functools import lru_cache
from typing import Any

import numpy as np
from pyspark.ml.recommendation import ALS
from pyspark.sql import DataFrame
from scipy.sparse.linalg import svds

from benchmarks.logs import Log
from benchmarks.quality import by_id, ndcg, ndcg_of_scores, rmse, rmse_of
from benchmarks.trial import CORES, Trial, force

_CHECKED_RATINGS = 50_000  # Surprise predicts one at a time


def mllib_method(implicit: bool, rank: int = 64, iterations: int = 10) -> ALS:
    settings = {"implicitPrefs": True, "alpha": 0.3, "regParam": 0.02} if implicit else {"regParam": 0.06}
    return ALS(rank=rank, maxIter=iterations, numUserBlocks=CORES, numItemBlocks=CORES, seed=0, **settings)


def cached(log: Log, trial: Trial) -> DataFrame:
    trial.spark.catalog.clearCache()
    force(ratings := log.read(trial).select("user", "item", "rating").cache())
    return ratings


def mllib_als(implicit: bool, rank: int, log: Log, trial: Trial) -> None:
    ratings = cached(log, trial)
    mllib_method(implicit, min(rank, 64), iterations=2).fit(ratings.where("user % 20 = 1"))
    model = trial.time(lambda: mllib_method(implicit, rank).fit(ratings), repeats=1)
    users, items = (
        by_id(model.userFactors, "features", log.users),
        by_id(model.itemFactors, "features", log.items),
    )
    trial.quality = (ndcg if implicit else rmse)(log, users, items)


def implicit_method(rank: int = 64, penalty: float = 200) -> Any:
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, "blas")  # as its documentation asks
    return AlternatingLeastSquares(rank, penalty, alpha=1, iterations=10, num_threads=CORES, random_state=0)


def implicit_als(rank: int, log: Log, trial: Trial) -> None:
    """Its penalty does not change its time, and the best one differs widely by log: it gets the better of two."""
    matrix, qualities = log.matrix(), []
    for penalty in (200, 30):
        model = trial.time(lambda penalty=penalty: _fitted(implicit_method(rank, penalty), matrix), repeats=1)
        qualities.append(ndcg(log, model.user_factors, model.item_factors))
    trial.quality = max(qualities)


def implicit_cosine(log: Log, trial: Trial) -> None:
    from implicit.nearest_neighbours import CosineRecommender

    matrix = log.matrix().astype(np.float64)
    model = trial.time(lambda: _fitted(CosineRecommender(K=100, num_threads=CORES), matrix), repeats=1)
    trial.quality = ndcg_of_scores(log, lambda users: (matrix[users] @ model.similarity).toarray())


def _fitted(model: Any, matrix: Any) -> Any:
    model.fit(matrix, show_progress=False)
    return model


def scipy_svd(rank: int, log: Log, trial: Trial) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    matrix = log.matrix().astype(np.float64)
    found = trial.time(lambda: svds(matrix, rank, tol=1e-4, random_state=0), repeats=1)
    trial.quality = f"Σσ = {found[1].sum():.2f}"
    return found


def scipy_svd_of_our_rank(log: Log, trial: Trial) -> None:
    u, values, v = scipy_svd(max(round(log.ratings**0.25), 2), log, trial)
    trial.quality = ndcg(log, u * values, v.T)


def surprise(method: str, log: Log, trial: Trial) -> None:
    import surprise

    ratings, quiet = _surprise_ratings(log), {"verbose": False}
    model = trial.time(lambda: getattr(surprise, method)(**quiet).fit(ratings), repeats=1)
    test = log.rows("test").sample(frac=1, random_state=0)[:_CHECKED_RATINGS]
    predictions = [model.predict(user, item).est for user, item in zip(test.user, test.item, strict=True)]
    trial.quality = rmse_of(np.array(predictions), test.rating)


@lru_cache(maxsize=1)
def _surprise_ratings(log: Log) -> Any:
    from surprise import Dataset, Reader

    return Dataset.load_from_df(log.rows(), Reader(rating_scale=(1, 5))).build_full_trainset()


def replay_dataset(ratings: DataFrame) -> Any:
    from replay.data import Dataset, FeatureHint, FeatureInfo, FeatureSchema, FeatureType
    from replay.utils.session_handler import State

    State(ratings.sparkSession)
    columns = [
        FeatureInfo("user_idx", FeatureType.CATEGORICAL, FeatureHint.QUERY_ID),
        FeatureInfo("item_idx", FeatureType.CATEGORICAL, FeatureHint.ITEM_ID),
        FeatureInfo("rating", FeatureType.NUMERICAL, FeatureHint.RATING),
    ]
    ints = ratings.selectExpr("int(user) AS user_idx", "int(item) AS item_idx", "rating")
    return Dataset(FeatureSchema(columns), ints, check_consistency=False, categorical_encoded=True)


def replay_popular(log: Log, trial: Trial) -> None:
    from replay.models import PopRec

    def fit(ratings: DataFrame) -> Any:
        model = PopRec()
        model.fit(replay_dataset(ratings))
        return model.item_popularity

    ratings = cached(log, trial)
    fit(ratings.where("user % 20 = 1"))
    found = trial.time(lambda: fit(ratings), repeats=1).selectExpr("item_idx AS id", "rating")
    scores = by_id(found, "rating", log.items)
    trial.quality = ndcg_of_scores(log, lambda users: np.tile(scores, (len(users), 1)))
