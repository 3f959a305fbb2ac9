"""ALS for 10 iterations, at rank 64 on the standard log and at other ranks, and the top 10 for every user.

On the standard log, everyone's penalties and confidences are the best of a small grid by held-out quality. On the
others the peers keep those, and we take our defaults. MLlib gets one block per core and, unless the whole process
is timed, its input already cached.
"""

from functools import partial

import numpy as np

import recsys_spark as rs
from benchmarks.logs import FOR_RANKS, INPUTS, RANKS, STANDARD, Log
from benchmarks.peers import implicit_als, implicit_method, mllib_als, mllib_method
from benchmarks.quality import by_id, ndcg, rmse
from benchmarks.trial import Case, InSession, Trial, force


def our_method(implicit: bool) -> rs.Recommender:
    if implicit:
        return rs.ImplicitALS(rank=64, iterations=10, alpha=0.5, penalty=100, graded=False)
    return rs.ALS(rank=64, iterations=10, penalty=0.06, growth=1)


def ours(log: Log, implicit: bool, rank: int, trial: Trial) -> None:
    method = our_method(implicit) if log == STANDARD else (rs.ImplicitALS if implicit else rs.ALS)(rank=rank)
    ratings = log.read(trial).select("user", "item", "rating")
    method.with_settings(iterations=2).fit(ratings).close()
    model = trial.time(lambda: method.fit(ratings))
    users, items = by_id(model.users, "factors", log.users), by_id(model.items, "factors", log.items)
    if not implicit:
        user_bias, item_bias = by_id(model.users, "bias", log.users), by_id(model.items, "bias", log.items)
        users = np.column_stack([users, user_bias + model.scorer.offset, np.ones(len(users))])
        items = np.column_stack([items, np.ones(len(items)), item_bias])
    trial.quality = (ndcg if implicit else rmse)(log, users, items)


def our_iteration(trial: Trial) -> None:
    with rs.RatingMatrix.pack(STANDARD.read(trial)) as packed:
        our_method(True).fit(packed).close()
        trial.time(lambda: our_method(True).fit(packed).close())


def our_lists(trial: Trial) -> None:
    model = our_method(True).fit(STANDARD.read(trial))
    force(model.recommend(10))
    trial.time(lambda: force(model.recommend(10)))
    trial.quality = "seen items removed"


def mllib_lists(trial: Trial) -> None:
    ratings = STANDARD.read(trial)
    model = mllib_method(True, iterations=1).fit(ratings)  # the lists' time does not depend on the values
    force(model.recommendForAllUsers(10))
    trial.time(lambda: force(model.recommendForAllUsers(10)), repeats=2)
    trial.quality = "seen items left in"


def implicit_lists(trial: Trial) -> None:
    matrix, model = STANDARD.matrix(), implicit_method()
    model.fit(matrix, show_progress=False)
    trial.time(lambda: model.recommend(np.arange(matrix.shape[0]), matrix, N=10))
    trial.quality = "seen items removed"


def mllib_from_cold(trial: Trial) -> None:
    ratings = STANDARD.read(trial)
    mllib_method(False).fit(ratings)


def fit_case(title: str, log: Log, implicit: bool, rank: int = 64) -> Case:
    contenders = {
        "ours": InSession(f"als of {log}", partial(ours, log, implicit, rank)),
        "MLlib": partial(mllib_als, implicit, rank, log),
    }
    if implicit:
        contenders["implicit, from memory"] = partial(implicit_als, rank, log)
    return Case(title, contenders, log.make, cap=200)


def rank_cases(name: str, implicit: bool) -> dict[str, Case]:
    title = "Implicit ALS" if implicit else "Explicit ALS"
    cases = {
        f"ranks/{name}-{rank}": fit_case(f"{title}, rank {rank}", FOR_RANKS, implicit, rank) for rank in RANKS
    }
    return cases | {
        f"ranks/{name}-10m": fit_case(f"{title}, rank 10, 10 million", INPUTS["10m"], implicit, 10)
    }


CASES = {
    **rank_cases("als", implicit=False),
    **rank_cases("implicit-als", implicit=True),
    "als": fit_case("Explicit ALS, Parquet to factors", STANDARD, implicit=False),
    "implicit-als": fit_case("Implicit ALS, Parquet to factors", STANDARD, implicit=True),
    "iterations": Case(
        "Implicit ALS, the 10 iterations alone",
        {
            "ours, from packed blocks": our_iteration,
            "implicit, from memory": partial(implicit_als, 64, STANDARD),
        },
        STANDARD.make,
    ),
    "cold": Case(
        "Explicit ALS, the whole process, with nothing compiled",
        {
            "ours": lambda trial: our_method(False).fit(STANDARD.read(trial)),
            "MLlib": mllib_from_cold,
        },
        STANDARD.make,
        environment={"NUMBA_CACHE_DIR": "{scratch}"},
    ),
    "lists": Case(
        "Top 10 for every user",
        {"ours": our_lists, "MLlib": mllib_lists, "implicit, from memory": implicit_lists},
        STANDARD.make,
    ),
}
