"""The truncated singular value decomposition of the rating matrix."""

import logging
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator
from typing_extensions import Self

from recsys_spark.blocks import keyed
from recsys_spark.blocks.keyed import Columns
from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.blocks.summary import Summary
from recsys_spark.engine.plan import Sharded
from recsys_spark.errors import option
from recsys_spark.fitting.folding import Folding
from recsys_spark.fitting.imputation import Imputation, Margins, Missing
from recsys_spark.fitting.method import Fit, Learned, Range, Rank, Training
from recsys_spark.fitting.model import Model
from recsys_spark.fitting.recommender import Recommender
from recsys_spark.fitting.svd_model import SVDModel
from recsys_spark.ingest.frames import TableLike
from recsys_spark.kernels.sparse import Csr
from recsys_spark.linalg.operator import RowBlock
from recsys_spark.linalg.svd import Solver, SvdOptions, decompose
from recsys_spark.models.baseline import RESIDUAL_BASELINE
from recsys_spark.scoring.explanations import Explainer, Reasons, known_history
from recsys_spark.scoring.factors import SingularScorer
from recsys_spark.scoring.scorer import Scorer
from recsys_spark.scoring.users import Users

log = logging.getLogger(__name__)


class SVD(Recommender):
    """The truncated singular value decomposition R ≈ U Σ Vᵀ. A score is that product's cell.

    With gaps as zeros it is PureSVD (Cremonesi, Koren and Turrin, 2010), which makes good lists. With the
    other imputations it predicts ratings. Degree normalisation is the low-pass filter of Shen et al., 2021.
    A user is folded in as r V Σ⁻¹. An unknown id scores 0, or gets the mean or the biases that are known.
    """

    name: ClassVar[str] = "svd"
    model_class: ClassVar = SVDModel
    centred: ClassVar[bool] = False
    search_space: ClassVar = {"rank": Range(4, 256, log=True)}

    rank: Rank | None = Field(
        default=None, description="Singular values to keep. By default, the 4th root of the ratings."
    )
    energy: float | None = Field(
        default=None, gt=0, le=1, description="Or keep the fewest that hold this share of the energy."
    )
    max_rank: Rank = Field(default=256, description="The most that `energy` may keep.")
    missing: Missing = Field(default="zero", description="Imputation: what an unrated cell is taken for.")
    normalise: float = Field(
        default=0,
        ge=0,
        le=1,
        description="Degree normalisation: each cell is divided by its user's count × its item's count, to this power.",
    )
    values: Literal["auto", "raw", "log", "ones"] = Field(
        default="auto",
        description="The cells: as read, log2(1 + value), or 1. By default, the log of counts.",
    )
    solver: Solver = Field(default="auto", description="rowmatrix for a narrow matrix, and otherwise krylov.")
    tolerance: float = Field(
        default=1e-4, ge=1e-10, lt=1, description="Krylov's largest residual, relative to σ²."
    )
    seed: int = Field(default=0, description="Seed of Krylov's starting vectors.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.rank and self.energy:
            raise ValueError("give a rank or an energy, not both.")
        if self.normalise and (self.missing != "zero" or self.centred):
            raise ValueError("normalise goes only with an svd whose gaps are zeros.")
        if self.values in ("log", "ones") and self.missing != "zero":
            raise ValueError(f"values={self.values} goes only with missing=zero.")
        return self

    if TYPE_CHECKING:

        def fit(
            self,
            ratings: TableLike | RatingMatrix,
            items: TableLike | None = None,
            *,
            user_info: TableLike | None = None,
            warm_start: Model | None = None,
        ) -> SVDModel[Self]: ...

    @property
    def width(self) -> int:
        return 2 * (self.rank or (self.max_rank if self.energy else 64))  # in float64

    def _imputation(self, summary: Summary) -> Imputation:
        by_default = (
            "log" if summary.kind == "counts" and self.missing == "zero" and not self.centred else "raw"
        )
        values = by_default if self.values == "auto" else self.values
        return Imputation(
            self.missing, values, self.normalise, self.centred, summary, RESIDUAL_BASELINE.damping
        )

    def _fit(self, training: Training) -> Fit:
        ratings, summary = training.ratings, training.ratings.summary
        imputation = self._imputation(summary)
        baseline = RESIDUAL_BASELINE.train(Training(ratings)).tables if self.missing == "baseline" else None
        imputed = imputation.apply(ratings, baseline)
        rank = self.rank or (self.max_rank if self.energy else _default_rank(summary))
        wanted = self.energy and self.energy * imputed.energy
        options = SvdOptions(rank, wanted, self.solver, self.tolerance, imputed.noise, self.seed)
        found = decompose(imputed.operator, options, self._guess(training))

        def learned(vectors: tuple[np.ndarray, np.ndarray], margins: tuple[Margins, Margins]) -> Learned:
            return Learned(_columns(vectors[0], margins[0]), _columns(vectors[1], margins[1]))

        scorer = SingularScorer(
            rank=len(found.values),
            values=tuple(found.values.tolist()),
            offset=summary.mean if self.missing == "baseline" else 0,
            mean=summary.mean if self.missing.endswith("mean") else None,
            predicts_ratings=self.missing != "zero",
        )
        details = {
            "singular_values": list(scorer.values),
            "total_energy": imputed.energy,
            "solver": found.solver,
        }
        self._warn_if_short(found.values, imputed.energy)
        return Fit(
            scorer,
            found.vectors.map(learned, imputed.margins),
            details | self._more_details(details, summary),
            {"values": imputation.values} | ({} if self.energy else {"rank": rank}),
        )

    def _more_details(self, details: dict[str, Any], summary: Summary) -> dict[str, Any]:
        return {}

    def _warn_if_short(self, values: np.ndarray, total: float) -> None:
        if (
            self.energy
            and len(values) == self.max_rank
            and values @ values < self.energy * total * (1 - 1e-9)
        ):
            log.warning(
                f"The largest rank, {self.max_rank}, holds {values @ values / total:.1%} of the energy, "
                f"short of {self.energy:.1%}. Raise {option('max_rank')} to go further."
            )

    def _guess(self, training: Training) -> Sharded[np.ndarray] | None:
        if not training.earlier or not isinstance(scorer := training.earlier.scorer, SingularScorer):
            return None
        earlier = training.earlier_rows("items")
        return earlier.map(
            lambda table, own: scorer.factors(keyed.look_up(table, keyed.ids_of(own))), training.ratings.items
        )

    def _fold(self, folding: Folding) -> Sharded[Columns]:
        scorer, imputation, of_users = folding.scorer, self._imputation(folding.summary), folding.of_users
        assert isinstance(scorer, SingularScorer)
        projected = folding.summed(lambda table: Margins.of(table).right.T @ scorer.factors(table))
        shifts = folding.summed(lambda table: Margins.of(table).shift.sum()) if self.centred else 0

        def project(cells: Csr, table: pa.Table) -> Columns:
            others = Margins.of(table)
            own = imputation.margins_of_new(cells, others, of_users, shifts)
            rows = RowBlock(imputation.sparse_part(cells, own, others), own.left)
            return _columns(rows.times(scorer.factors(table), projected) / scorer.values, own)

        return folding.with_known(project)

    def _explainer(self, scorer: Scorer, summary: Summary, items: Sharded[pa.Table]) -> Explainer:
        """A user's row of UΣ is a sum over their items' rows of V. What filled gaps add is the remainder."""
        assert isinstance(scorer, SingularScorer)
        imputation = self._imputation(summary)

        def explain(users: Users, table: pa.Table) -> list[Reasons]:
            own, others, v = Margins.of(users.table), Margins.of(table), scorer.factors(table)
            cells = imputation.sparse_part(known_history(scorer, users, table), own, others)

            def of(user: int, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
                rated, values = cells.indices[cells.span(user)], cells.values[cells.span(user)]
                return rated, v[columns] @ v[rated].T * np.outer(
                    others.scale[columns], own.scale[user] * values
                )

            return [Reasons(keyed.ids_of(table), True, of)]

        return explain


def _default_rank(summary: Summary) -> int:
    """Well short of the full rank, at which the gaps would come back as they were filled."""
    return max(min(round(summary.ratings**0.25), min(summary.users, summary.items) // 8), 2)


def _columns(vectors: np.ndarray, margins: Margins) -> Columns:
    return {"factors": keyed.vectors(vectors), **margins.columns}
