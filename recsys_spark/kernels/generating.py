"""Synthetic rating logs with a long tail and planted tastes, and perhaps with trends, order and repeats."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recsys_spark.kernels.compiling import kernel
from recsys_spark.kernels.hashing import mix, random_rows, uniform
from recsys_spark.kernels.packing import starts_of
from recsys_spark.kernels.products import dot_pairs
from recsys_spark.kernels.vectors import pad

_RANK = 8
_ON_TASTE = 0.75  # the share of picks from a user's own genres
_YEAR = (1_704_067_200, 366 * 86_400)  # 2024, in seconds
_IN_ORDER = 0.25  # the share of new picks that are a sequel of the pick before
_EVERGREEN = 0.3  # the share of the items that are in no trend
_TREND_YEARS = 0.12  # over which the interest in any other item falls to 1/e, after its release
_OFF_TREND, _EVERGREEN_INTEREST = 0.01, 0.07  # where that in an item just released is 1


class _Picking(NamedTuple):
    """Some users, and the arrays in which their items are picked."""

    indptr: np.ndarray  # where each user's picks start
    seeds: np.ndarray
    favourites: np.ndarray  # three genres for each user
    genres: int
    holder: np.ndarray  # the last user to pick each item
    picks: np.ndarray


@kernel
def _draw_item(items: int, genres: int, favourites: np.ndarray, by_taste: bool) -> int:
    """Draw an item by popularity. Item i is of genre i % genres, and the i-th most popular."""
    head = 1.0 + items / 200  # about this many items are equally popular; after them it falls as 1/i
    item = int(head * ((1 + items / head) ** np.random.random() - 1))
    if by_taste and np.random.random() < _ON_TASTE:
        item += favourites[int(np.random.random() ** 2 * 3)] - item % genres
    return min(item, items - 1)


@kernel
def _claim(item: int, user: int, holder: np.ndarray) -> int:
    """Give the user the first item from this one on that they lack."""
    while holder[item] == user:
        item = (item + 1) % len(holder)
    holder[item] = user
    return item


@kernel
def _pick_items(picking: _Picking) -> None:
    """Pick distinct items for each user."""
    indptr, seeds, favourites, genres, holder, picks = picking
    for user in range(len(seeds)):
        np.random.seed(seeds[user])
        for at in range(indptr[user], indptr[user + 1]):
            item = 0
            for attempt in range(64):
                item = _draw_item(len(holder), genres, favourites[user], attempt < 4)
                if holder[item] != user:
                    break
            picks[at] = _claim(item, user, holder)


@kernel
def _interest(release: float, time: float) -> float:
    """How much an item is in demand at this time, from 0 to 1. An evergreen has NaN for its release."""
    if np.isnan(release):
        return _EVERGREEN_INTEREST
    return max(np.exp((release - time) / _TREND_YEARS), _OFF_TREND) if time >= release else 0.0


@kernel
def _pick_items_in_time(
    picking: _Picking,
    times: np.ndarray,
    releases: np.ndarray,
    repeats: float,
) -> None:
    """Pick each user's items in order: one of their own again, a sequel of the last, or one that is in demand."""
    indptr, seeds, favourites, genres, holder, picks = picking
    for user in range(len(seeds)):
        np.random.seed(seeds[user])
        for at in range(indptr[user], indptr[user + 1]):
            earlier, item = at - indptr[user], -1
            if earlier and np.random.random() < repeats:
                picks[at] = picks[at - 1 - int(earlier * np.random.random() ** 2)]
                continue
            if earlier and np.random.random() < _IN_ORDER:
                item = (picks[at - 1] + genres * (1 + int(np.random.random() ** 2 * 3))) % len(holder)
            if item < 0 or holder[item] == user:
                for attempt in range(64):
                    item = _draw_item(len(holder), genres, favourites[user], attempt < 48)
                    if holder[item] != user and np.random.random() < _interest(releases[item], times[at]):
                        break
            picks[at] = _claim(item, user, holder)


@dataclass(frozen=True)
class StaticLog:
    """Distinct pairs at random times.

    Each user favours three genres when choosing. A rating is two biases, a rank-8 taste, and noise.
    """

    users: int
    items: int
    ratings: int
    seed: int

    def counts(self, users: np.ndarray) -> np.ndarray:
        """Ratings per user: at least 1, long-tailed, and adding up exactly over all users."""
        spare, most = self.ratings - self.users, self.items - 1
        fullness = (spare / self.users + 1) / max(most, 1)

        def before(place: np.ndarray) -> np.ndarray:
            """The spare ratings of the users who are busier than the one in this place."""
            if fullness > 0.4:
                return spare * place // self.users
            # A power law, cut off so that the busiest user still fits in the catalogue.
            shift = max(fullness ** (1 / 0.6), 1e-3)
            curve = (place / self.users + shift) ** 0.4 - shift**0.4
            return np.rint(spare * curve / ((1 + shift) ** 0.4 - shift**0.4)).astype(np.int64)

        places = self._scatter(users, self.users)
        return 1 + before(places + 1) - before(places)

    def rows(self, users: np.ndarray) -> dict[str, np.ndarray]:
        """The log of these users, numbered from 0."""
        keys, counts = mix(users.astype(np.uint64), self.seed), self.counts(users)
        genres = int(np.clip(self.items**0.5 / 2, 1, 200))
        favourites = (uniform(keys[:, None] + np.arange(3, dtype=np.uint64), 1) * genres).astype(np.int64)
        picks = np.empty(counts.sum(), np.int64)
        seeds = (keys >> np.uint64(32)).astype(np.int64)
        times = self._pick(
            keys, _Picking(starts_of(counts), seeds, favourites, genres, np.full(self.items, -1), picks)
        )

        rows = np.repeat(np.arange(len(users)), counts)
        tastes, traits = random_rows(keys, _RANK + 1, 2), self._traits
        cells = _pair_keys(keys[rows], picks)
        liking = dot_pairs(pad(tastes[:, 1:]), pad(traits[:, 1:]), rows, picks) * 0.6 / _RANK**0.5
        stars = (
            3.5
            + 0.35 * (tastes[rows, 0] + traits[picks, 0])
            + liking
            + 0.35 * random_rows(cells, 4, 4).sum(1)
        )
        return {
            "user": users[rows] + 1,
            "item": self._scatter(picks, self.items) + 1,
            "rating": np.rint(stars).clip(1, 5).astype(np.float64),
            "time": (_YEAR[0] + times * _YEAR[1]).astype(np.int64),
        }

    def _pick(self, keys: np.ndarray, picking: _Picking) -> np.ndarray:
        """Fill in the picks of the users with these keys, and return their times, from 0 to 1."""
        _pick_items(picking)
        return uniform(_pair_keys(np.repeat(keys, np.diff(picking.indptr)), picking.picks), 5)

    @cached_property
    def _traits(self) -> np.ndarray:
        return random_rows(mix(np.arange(self.items, dtype=np.uint64), self.seed), _RANK + 1, 6)

    @staticmethod
    def _scatter(numbers: np.ndarray, size: int) -> np.ndarray:
        """A permutation of 0..size-1, so that an id says nothing of its popularity."""
        stride = int(size * 0.618) + 1
        while np.gcd(stride, size) != 1:
            stride += 1
        return numbers * stride % size


@dataclass(frozen=True)
class EvolvingLog(StaticLog):
    """The same tastes, in a year in which users come and go, items trend, sequels follow and pairs repeat."""

    repeats: float

    def _pick(self, keys: np.ndarray, picking: _Picking) -> np.ndarray:
        indptr = picking.indptr
        counts = np.diff(indptr)
        joins = 2.47 * uniform(keys, 7) - 1.5  # most users came before the year began, and each stays for two
        first, last = joins.clip(0), (joins + 2).clip(max=1)
        places = np.arange(indptr[-1]) - np.repeat(indptr[:-1], counts)
        steps = places + uniform(np.repeat(keys, counts) + places.astype(np.uint64), 8)
        times = np.repeat(first, counts) + steps * np.repeat((last - first) / counts, counts)
        _pick_items_in_time(picking, times, self._releases, float(self.repeats))
        return times

    @cached_property
    def _releases(self) -> np.ndarray:
        keys = mix(np.arange(self.items, dtype=np.uint64), self.seed)
        return np.where(uniform(keys, 9) < _EVERGREEN, np.nan, 1.2 * uniform(keys, 10) - 0.2)


def _pair_keys(user_keys: np.ndarray, items: np.ndarray) -> np.ndarray:
    return user_keys ^ mix(items.astype(np.uint64), 3)
