"""Bayesian matrix factorisation that also learns from who rated what, and when."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveInt

from recsys_spark.blocks import ids, keyed
from recsys_spark.blocks.alternation import ITEMS, USERS, State
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.keyed import Columns, matrix_of, numbers_of, vectors
from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.blocks.summary import Summary
from recsys_spark.blocks.tiles import broadcast_tiles
from recsys_spark.engine.plan import Sharded
from recsys_spark.errors import InputError
from recsys_spark.fitting.drift import fitted_drift, residuals_of
from recsys_spark.fitting.folding import Folding
from recsys_spark.fitting.method import Fit, Learned, Range, Rank, Trained, Training
from recsys_spark.fitting.posterior import COUNT_FEATURES, Posterior, Sides, count_features, sample_posterior
from recsys_spark.fitting.recommender import Recommender
from recsys_spark.kernels.hashing import random_rows
from recsys_spark.kernels.products import times_dense
from recsys_spark.kernels.sparse import Csr
from recsys_spark.linalg.gibbs import Chain, Conditional
from recsys_spark.models.svd import SVD
from recsys_spark.scoring.explanations import Explainer, Reasons, known_history
from recsys_spark.scoring.factors import SingularScorer
from recsys_spark.scoring.fitted import Tables
from recsys_spark.scoring.posterior import PosteriorScorer, Prior
from recsys_spark.scoring.scorer import Scorer
from recsys_spark.scoring.users import Users

_FOLDING_NOISE = 1.3  # a fold-in takes the other side for certain, so its errors are this much larger
_FOLDING_DAMPING = 5.0


class BayesianMF(Recommender):
    """Bayesian matrix factorisation by Gibbs sampling (Salakhutdinov and Mnih, 2008), with SVD++ and time.

    Predicts mean + b_u + b_i + p_u · q_i from the posterior means. The prior of a user's factors and bias is
    centred on Σ y_j / √n over their n items, and an item's likewise on its users (Rendle, Zhang and Koren, 2019).
    The priors and each user's and item's noise are learned, so there is no penalty to tune. A pair that has a
    time also gets the user's drift around it. An unknown user or item counts as the average one.
    """

    name: ClassVar[str] = "bayesian-mf"
    search_space: ClassVar = {"rank": Range(7, 63, log=True), "implicit_rank": Range(16, 128, log=True)}

    rank: Rank | None = Field(
        default=None,
        description="The number of latent factors per user and item. By default 15, or 31 for a log that is "
        "neither small nor sparse.",
    )
    implicit_rank: Rank = Field(
        default=64, description="The singular vectors of who rated what that the priors are regressed on."
    )
    iterations: PositiveInt | None = Field(
        default=None,
        description="Sweeps of the sampler, of which the first quarter is burn-in. By default 100, and down to "
        "40 for a large log.",
    )
    seed: int = Field(default=0, description="Seed of the draws.")

    @property
    def width(self) -> int:
        return max(3 * ((self.rank or 31) + 2), 2 * self.implicit_rank)

    def _fit(self, training: Training) -> Fit:
        ratings, summary = training.ratings, training.ratings.summary
        earlier = getattr(training.earlier and training.earlier.scorer, "rank", None)
        rank = self.rank or earlier or _default_rank(summary)
        if earlier and earlier != rank:
            raise InputError(f"A warm start needs the same rank, and the earlier model's is {earlier}.")
        sweeps = self.iterations or _default_sweeps(summary)

        svd = SVD(
            rank=self.implicit_rank,
            values="ones",
            normalise=0.25,
            solver="krylov",
            tolerance=0.2,
            seed=self.seed,
        ).train(Training(ratings))
        assert isinstance(svd.scorer, SingularScorer)
        features = svd.tables.map(partial(_features, svd.scorer), ratings.by_user)
        start = self._start(training, svd, rank)
        posterior = sample_posterior(
            ratings.grid(self.width), start, features, summary, rank, sweeps, self.seed
        )

        scorer = _scorer(posterior, rank, summary)
        learned = posterior.rows.map(partial(_learned, svd.scorer, posterior.coefficients), svd.tables)
        if ratings.layout.timed:
            scorer, learned = _with_drift(scorer, learned.checkpoint(), ratings)
        return Fit(scorer, learned, chosen={"rank": rank, "iterations": sweeps})

    def _start(self, training: Training, svd: Trained, rank: int) -> Sharded[State]:
        """Small random rows, or those of the earlier model where it has them."""
        unit, scorer = training.ratings.summary.unit, training.earlier and training.earlier.scorer
        deviations = 0.1 * np.array([unit**0.5] * rank + [unit], np.float32)

        def chain(table: pa.Table, earlier: pa.Table | None) -> np.ndarray:
            keys = ids.hashes(keyed.ids_of(table))
            rows = random_rows(keys, rank + 1, self.seed) * deviations
            if isinstance(scorer, PosteriorScorer) and earlier is not None:
                places = ids.positions(keyed.ids_of(table), keyed.ids_of(earlier))
                rows[places >= 0] = scorer.rows(earlier)[places[places >= 0]]
            return Chain.start(rows, keys)

        def start(own: Tables, users: pa.Table | None = None, items: pa.Table | None = None) -> State:
            return State((chain(own.users, users), chain(own.items, items)))

        return svd.tables.map(start, *map(training.earlier_rows, ("users", "items") if scorer else ()))

    def _fold(self, folding: Folding) -> Sharded[Columns]:
        """The posterior's mode. A row keeps any weight and implicit factors that it has."""
        scorer = folding.scorer
        assert isinstance(scorer, PosteriorScorer)
        prior = scorer.user_prior if folding.of_users else scorer.item_prior

        def solve(cells: Csr, table: pa.Table) -> Columns:
            implicit = times_dense(_normalised(cells), _implicit_factors(scorer, table))
            means = implicit + count_features(cells.counts) @ prior.by_count
            # A newcomer's first few ratings say little of what their whole history will be like.
            means += (prior.typical - means) * (prior.damping / (prior.damping + cells.counts))[:, None]
            return _columns(_conditional(scorer, prior).mode(cells, _with_weights(scorer, table), means))

        def with_residuals(users: Columns, ratings: Block, tiles: Iterable[pa.Table]) -> Columns:
            return users | residuals_of(scorer, users, ratings, tiles).columns

        solved = folding.with_known(solve)
        if folding.of_users and scorer.drift:
            return solved.map(with_residuals, folding.rows, broadcast_tiles(folding.needed))
        return solved

    def _explainer(self, scorer: Scorer, summary: Summary, items: Sharded[pa.Table]) -> Explainer:
        """An item moves its user's row by its rating and through the prior. The items share the rest evenly."""
        assert isinstance(scorer, PosteriorScorer)
        conditional = _conditional(scorer, scorer.user_prior)
        penalty = np.linalg.inv(conditional.covariance)

        def explain(users: Users, table: pa.Table) -> list[Reasons]:
            cells, rows = known_history(scorer, users, table), scorer.rows(users.table)
            problem = conditional.regression(cells, _with_weights(scorer, table))
            factors, implicit = scorer.factors(table), _implicit_factors(scorer, table) @ penalty

            def of(user: int, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
                rated, targets = cells.indices[cells.span(user)], problem.cells.values[cells.span(user)]
                features, count = problem.features[rated, : len(penalty)], max(len(rated), 1)
                pulls = features.T * (targets + problem.shifts[rated]) + implicit[rated].T / count**0.5
                shares = np.linalg.solve(features.T @ features + penalty, pulls)
                shares += (rows[user] - shares.sum(axis=1))[:, None] / count
                return rated, factors[columns] @ shares[:-1]

            return [Reasons(keyed.ids_of(table), True, of)]

        return explain


def _default_rank(summary: Summary) -> int:
    """With the bias, either fills whole cache lines."""
    return 31 if summary.ratings >= max(300_000, 20 * (summary.users + summary.items)) else 15


def _default_sweeps(summary: Summary) -> int:
    work = summary.ratings + 20 * (summary.users + summary.items)  # a row costs about as much as 20 ratings
    return int(np.clip(100 * (1.5e6 / work) ** 0.5, 40, 100))


def _features(svd: SingularScorer, own: Tables, block: Block) -> Sides:
    """A row's counts, and then the sum of its columns' `_loadings` over the root of their number."""
    sides = (own.users, block.cells.counts), (own.items, own.items["count"].to_numpy())
    return tuple(
        np.hstack([count_features(counts), _loadings(svd, table) * svd.values], dtype=np.float32)
        for table, counts in sides
    )


def _loadings(svd: SingularScorer, table: pa.Table) -> np.ndarray:
    return svd.factors(table) / numbers_of(table, "scale")[:, None]


def _scorer(posterior: Posterior, rank: int, summary: Summary) -> PosteriorScorer:
    def prior(side: int) -> Prior:
        matrices = posterior.coefficients[side][:COUNT_FEATURES], posterior.covariances[side]
        by_count, covariance = (tuple(map(tuple, matrix.tolist())) for matrix in matrices)
        return Prior(tuple(posterior.typical_rows[side].tolist()), by_count, covariance, _FOLDING_DAMPING)

    noise = _FOLDING_NOISE * posterior.noise
    return PosteriorScorer(
        rank=rank, offset=summary.mean, noise=noise, user_prior=prior(USERS), item_prior=prior(ITEMS)
    )


def _learned(svd: SingularScorer, coefficients: Sides, rows: Sides, singular: Tables) -> Learned:
    def columns(side: int, table: pa.Table) -> Columns:
        implicit = _loadings(svd, table) @ coefficients[1 - side][COUNT_FEATURES:]
        return _columns(rows[side][:, :-1]) | {
            "weight": rows[side][:, -1],
            "implicit_factors": vectors(implicit),
        }

    return Learned(columns(USERS, singular.users), columns(ITEMS, singular.items))


def _with_drift(
    scorer: PosteriorScorer, learned: Sharded[Learned], ratings: RatingMatrix
) -> tuple[PosteriorScorer, Sharded[Learned]]:
    """The model with the users' drift, if the log shows any."""
    items = ratings.items.map(lambda counted, own: pa.table(keyed.columns(counted) | own.items), learned)
    users = learned.map(lambda own: own.users)
    drift = fitted_drift(scorer, users, ratings, items)
    if not drift:
        return scorer, learned
    residuals = users.map(partial(residuals_of, scorer), ratings.by_user, broadcast_tiles(items))
    learned = learned.map(lambda own, errors: replace(own, users=own.users | errors.columns), residuals)
    return replace(scorer, drift=drift), learned


def _columns(rows: np.ndarray) -> Columns:
    return {"factors": vectors(rows[:, :-1]), "bias": rows[:, -1]}


def _conditional(scorer: PosteriorScorer, prior: Prior) -> Conditional:
    return Conditional(scorer.offset, scorer.noise, np.array(prior.covariance))


def _with_weights(scorer: PosteriorScorer, table: pa.Table) -> np.ndarray:
    return np.column_stack([scorer.rows(table), numbers_of(table, "weight", 1)]).astype(np.float32)


def _implicit_factors(scorer: PosteriorScorer, table: pa.Table) -> np.ndarray:
    return matrix_of(table["implicit_factors"], scorer.rank + 1)


def _normalised(cells: Csr) -> Csr:
    """Ones, over the root of their number in the row."""
    return cells.with_values(np.repeat(np.maximum(cells.counts, 1) ** -0.5, cells.counts).astype(np.float32))
