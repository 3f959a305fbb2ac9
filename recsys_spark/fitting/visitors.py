"""A visitor: someone who is not in the model, of whom only some liked items are known."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.summary import Summary

T = TypeVar("T")
NEW_USER = "(new)"
_GAP = 1e-3  # seconds between two of their items, which puts them in order and lets none fade


def visit_times(items: int, summary: Summary) -> np.ndarray | None:
    """A visit ends at the model's last moment."""
    return summary.now - _GAP * np.arange(items)[::-1] if summary.period else None


def without_repeats(history: Sequence[T]) -> list[T]:
    """An item that comes twice stays in its later place."""
    return list(dict.fromkeys(reversed(history)))[::-1]


def rows_of_visitor(history: Sequence[str], summary: Summary) -> pa.Table:
    """A log of these items, the oldest first, each with the value that stands for a like."""
    items = without_repeats(history)
    rows = {"user": [NEW_USER] * len(items), "item": items, "rating": [summary.liked] * len(items)}
    times = visit_times(len(items), summary)
    return pa.table(rows if times is None else rows | {"time": times})
