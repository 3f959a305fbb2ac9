"""A small shop: a log of purchases with times, an item file and a user file."""

from functools import cache

import numpy as np
import pandas as pd

from recsys_spark.ingest.frames import items_frame, ratings_frame, user_info_frame
from tests.logs import DAY

CATEGORIES = "boots", "hats", "lamps", "teas", "toys"
RATED, UNRATED, USERS = 60, 10, 120


@cache
def tables(seed=0):
    """User n mostly buys category n % 5, as item n is of it. Their country tells which. Items from 60 on are new."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(USERS):
        for day in np.sort(rng.uniform(0, 60, rng.integers(3, 16))):
            category = user % 5 if rng.random() < 0.8 else rng.integers(5)
            item = int(RATED / 5 * rng.random() ** 1.5) * 5 + category
            rows.append((f"u{user}", f"i{item}", float(rng.integers(1, 4)), int(day * DAY)))
    numbers = np.arange(RATED + UNRATED)
    items = {
        "item": [f"i{n}" for n in numbers],
        "title": [f"No. {n}" for n in numbers],
        "category": [None if n == 7 else CATEGORIES[n % 5] for n in numbers],
        "stock": rng.integers(0, 3, len(numbers)).astype(str),  # text, as from a CSV file
    }
    users = {"user": [f"u{n}" for n in range(USERS + 5)], "country": [f"C{n % 5}" for n in range(USERS + 5)]}
    log = pd.DataFrame(rows, columns=["user", "item", "quantity", "time"])
    return log, pd.DataFrame(items), pd.DataFrame(users)


def fit(method, backend, with_users=False):
    log, items, users = tables()
    user_info = user_info_frame(users, backend) if with_users else None
    return method.fit(ratings_frame(log, backend), items_frame(items, backend), user_info=user_info)


def column(name):
    """An item file's column, by item."""
    return tables()[1].set_index("item")[name].to_dict()
