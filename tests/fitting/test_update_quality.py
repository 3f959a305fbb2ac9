"""A week of daily updates ends as well as a fit to everything, judged by the next day's new pairs."""

import numpy as np
import pandas as pd
import pytest

import recsys_spark as rs
from recsys_spark.ingest.frames import ratings_frame
from recsys_spark.scoring.ndcg import ndcg
from tests.logs import DAY


def online_retail(data):
    rows = pd.read_csv(data / "online-retail/invoices.csv.gz", dtype={"StockCode": str}).dropna(
        subset="CustomerID"
    )
    rows = rows[rows.Quantity > 0]
    seconds = pd.to_datetime(rows.InvoiceDate).astype("datetime64[s]").astype("int64")
    return pd.DataFrame(
        {"user": rows.CustomerID, "item": rows.StockCode, "quantity": rows.Quantity, "time": seconds}
    )


def movietweetings(data):
    names = ["user", "item", "rating", "time"]
    return pd.read_csv(
        data / "movietweetings/ratings.dat", sep="::", engine="python", names=names, dtype={"item": str}
    )


def next_day_ndcg(model, past, today):
    liked = today[today.rating >= 5] if "rating" in today else today
    hits = liked[["user", "item"]].drop_duplicates().merge(past[["user", "item"]], "left", indicator=True)
    hits = hits[hits._merge == "left_only"]
    wanted = hits.groupby("user").size()
    found = model.recommend(users=wanted.index).toPandas().merge(hits)
    return ndcg(wanted.index.get_indexer(found.user), found["rank"].to_numpy(), wanted.to_numpy(), 10)


def compared(backend, log, last):
    """The next day's NDCG of each user: after seven updates, and after a fit to the same rows.

    That day is the log's `last`-th from the end.
    """
    days = log.time // DAY
    *week, tomorrow = np.unique(days)[-8 - last : -last]
    model = rs.Ranker().fit(ratings_frame(log[days < week[0]], backend))
    for day in week:
        model = model.update(log[days == day])
    past = log[days < tomorrow]
    refit = rs.Ranker().fit(ratings_frame(past, backend))
    return [next_day_ndcg(each, past, log[days == tomorrow]) for each in (model, refit)]


@pytest.mark.parametrize("read", [online_retail, movietweetings])
def test_seven_updates_keep_97_percent_of_a_refit(local, data, read):
    # One day's hundred users leave the ratio uncertain by several per cent, so the last three weeks are pooled.
    log = read(data)
    updated, refitted = np.hstack([compared(local, log, last) for last in (1, 8, 15)])
    print(f"{updated.mean():.4f} against {refitted.mean():.4f}, for {len(updated)} users")
    assert updated.mean() >= 0.97 * refitted.mean()
