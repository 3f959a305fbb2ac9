"""The learned formula that turns a pair's features into its score."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

Numbers = tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class Network:
    """The score of features x is x·w + relu(xW + b)·v. For a user who has liked nothing it is x·w₀ alone."""

    features: tuple[str, ...]
    linear: Numbers
    cold_linear: Numbers
    hidden: tuple[Numbers, ...] = ()  # a column of W for each unit
    biases: Numbers = ()
    output: Numbers = ()
    learned_from: int = 0  # the pairs in the log that it was learned from; 0 if it has only its prior

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """The score of each row of features."""
        weights, biases, output = self._arrays
        sums = features @ weights
        units = np.maximum(sums[:, 2:] + biases, 0)
        return np.where(features[:, self.places["has_likes"]], sums[:, 0] + units @ output, sums[:, 1])

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.features)}

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        columns = (self.linear, self.cold_linear, *self.hidden)
        return (
            np.array(columns, np.float32).T,
            np.array(self.biases, np.float32),
            np.array(self.output, np.float32),
        )
