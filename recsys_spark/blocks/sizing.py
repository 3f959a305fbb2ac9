"""The memory that a block of ratings takes, and the number of blocks that follows from it."""

import math
from dataclasses import dataclass

from recsys_spark.engine.backend import Backend
from recsys_spark.engine.sizing import count_blocks

_RATING_BYTES = 64  # at the peak of packing; a packed rating takes 8
_TIMED_BYTES = 160  # while each user's rows are put in order of time, and weighted by age
_FACTOR_COPIES = 3  # as received, as laid out for the kernel, and as solved
_RATINGS_PER_CORE = 1_500_000  # below this, an exchange costs more than a second core saves
_SCORES_PER_RATING = 500  # user-item scores that take as long as fitting one rating
_LEAST_BLOCKS_FOR_DRIVER = 8  # below this, a shuffle costs less than a job for each step


@dataclass(frozen=True)
class Shape:
    """The size of a rating matrix. `width` below is the count of numbers held for each user and item."""

    users: float
    items: float
    ratings: float
    timed: bool = False

    def bytes_per_task(self, blocks: int, width: int) -> float:
        """A block's ratings, its own factors, and the factors of the distinct columns that it needs."""
        ratings, larger = self.ratings / blocks, max(self.users, self.items)
        needed = larger * -math.expm1(-ratings / larger)
        factors = (needed + larger / blocks) * 4 * width * _FACTOR_COPIES
        return max(ratings * (_TIMED_BYTES if self.timed else _RATING_BYTES), ratings * 16 + factors)

    def blocks(self, backend: Backend, width: int) -> int:
        work = self.ratings + self.users * self.items / _SCORES_PER_RATING
        return backend.fixed_blocks or count_blocks(
            backend, work / _RATINGS_PER_CORE, lambda blocks: self.bytes_per_task(blocks, width)
        )


def heavy_count(backend: Backend, width: int) -> int:
    """The number of entries from which one row's incoming factors would crowd a task."""
    return max(int(backend.task_bytes / (2 * _FACTOR_COPIES * 4 * width)), 2)


def suits_the_driver(backend: Backend, blocks: int, rows: int, width: int) -> bool:
    """Whether this many rows of factors should pass through the driver, and not from every block to every block."""
    return blocks >= _LEAST_BLOCKS_FOR_DRIVER and 4 * rows * width <= min(
        backend.step_bytes, backend.task_bytes / 8
    )
