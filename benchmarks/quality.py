"""Held-out quality of anybody's factors or lists. Row n of a matrix belongs to id n."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame

from benchmarks.logs import Log

CHECKED_USERS = 5000  # the ids up to this, whose lists stand for everyone's
_TOP = 10


def by_id(frame: DataFrame, column: str, size: int) -> np.ndarray:
    rows = frame.select("id", column).toPandas()
    values = np.stack(rows[column])
    dense = np.zeros((size + 1, *values.shape[1:]), np.float32)
    dense[rows["id"]] = values
    return dense


def rmse(log: Log, users: np.ndarray, items: np.ndarray) -> str:
    test = log.rows("test")
    return rmse_of(np.einsum("ij,ij->i", users[test.user], items[test.item]), test.rating)


def rmse_of(predictions: np.ndarray, ratings: np.ndarray) -> str:
    return f"RMSE {np.sqrt(np.mean((np.clip(predictions, 1, 5) - ratings) ** 2)):.3f}"


def ndcg(log: Log, users: np.ndarray, items: np.ndarray) -> str:
    return ndcg_of_scores(log, lambda some: users[some] @ items.T)


def ndcg_of_scores(log: Log, scores_of: Callable[[np.ndarray], np.ndarray]) -> str:
    """`scores_of` gives some users' scores for every item."""
    seen, top, lists = log.matrix(), min(_TOP, log.items), []
    for users in np.array_split(np.arange(1, min(CHECKED_USERS, log.users) + 1), 20):
        scores = scores_of(users)
        scores[seen[users].nonzero()] = -np.inf
        best = np.argpartition(scores, -top)[:, -top:]
        best = np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1)), 1)
        ranks = np.tile(np.arange(1, top + 1), len(users))
        lists.append(pd.DataFrame({"user": users.repeat(top), "rank": ranks, "item": best.ravel()}))
    return checked_ndcg(log, pd.concat(lists))


def checked_ndcg(log: Log, lists: pd.DataFrame) -> str:
    test = log.rows("test")
    return f"NDCG@10 {ndcg_of_lists(lists, test[test.user <= CHECKED_USERS]):.3f}"


def ndcg_of_lists(lists: pd.DataFrame, test: pd.DataFrame) -> float:
    """Of `user, rank, item`, over every user with a held-out rating."""
    hits = lists[["user", "rank", "item"]].merge(test[["user", "item"]])
    discounts, held = 1 / np.log2(np.arange(2, _TOP + 2)), test.groupby("user").size()
    gains = hits.assign(gain=discounts[hits["rank"] - 1]).groupby("user").gain.sum()
    return np.mean(gains.reindex(held.index, fill_value=0) / np.cumsum(discounts)[held.clip(upper=_TOP) - 1])
