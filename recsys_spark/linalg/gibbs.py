"""The half-step of Gibbs sampling: a draw from the posterior of each row's Bayesian regression.

A row x is factors and then a bias, with a normal prior around a mean of its own. Its cell in the column y is
centre + x·y + both biases, plus noise whose variance is divided by the `weight` of the row and of the column.
A chain can amplify rounding, so a row's arithmetic must not depend on which rows share its block.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recsys_spark.blocks.alternation import ITEMS, USERS, Incoming
from recsys_spark.blocks.grid import GridBlock
from recsys_spark.kernels.hashing import mix, random_rows
from recsys_spark.kernels.packing import take
from recsys_spark.kernels.perturbation import perturb_targets
from recsys_spark.kernels.sparse import Csr
from recsys_spark.kernels.transforms import transformed
from recsys_spark.kernels.vectors import lines_of, pad
from recsys_spark.linalg.regression import UNWEIGHTED, Regression

_DRAWING_STEPS, _MODE_STEPS = 4, 50  # of conjugate gradients; a draw starts from the one before
_WEIGHT_DAMPING = {USERS: 10, ITEMS: 50}  # towards 1, as a pseudo-count of ratings


class Chain(NamedTuple):
    """The columns of a side's state. The other side needs only the first two."""

    draws: np.ndarray
    weights: np.ndarray
    prior_means: np.ndarray
    totals: np.ndarray  # of the draws and the weights, since the burn-in
    seeds: np.ndarray  # whole numbers that float32 holds exactly

    @classmethod
    def start(cls, draws: np.ndarray, keys: np.ndarray) -> np.ndarray:
        ones, totals = np.ones(len(draws), np.float32), np.zeros((len(draws), draws.shape[1] + 1), np.float32)
        seeds = (keys >> np.uint64(41)).astype(np.float32)
        return np.column_stack(cls(draws, ones, np.zeros_like(draws), totals, seeds))

    @classmethod
    def of(cls, rows: np.ndarray) -> "Chain":
        """Views, through which the rows can be changed."""
        size = rows.shape[1] // 3 - 1
        draws, weights, prior_means, totals, seeds = np.hsplit(rows, np.cumsum([size, 1, size, size + 1]))
        return cls(draws, weights[:, 0], prior_means, totals, seeds[:, 0])


@dataclass(frozen=True)
class Conditional:
    """The posterior of one side's rows, given the other side. `covariance` is the prior's."""

    centre: float
    noise: float
    covariance: np.ndarray

    def regression(self, cells: Csr, columns: np.ndarray, basis: np.ndarray | None = None) -> Regression:
        """The problem that `cells` pose, given their columns' rows and weights, for the unknowns in a `basis`."""
        size = len(self.covariance)
        roots = np.sqrt(
            columns[:, size] / np.float32(self.noise)
        )  # which suits float32 to any scale of ratings
        features = columns[:, :size] * roots[:, None]
        shifts = -features[:, -1] - np.float32(self.centre) * roots
        features[:, -1] = roots
        targets = cells.with_values(cells.values * take(roots, cells.indices))
        features = pad(features) if basis is None else transformed(features, basis)
        return Regression(targets, UNWEIGHTED, shifts, features)

    def mode(self, cells: Csr, columns: np.ndarray, prior_means: np.ndarray) -> np.ndarray:
        """The most likely rows, if each has the weight 1."""
        chain = Chain.of(Chain.start(prior_means.astype(np.float32), np.zeros(len(cells), np.uint64)))
        return self.draw(cells, columns, chain._replace(prior_means=chain.draws), None, _MODE_STEPS)[0]

    def draw(
        self, cells: Csr, columns: np.ndarray, chain: Chain, keys: np.ndarray | None, steps: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """New rows, with noise from these `keys`; and the old ones' squared errors in their `regression`."""
        # In the basis where the prior's covariance is the identity, the prior is a plain ridge penalty.
        basis = np.linalg.cholesky(self.covariance)
        inverse, size = np.linalg.inv(basis), len(basis)
        problem, variances = self.regression(cells, columns, basis), 1 / chain.weights
        centres, rows = transformed(chain.prior_means, inverse.T), transformed(chain.draws, inverse.T)
        deviations, errors = np.sqrt(variances), np.empty(len(cells))
        if keys is None:
            keys, deviations[:] = np.zeros(len(cells), np.uint64), 0
        else:
            centres[:, :size] += random_rows(keys, size, seed=0)
        terms = *problem.cells.arrays, problem.shifts, problem.features
        perturb_targets(*terms, centres, deviations, keys, rows, errors, lines_of(rows))
        rows -= centres
        problem.refine(rows, variances, steps)
        return transformed(rows + centres, basis.T)[:, :size], errors

    def draw_from_sums(
        self, sums: np.ndarray, chain: Chain, keys: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `draw`, for heavy rows, from their `Regression.sums`."""
        size, prior = len(self.covariance), np.linalg.inv(self.covariance)
        normal, side, scales = sums[:, :size, :size], sums[:, :size, -1], chain.weights[:, None]
        errors = sums[:, -1, -1] + np.sum(chain.draws * (_times(normal, chain.draws) - 2 * side), axis=1)
        precisions = prior + normal * scales[:, None]
        shocks = _times(np.linalg.cholesky(precisions), random_rows(keys, size, seed=0))
        pulls = chain.prior_means @ prior + side * scales + shocks
        return np.linalg.solve(precisions, pulls[..., None])[..., 0], errors.clip(0)


@dataclass(frozen=True)
class Sampler:
    """An `Update` of the rows of a `Chain`. Its loss is the weighted squared error before the draw."""

    sides: tuple[Conditional, ...]
    seed: int
    learns_weights: bool
    adds_up: bool

    def sent(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, : len(self.sides[USERS].covariance) + 1]

    def gramian(self, rows: np.ndarray) -> np.ndarray:
        return np.zeros(0)

    def normal_equations(self, cells: Csr, rows: np.ndarray) -> np.ndarray:
        return self.sides[USERS].regression(cells, rows).sums() if len(cells) else np.zeros(0)

    def __call__(
        self, block: GridBlock, incoming: Incoming, previous: np.ndarray, last: bool
    ) -> tuple[np.ndarray, float]:
        side, rows = USERS if last else ITEMS, previous.copy()
        conditional, chain = self.sides[side], Chain.of(rows)
        keys = mix(chain.seeds.astype(np.uint64), 2 * self.seed + side)
        draws, errors = conditional.draw(block.cells, incoming.columns, chain, keys, _DRAWING_STEPS)
        if len(heavy := block.heavy_rows):
            draws[heavy], errors[heavy] = conditional.draw_from_sums(
                incoming.normal_equations, Chain.of(rows[heavy]), keys[heavy]
            )
        chain.draws[:] = draws
        chain.seeds[:] += 1
        if self.learns_weights:
            damping = _WEIGHT_DAMPING[side]
            chain.weights[:] = (damping + block.counts) / (damping + errors)
        if self.adds_up:
            chain.totals[:] += self.sent(rows)
        return rows, conditional.noise * float(chain.weights @ errors)


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("rij,rj->ri", matrices, vectors)
