"""A small neural network that orders candidates, and its training by a softmax over each user's list."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recsys_spark.kernels.packing import starts_of
from recsys_spark.kernels.ranks import largest_in_rows
from recsys_spark.kernels.sparse import Csr

_PRIOR_STRENGTH = 3  # L2 regularization towards the prior, in lists
_WEIGHT_DECAY = 3
# Rounding differs with the number of blocks. A step in relu's slope would amplify it into another network, and so
# would Adam, where a gradient is nothing but rounding.
_RAMP, _EPSILON = 0.25, 0.01
_UNITS, _STEPS, _BATCH, _LEARNING_RATE = 16, 400, 64, 0.02


@dataclass(frozen=True)
class Examples:
    """Lists of candidates, one after another, each with at least one hit."""

    features: np.ndarray  # a row for each candidate
    gains: np.ndarray  # what each candidate is worth: 0 unless it is a hit
    lengths: np.ndarray  # of each list

    @classmethod
    def join(cls, parts: Sequence["Examples"]) -> "Examples":
        columns = zip(*((each.features, each.gains, each.lengths) for each in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def weighted(self, weights: float | np.ndarray) -> "Examples":
        """The examples with their gains times a weight for all, or for each list."""
        factors = np.repeat(np.broadcast_to(weights, len(self.lengths)), self.lengths)
        return Examples(self.features, (self.gains * factors).astype(np.float32), self.lengths)

    def take(self, lists: np.ndarray) -> "Examples":
        lengths = self.lengths[lists]
        shifts = starts_of(self.lengths)[lists] - starts_of(lengths)[:-1]
        rows = np.repeat(shifts, lengths) + np.arange(lengths.sum())
        return Examples(self.features.take(rows, axis=0), self.gains[rows], lengths)

    def gains_at_the_top(self, scores: np.ndarray, top: int) -> np.ndarray:
        """The gains of each list's `top` highest scores, in order, and then zeros."""
        count = len(scores)
        _, rows = largest_in_rows(
            Csr(starts_of(self.lengths), np.arange(count, dtype=np.int32), scores, count), top
        )
        return np.append(self.gains, 0)[rows.clip(0, count)]

    def cross_entropy(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss of a softmax over each list, with its gains as the target, and its gradient in the scores."""
        starts = starts_of(self.lengths)[:-1]
        scores = scores - np.repeat(np.maximum.reduceat(scores, starts), self.lengths)
        odds = np.exp(scores)
        totals, mass = np.add.reduceat(odds, starts), np.add.reduceat(self.gains, starts)
        gradient = odds * np.repeat(mass / totals, self.lengths) - self.gains
        return float(mass @ np.log(totals) - self.gains @ scores), gradient


def fit_linear(examples: Examples, prior: np.ndarray, lowest: Sequence[float | None]) -> np.ndarray:
    """The weights with the least loss, drawn towards the prior and none below its bound. It is convex."""
    from scipy.optimize import minimize

    if not len(examples.lengths):
        return prior
    features = examples.features.astype(np.float64)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        (value, gradient), change = examples.cross_entropy(features @ weights), weights - prior
        return value + _PRIOR_STRENGTH / 2 * change @ change, gradient @ features + _PRIOR_STRENGTH * change

    bounds = [(bound, None) for bound in lowest]
    options = {"ftol": 1e-12, "gtol": 1e-5 * (1 + examples.gains.sum()), "maxcor": 40, "maxiter": 150}
    return minimize(loss, prior, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x


def fit_network(examples: Examples, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The w, W, b and v of the score x·w + relu(xW + b)·v, by Adam on batches of lists."""
    rng, width, lists = np.random.default_rng(seed % 2**32), examples.features.shape[1], len(examples.lengths)
    mean, spread = examples.features.mean(axis=0), examples.features.std(axis=0) + np.float32(0.1)
    mass = np.add.reduceat(examples.gains, starts_of(examples.lengths)[:-1], dtype=np.float64)
    # Lists are drawn in proportion to their gains, and then count equally.
    batches = rng.choice(lists, (_STEPS, _BATCH), p=mass / mass.sum())
    shapes = width, (width, _UNITS), _UNITS, _UNITS
    parameters, momenta, variances = ([np.zeros(shape, np.float32) for shape in shapes] for _ in range(3))
    linear, hidden, biases, output = parameters
    hidden += rng.normal(0, width**-0.5, hidden.shape)

    for step, drawn in enumerate(batches, 1):
        batch = examples.take(drawn).weighted(mass.sum() / _BATCH / mass[drawn])
        np.divide(batch.features - mean, spread, out=batch.features)
        inputs = batch.features @ hidden + biases
        units = np.maximum(inputs, 0)
        _, errors = batch.cross_entropy(batch.features @ linear + units @ output)
        through = (0.5 + inputs / _RAMP).clip(0, 1) * errors[:, None]
        gradients = (
            errors @ batch.features + _WEIGHT_DECAY * linear,
            batch.features.T @ through * output + _WEIGHT_DECAY * hidden,
            through.sum(axis=0) * output,
            errors @ units + _WEIGHT_DECAY * output,
        )
        rate = _LEARNING_RATE * (1 - step / _STEPS) / (1 - 0.9**step)
        for parameter, gradient, momentum, variance in zip(
            parameters, gradients, momenta, variances, strict=True
        ):
            momentum += 0.1 * (gradient - momentum)
            variance += 0.01 * (gradient**2 - variance)
            parameter -= rate * momentum / (np.sqrt(variance / (1 - 0.99**step)) + _EPSILON)
    return linear / spread, hidden / spread[:, None], biases - mean / spread @ hidden, output
