"""The posterior mean of a factor model whose priors are learned along with it.

The blocks take a few sweeps of Gibbs sampling at a time. In between, the driver fits each side's prior to the
latest draws, from sums that are only as large as the rank and the number of features.
"""

from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter

import numpy as np

from recsys_spark.blocks.alternation import State, alternate
from recsys_spark.blocks.grid import Grid
from recsys_spark.blocks.summary import Summary
from recsys_spark.engine.plan import Sharded
from recsys_spark.kernels.transforms import transformed
from recsys_spark.linalg.gibbs import Chain, Conditional, Sampler

Sides = tuple[np.ndarray, ...]  # something of the users, and of the items

COUNT_FEATURES = 2
_BURN_IN = 0.25  # the share of the sweeps that the mean leaves out
_REFITS = 8  # of the priors, during the burn-in and again after it; each takes a Spark job
# The first guesses, as shares of the ratings' variance, and the rows or ratings that they count as.
# They are bold, since on a sparse log a chain that starts with weak factors takes them for noise.
_PRODUCT_SHARE, _BIAS_SHARE, _NOISE_SHARE, _PSEUDO_COUNT = 0.25, 0.15, 0.3, 10


@dataclass(frozen=True)
class _RegressionPrior:
    """A side's rows are normal around their features times `coefficients`.

    The coefficients have the rows' covariance too, times `spread` for all but the `count_features`.
    """

    gramian: np.ndarray  # of the features; the first is 1, so it holds the number of rows
    guess: np.ndarray  # at the covariance
    covariance: np.ndarray
    coefficients: np.ndarray
    spread: float

    @classmethod
    def first(cls, gramian: np.ndarray, guess: np.ndarray) -> "_RegressionPrior":
        squares = gramian.diagonal()[COUNT_FEATURES:]
        # The leading singular vector only repeats the counts, and would swamp the others.
        spread = gramian[0, 0] / (squares[1:].sum() or squares.sum())
        return cls(gramian, guess, guess, np.zeros((len(gramian), len(guess))), spread)

    def refitted(self, products: np.ndarray) -> "_RegressionPrior":
        """A step of expectation-maximisation. `products` is [features | draws]ᵀ · draws."""
        crossed, squares = np.vsplit(products, [len(self.gramian)])
        penalties = np.where(np.arange(len(crossed)) < COUNT_FEATURES, 1, 1 / self.spread)
        uncertainty = np.linalg.inv(self.gramian + np.diag(penalties))
        coefficients = uncertainty @ crossed
        scatter = squares - crossed.T @ coefficients + _PSEUDO_COUNT * self.guess
        covariance = scatter / (self.gramian[0, 0] + _PSEUDO_COUNT)
        sizes = np.mean(coefficients * np.linalg.solve(covariance, coefficients.T).T, axis=1)
        spread = (sizes + uncertainty.diagonal())[COUNT_FEATURES:].mean()
        return replace(self, covariance=covariance, coefficients=coefficients, spread=spread)


@dataclass(frozen=True)
class Posterior:
    """Means over the sweeps after the burn-in."""

    rows: Sharded[Sides]  # factors, bias and weight; not yet computed
    coefficients: Sides
    covariances: Sides
    typical_rows: Sides
    noise: float


def count_features(counts: np.ndarray) -> np.ndarray:
    """The first features of rows with these numbers of ratings: 1, and the logarithm."""
    return np.column_stack([np.ones(len(counts)), np.log(np.maximum(counts, 1))])


def _first_covariance(rank: int, summary: Summary) -> np.ndarray:
    return np.diag([summary.unit * (_PRODUCT_SHARE / rank) ** 0.5] * rank + [_BIAS_SHARE * summary.unit**2])


def sample_posterior(
    grid: Grid,
    state: Sharded[State],
    features: Sharded[Sides],
    summary: Summary,
    rank: int,
    sweeps: int,
    seed: int,
) -> Posterior:
    """Run the chains in `state`. The rows' `features` start with their `count_features`."""
    features, gramians = features.checkpoint_and_report(lambda own: np.stack([_products(f, f) for f in own]))
    guess, first_noise = _first_covariance(rank, summary), _NOISE_SHARE * summary.unit**2
    priors, noise = [_RegressionPrior.first(each, guess) for each in np.sum(gramians, axis=0)], first_noise
    draws, kept = sweeps - int(_BURN_IN * sweeps), []
    burn_in = _stretches(sweeps - draws)
    for number, rounds in enumerate(burn_in + _stretches(draws)):
        sides = tuple(Conditional(summary.mean, noise, prior.covariance) for prior in priors)
        sampler = Sampler(
            sides, seed * sweeps + number, learns_weights=number > 0, adds_up=number >= len(burn_in)
        )
        state = state.map(partial(_with_prior_means, [prior.coefficients for prior in priors]), features)
        summed = features.map(_with_sums, alternate(grid, state, sampler, rounds))
        stored, reports = summed.checkpoint_and_report(itemgetter(1))
        state = stored.map(itemgetter(0))
        products, averages, error = (np.sum(each, axis=0) for each in zip(*reports, strict=True))
        priors = [prior.refitted(own) for prior, own in zip(priors, products, strict=True)]
        noise = (error + _PSEUDO_COUNT * first_noise) / (summary.ratings + _PSEUDO_COUNT)
        if sampler.adds_up:
            typical = averages[:, 1:] / averages[:, :1]
            kept.append(([p.coefficients for p in priors], [p.covariance for p in priors], typical, noise))

    rows = state.map(lambda own: tuple(Chain.of(side).totals / draws for side in own.rows))
    coefficients, covariances, typical, noise = (np.mean(each, axis=0) for each in zip(*kept, strict=True))
    return Posterior(rows, coefficients, covariances, typical, float(noise))


def _stretches(sweeps: int) -> list[int]:
    """The numbers of sweeps between refits."""
    return [len(each) for each in np.array_split(range(sweeps), _REFITS) if len(each)]


def _with_prior_means(coefficients: list[np.ndarray], state: State, features: Sides) -> State:
    users, items = (rows.copy() for rows in state.rows)
    for rows, own, weights in zip((users, items), features, coefficients, strict=True):
        Chain.of(rows).prior_means[:] = transformed(own, weights)[:, : weights.shape[1]]
    return State((users, items))


def _with_sums(features: Sides, state: State) -> tuple[State, tuple[np.ndarray, np.ndarray, float]]:
    """A block's terms of each side's regression, of its typical row after their weight, and of the squared error."""
    products, averages = [], []
    for own, rows in zip(features, state.rows, strict=True):
        draws = Chain.of(rows).draws
        products.append(_products(np.hstack([own, draws]), draws))
        # An unknown id has more ratings to come than the average id has, and fewer than that of the average rating.
        root_counts = np.exp(own[:, 1] / 2)
        averages.append(_products(root_counts, np.column_stack([own[:, 0], draws])))
    return state, (np.stack(products), np.stack(averages), state.losses[-1])


def _products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return left.T.astype(np.float64) @ right.astype(np.float64)
