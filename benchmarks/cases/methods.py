"""Every method with its defaults on every input, beside the libraries that have it, with theirs.

The time is the fit's. Ours starts from packed blocks, MLlib and RePlay from a cached table, and the rest from memory.
"""

import time
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

from pyspark.sql import DataFrame

import recsys_spark as rs
from benchmarks import peers
from benchmarks.logs import INPUTS, Input, make_inputs
from benchmarks.quality import CHECKED_USERS, checked_ndcg, rmse_of
from benchmarks.trial import Case, InSession, Trial, session
from recsys_spark.fitting.specs import methods

_PEERS: dict[str, dict[str, Callable[..., Any]]] = {
    "popular": {"RePlay PopRec": peers.replay_popular},
    "baseline": {"Surprise BaselineOnly": partial(peers.surprise, "BaselineOnly")},
    "als": {"MLlib ALS": partial(peers.mllib_als, False, rs.ALS().rank)},
    "implicit-als": {"implicit ALS": partial(peers.implicit_als, rs.ImplicitALS().rank)},
    "svd": {"SciPy svds": peers.scipy_svd_of_our_rank},
    "nmf": {"Surprise NMF": partial(peers.surprise, "NMF")},
    "gradient-mf": {"Surprise SVD": partial(peers.surprise, "SVD")},
    "item-knn": {"implicit cosine": peers.implicit_cosine},
    "user-knn": {"Surprise KNNBaseline": partial(peers.surprise, "KNNBaseline")},
}
_MOST_USERS_SQUARED = 20_000  # Surprise holds a dense matrix of users by users


@lru_cache(maxsize=1)
def _packed(log: Input) -> rs.RatingMatrix:
    return rs.RatingMatrix.pack(session().read.parquet(log.path()))


def _tags(log: Input) -> DataFrame:
    """They say nothing of anyone's taste, so only the time of `content` means anything."""
    tags = "concat_ws('|', transform(sequence(1, 8), n -> pmod(hash(id, n), 3 * n * n * n))) AS tags"
    return session().range(1, log.items + 1).selectExpr("id AS item", tags)


def _fit(spec: str, log: Input, ratings: rs.RatingMatrix) -> rs.Model:
    try:
        return rs.recommender(spec).fit(ratings, _tags(log) if spec == "content" else None)
    finally:
        ratings.release_grids()  # which the next fit would otherwise find ready


@cache
def _warm_up(spec: str) -> None:
    """On two shapes, since the shape chooses an SVD's solver."""
    log = INPUTS["100k"]
    for part in ("user <= 300 AND item <= 300", "user <= 300"):
        with rs.RatingMatrix.pack(session().read.parquet(log.path()).where(part)) as ratings:
            _fit(spec, log, ratings).recommend()


def _ours(spec: str, log: Input, trial: Trial) -> None:
    _warm_up(spec)
    with trial.time(partial(_fit, spec, log, _packed(log)), repeats=1) as model:
        began = time.perf_counter()
        lists = model.recommend()
        facts = [f"lists in {time.perf_counter() - began:.2f} s"]
        if model.scorer.predicts_ratings:
            both = model.predict(log.read(trial, "test")).toPandas().merge(log.rows("test"))
            facts.insert(0, rmse_of(both.prediction, both.rating))
        facts.insert(0, checked_ndcg(log, lists.where(f"user <= {CHECKED_USERS}").toPandas()))
    trial.quality = ", ".join(facts)


def _case(spec: str, log: Input) -> Case:
    rivals = {} if spec == "user-knn" and log.users > _MOST_USERS_SQUARED else _PEERS.get(spec, {})
    contenders = {"ours": InSession("methods", partial(_ours, spec, log))} | {
        name: InSession(name.split()[0], partial(work, log)) for name, work in rivals.items()
    }
    return Case(f"`{spec}`", contenders, make_inputs, cap=100 if spec == "als" else 40)


CASES = {f"methods/{label}/{spec}": _case(spec, log) for label, log in INPUTS.items() for spec in methods()}
