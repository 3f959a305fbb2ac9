"""Alternating least squares for implicit feedback."""

from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np
import pyarrow as pa
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from recsys_spark.blocks.keyed import Columns, vectors
from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.blocks.summary import Summary
from recsys_spark.blocks.timeline import Decay
from recsys_spark.fitting.alternating import Alternating, random_start
from recsys_spark.fitting.method import Dislike, Fit, HalfLife, Range, Rank, Training
from recsys_spark.kernels.sparse import Csr
from recsys_spark.linalg.least_squares import ImplicitSolver
from recsys_spark.scoring.factors import FactorScorer

_PLAIN = {"alpha": 3.0, "growth": 0.0, "saturation": 1.0}


class ImplicitALS(Alternating):
    """Matrix factorisation for implicit feedback, over every cell (Hu, Koren and Volinsky, 2008).

    An interaction of strength s, where the log's average is 1, has confidence 1 + alpha·s and preference
    min(s / saturation, 1), so a low rating is a weak sign of liking. Every other cell has confidence 1 and
    preference 0. With a half-life, s fades with the interaction's age. An s below 0, which is a dislike, has
    confidence 1 + alpha·|s| and a preference down to -1. The score is p_u · q_i, and 0 for an unknown user or item.
    The defaults follow the rank and the log. Beside a given penalty, they are alpha 3, growth 0 and saturation 1.
    """

    name: ClassVar[str] = "implicit-als"
    search_space: ClassVar = {
        "rank": Range(8, 256, log=True),
        "alpha": Range(0.3, 40.0, log=True),
        "penalty": Range(1.0, 1000.0, log=True),
        "growth": Range(0.0, 1.0),
    }

    rank: Rank = Field(default=64, description="The number of latent factors per user and item.")
    alpha: NonNegativeFloat | None = Field(
        default=None,
        description="The extra confidence of an average interaction. By default, from 1.5 for long histories "
        "to 10 for short.",
    )
    penalty: NonNegativeFloat | None = Field(
        default=None,
        description="L2 regularization (`regularization` in implicit) of a row with a typical number of ratings. "
        "By default, it follows the log's noise level.",
    )
    growth: float | None = Field(
        default=None,
        ge=0,
        le=1,
        description="How the regularization grows with a row's ratings: 0 not at all, and 1 in proportion, as in "
        "MLlib. By default about 0.2, and up to 1 at a rank that is low for the log.",
    )
    graded: bool = Field(
        default=True, description="Whether a weak interaction has a preference below 1. If not, all have 1."
    )
    saturation: PositiveFloat | None = Field(
        default=None,
        description="The strength from which the preference is 1. By default 0.4, rising to 1 on a dense log; "
        "and 1 with a half-life or a dislike.",
    )
    steps: PositiveInt = Field(default=3, description="Conjugate-gradient steps per row and iteration.")
    seed: int = Field(default=0, description="Seed of the starting values.")
    half_life: HalfLife = None
    dislike: Dislike = None

    @property
    def width(self) -> int:
        return self.rank

    def _fit(self, training: Training) -> Fit:
        defaults = self._defaults(training.ratings) if self.penalty is None else _PLAIN
        chosen = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        if not chosen:
            return super()._fit(training)
        return replace(self.resolved(**chosen)._fit(training), chosen=chosen)

    def _defaults(self, ratings: RatingMatrix) -> dict[str, float]:
        summary = ratings.summary
        # With many ratings for each number to fit, there is little noise to remove. The penalty then serves to
        # keep the popular items from taking up the few factors.
        per_number = summary.ratings / (self.rank * (summary.users + summary.items))
        growth, share = (np.interp(per_number, (1.5, 5), ends) for ends in ((0.2, 1), (0.36, 0.17)))
        sparse = {
            "alpha": np.clip(150 * summary.users / summary.ratings, 1.5, 10),
            "growth": growth,
            "saturation": 0.4 if self.half_life is None and self.dislike is None else 1,
        }
        # Where many users have the typical item, having it says little, and the rating has to speak.
        reach = summary.item_degree / summary.users
        values = {name: float(np.interp(reach, (0.05, 0.3), (sparse[name], _PLAIN[name]))) for name in sparse}
        alpha = values["alpha"] if self.alpha is None else self.alpha
        share *= max(self.rank / 64, 1) ** 0.25
        return values | {"penalty": float(share * (1 + alpha) * self._noise_level(ratings))}

    def _cell_weights(self, summary: Summary) -> Decay | None:
        return summary.decay(self.half_life)

    def _noise_level(self, ratings: RatingMatrix) -> float:
        """The largest singular value of a random matrix. A penalty removes the factors whose value is below it.

        It is √(entries per row) + √(entries per column), here taken for the row and column of a typical entry.
        """
        summary = ratings.summary
        decay = summary.decay(self.half_life)
        faded = ratings.timeline.mean_weight(decay.half_life / 2) ** 0.5 if decay else 1  # root mean square
        return faded * (summary.user_degree**0.5 + summary.item_degree**0.5)

    def _solver(self, summary: Summary) -> ImplicitSolver:
        return ImplicitSolver(
            confidence=partial(self._confidence, summary),
            penalty=self.penalty or 0,
            growth=self.growth or 0,
            typical_count=summary.ratings / (summary.users * summary.items) ** 0.5,
            steps=self.steps,
        )

    def _start(self, of: pa.Array, summary: Summary) -> np.ndarray:
        # About the size at which the two sides end, so that no iteration is spent on scale.
        return random_start(of, self.rank, self.seed, ((1 + (self.penalty or 0)) / summary.users) ** 0.5)

    def _columns(self, rows: np.ndarray, summary: Summary) -> Columns:
        return {"factors": vectors(rows)}

    def _rows(self, table: pa.Table, summary: Summary) -> np.ndarray:
        return self._scorer(summary).factors(table)

    def _scorer(self, summary: Summary) -> FactorScorer:
        return FactorScorer(rank=self.rank)

    def _confidence(self, summary: Summary, cells: Csr) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's confidence less 1, and its confidence × preference."""
        measure = summary.strength_with(self.dislike)
        strength = cells.weighted(measure(cells.values))
        extra = np.abs(strength) * (self.alpha or 0)
        targets = extra + 1
        if self.graded:
            strength /= np.float32(self.saturation or 1)
            targets *= strength.clip(-1, 1, out=strength)
        elif measure.least_liked is not None:
            targets *= np.where(cells.values < np.float32(measure.least_liked), np.sign(strength), 1)
        return extra, targets
