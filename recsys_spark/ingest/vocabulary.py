"""The names that people give to the columns of a rating log or an item file."""

import re
from collections.abc import Iterable
from typing import Literal

Role = Literal["user", "item", "rating", "time", "event", "title", "id"]

_USERS = "customer cust visitor member reviewer account client person reader listener player shopper viewer"
_ITEMS = "movie film product prod book artist song track album game anime article video business place joke"
_ID_ENDINGS = ("id", "ids", "no", "nr", "number", "key", "code", "idx", "index")

_COUNTS = (
    "count counts plays playcount listens listencount clicks views purchases frequency "
    "quantity qty units unitssold orderqty orderquantity quantityordered"
)
_STOCK = r"(^|in|outof)stock($|level|count|qty|quantity|status)|inventory|availab|onhand|soldout"


def _ids_of(nouns: str) -> set[str]:
    return {name for noun in nouns.split() for name in (f"id{noun}", *(noun + end for end in _ID_ENDINGS))}


def _names_of(nouns: str) -> set[str]:
    return {noun + ending for noun in nouns.split() for ending in ("name", "title")}


# For each role, sets of names from the most telling down.
SPELLINGS: dict[Role, list[set[str]]] = {
    "user": [
        _ids_of("user"),
        {"user", "users", "uid"},
        _ids_of(_USERS),
        {*_USERS.split()},
        _names_of(f"user {_USERS}"),
    ],
    "item": [
        _ids_of("item"),
        {"item", "items", "iid"},
        _ids_of(_ITEMS) | {"isbn", "asin", "sku", "stockcode"},
        {*_ITEMS.split()},
        _names_of(f"item {_ITEMS}") | {"title"},
    ],
    "rating": [
        {"rating", "ratings"},
        {"rate", "stars", "score", "overall", "starrating", "userrating", "bookrating", "movierating"},
        {"weight", "value", "eventvalue", "vote", "grade", "preference", "label", *_COUNTS.split()},
    ],
    "time": [
        {"timestamp", "datetime", "eventtime", "unixtime", "unixtimestamp", "unixreviewtime", "ts", "tstamp"},
        {"date", "ratedat", "ratingdate", "ratingtime", "ratingtimestamp", "reviewdate", "timestampms"},
        {"time", "createdat", "eventdate", "orderdate", "invoicedate"},
    ],
    "event": [{"event", "eventtype", "eventname"}, {"action", "behavior", "behaviour", "behaviortype"}],
    "title": [{"title"}, _names_of(f"item {_ITEMS}"), {"name"}],
    "id": [{"id", "ids"}],
}
VECTOR_SPELLINGS = {
    "id": [*SPELLINGS["id"], *SPELLINGS["item"], *SPELLINGS["user"]],
    "vector": [{"vector"}, {"features", "factors", "embedding"}],
}
_KNOWN = {name for tiers in SPELLINGS.values() for tier in tiers for name in tier}


def simplified(name: str) -> str:
    """`User-ID`, `userId` and RecBole's `user_id:token` are all `userid`."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.lower())


def is_known(name: str) -> bool:
    return simplified(name) in _KNOWN


def names_counts(name: str) -> bool:
    return simplified(name) in _COUNTS.split()


def names_stock(name: str) -> bool:
    """Whether a column of an item file says how many can be sold, which is nothing of what the item is like."""
    return bool(re.search(_STOCK, simplified(name)))


def best_named(names: Iterable[str], spellings: list[set[str]]) -> list[str]:
    """The names that are in the most telling set that has any."""
    pairs = [(name, simplified(name)) for name in names]
    found = ([name for name, simple in pairs if simple in tier] for tier in spellings)
    return next(filter(None, found), [])


def id_spellings(role: Role) -> list[set[str]]:
    """The names for the user or the item column of a table that is about them alone, where `id` will do."""
    return [*SPELLINGS[role][:-1], *SPELLINGS["id"], SPELLINGS[role][-1]]
