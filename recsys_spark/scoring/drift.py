"""How far above or below their usual a user rates around a moment, from their residuals near it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import keyed
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.keyed import Columns
from recsys_spark.kernels.packing import starts_of
from recsys_spark.kernels.ranks import order_in_rows
from recsys_spark.kernels.smoothing import sum_nearby

RESIDUALS = ("residual_times", "residuals")


@dataclass(frozen=True)
class Residuals:
    """Each user's errors in order of time, less their mean."""

    indptr: np.ndarray
    times: np.ndarray
    values: np.ndarray

    @classmethod
    def of_errors(cls, errors: Block) -> "Residuals":
        """Those with no time are left out."""
        times = np.full(errors.size, -np.inf) if errors.times is None else errors.times
        cells, times = errors.cells.where(np.isfinite(times)), times[np.isfinite(times)]
        order, means = order_in_rows(cells, times), cells.row_sums() / np.maximum(cells.counts, 1)
        centred = cells.values[order] - np.repeat(means.astype(np.float32), cells.counts)
        return cls(cells.indptr, times[order], centred)

    @classmethod
    def of_table(cls, users: pa.Table) -> "Residuals":
        times, values = (users[name].combine_chunks() for name in RESIDUALS)
        indptr = starts_of(times.value_lengths().fill_null(0).to_numpy())
        return cls(indptr, np.array(times.flatten()), np.array(values.flatten()))

    @property
    def columns(self) -> Columns:
        lists = (keyed.lists(self.indptr, each) for each in (self.times, self.values))
        return dict(zip(RESIDUALS, lists, strict=True))

    @cached_property
    def rows(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.indptr) - 1, dtype=np.int32), np.diff(self.indptr))

    def near(self, rows: np.ndarray, times: np.ndarray, scale: float) -> np.ndarray:
        """The weighted sum of each of these users' residuals around each time, and the sum of the weights."""
        return sum_nearby((self.indptr, self.times, self.values), rows, times, scale)


@dataclass(frozen=True)
class Drift:
    """A weighted sum of damped means of the residuals, in each of which a residual fades over `scale` seconds."""

    scales: tuple[float, ...]
    weights: tuple[float, ...]
    damping: float

    def __call__(self, users: pa.Table, rows: np.ndarray, times: np.ndarray) -> np.ndarray:
        residuals, total = Residuals.of_table(users), np.zeros(len(rows))
        for scale, weight in zip(self.scales, self.weights, strict=True):
            sums, counts = residuals.near(rows, times, scale)
            total += weight * sums / (counts + self.damping)
        return total
