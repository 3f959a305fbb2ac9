"""The figures of a packed rating matrix that defaults and messages are drawn from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.block import Block
from recsys_spark.blocks.timeline import Decay
from recsys_spark.errors import InputError, option
from recsys_spark.ingest.kinds import Kind

_NEGATIVE_COUNT = 0.5  # how strongly it counts against, beside an average like


@dataclass(frozen=True)
class Strength:
    """How strongly a value shows interest, where the log's average is 1.

    It is the value's height above `floor`, or the logarithm of that, over `average`. With no floor it is 1.
    A value below `least_liked` has the strength -`dislike` instead.
    """

    logarithmic: bool
    floor: float | None
    average: float
    least_liked: float | None = None
    dislike: float = 0.0

    @classmethod
    def flat(cls, least_liked: float, dislike: float = 0.0) -> "Strength":
        """Every like counts 1."""
        return cls(False, None, 1.0, least_liked, dislike)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        heights = np.ones_like(values) if self.floor is None else values - np.float32(self.floor)
        np.maximum(heights, 0, out=heights)
        heights = np.log1p(heights, out=heights) if self.logarithmic else heights
        np.multiply(heights, np.float32(1 / self.average), out=heights)
        if self.least_liked is not None:
            np.putmask(heights, values < np.float32(self.least_liked), -self.dislike)
        return heights


@dataclass(frozen=True)
class Summary:
    kind: Kind
    users: int
    items: int
    ratings: int  # distinct pairs
    low: float
    high: float
    mean: float
    deviation: float
    mean_log: float  # of log(1 + count); 0 for ratings
    most_per_user: int
    most_per_item: int
    # The mean number of ratings of the user, and of the item, of a rating that is drawn at random.
    user_degree: float
    item_degree: float
    period: tuple[float, float] | None = None  # the first and the last of the pairs' times, in seconds

    def __str__(self) -> str:
        return f"{self.ratings:,} pairs of {self.users:,} users and {self.items:,} items"

    @property
    def unit(self) -> float:
        """What to divide the values by to standardise them."""
        return self.deviation or 1.0

    @property
    def now(self) -> float:
        """The log's last moment, or -inf if it has no times."""
        return self.period[1] if self.period else -np.inf

    def require_times(self, purpose: str) -> tuple[float, float]:
        """The period, which this purpose cannot do without."""
        if self.period is None:
            raise InputError(
                f"{purpose} needs times, and this log has none. Name their column with {option('time')}."
            )
        return self.period

    def decay(self, half_life: float | None) -> Decay | None:
        """Weights that halve with every `half_life` days before the log's last moment, if that is given."""
        if half_life is None:
            return None
        self.require_times("half_life")
        return Decay(half_life, self.now)

    @property
    def least_liked(self) -> float:
        """Values below this are dislikes: ratings below the middle of the scale, and negative counts."""
        return (self.low + self.high) / 2 if self.kind == "ratings" else 0.0

    @property
    def liked(self) -> float:
        """The value that stands for "likes it": the top rating, or a count well above the usual."""
        return self.high if self.kind == "ratings" else min(self.high, float(np.expm1(1.5 * self.mean_log)))

    @property
    def strength(self) -> Strength:
        """A count goes by its logarithm. A rating goes by its height above a floor that is a quarter of the
        scale below the lowest: for 1 to 5 stars, that is the number of stars."""
        if self.kind == "counts" and (self.mean_log or self.low < 0):
            return Strength(True, 0.0, self.mean_log or 1.0, 0.0, _NEGATIVE_COUNT)
        floor = self.low - ((self.high - self.low) / 4 or 1)
        return Strength(False, floor, self.mean - floor)

    def strength_with(self, dislike: float | None) -> Strength:
        """The strength in which a dislike counts this much against, if that is given."""
        strength = self.strength
        return (
            strength if dislike is None else replace(strength, least_liked=self.least_liked, dislike=dislike)
        )


Measures = dict[str, float]


def measure_users(kind: Kind, block: Block) -> Measures:
    values = block.cells.values
    mean = values.mean(dtype=np.float64) if len(values) else 0.0
    centred = np.subtract(values, mean, dtype=np.float64)  # NumPy 1 would keep to float32
    times = np.empty(0) if block.times is None else block.times
    return _measure_counts("user", block.cells.counts) | {
        "ratings": len(values),
        "low": float(str(values.min(initial=np.inf))),  # 0.1, not float32's 0.10000000149
        "high": float(str(values.max(initial=-np.inf))),
        "mean": mean,
        "spread": centred @ centred,
        "logs": np.log1p(values.clip(0)).sum(dtype=np.float64) if kind == "counts" else 0.0,
        "first": times.min(initial=np.inf, where=np.isfinite(times)),
        "last": times.max(initial=-np.inf),
    }


def measure_items(items: pa.Table) -> Measures:
    return _measure_counts("item", items["count"].to_numpy())


def _measure_counts(side: str, counts: np.ndarray) -> Measures:
    squares = np.square(counts, dtype=np.float64).sum()
    return {f"{side}s": len(counts), f"most_per_{side}": counts.max(initial=0), f"{side}_squares": squares}


def summarise(kind: Kind, of_users: Sequence[Measures], of_items: Sequence[Measures]) -> Summary:
    parts = [users | items for users, items in zip(of_users, of_items, strict=True)]
    each = {name: np.array([part[name] for part in parts], np.float64) for name in parts[0]}
    count = max(each["ratings"].sum(), 1)
    mean = each["ratings"] @ each["mean"] / count
    spread = each["spread"].sum() + each["ratings"] @ (each["mean"] - mean) ** 2
    first, last = float(each["first"].min()), float(each["last"].max())
    return Summary(
        kind=kind,
        users=int(each["users"].sum()),
        items=int(each["items"].sum()),
        ratings=int(each["ratings"].sum()),
        low=float(each["low"].min()),
        high=float(each["high"].max()),
        mean=float(mean),
        deviation=float(np.sqrt(spread / count)),
        mean_log=float(each["logs"].sum() / count),
        most_per_user=int(each["most_per_user"].max()),
        most_per_item=int(each["most_per_item"].max()),
        user_degree=float(each["user_squares"].sum() / count),
        item_degree=float(each["item_squares"].sum() / count),
        period=(first, last) if first <= last else None,
    )
