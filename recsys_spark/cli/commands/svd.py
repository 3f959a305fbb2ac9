from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field

import recsys_spark as rs
from recsys_spark.cli.job import Job, Location
from recsys_spark.cli.printing import print_rows
from recsys_spark.store.redaction import redact

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from recsys_spark.fitting.svd_model import Loading, SVDModel

_FACTORS_SHOWN = 20
_SETTINGS = {"rank", "energy", "max_rank", "missing", "normalise", "values", "solver", "tolerance"}


class Svd(Job):
    """Factor the rating matrix as U Σ Vᵀ, show its spectrum, and save it as a model.

    The model's folder also gets the energy plots and report.html.
    """

    name: ClassVar[str] = "svd"
    arguments: ClassVar[tuple[str, ...]] = ("ratings",)
    saves_model: ClassVar[bool] = True

    ratings: Location
    out: Location = Field(description="The folder for the model.")
    items: Location | None = Field(None, description="An item file, for titles.")
    rank: int | None = Field(
        None, description="Singular values to keep. Default: the 4th root of the ratings."
    )
    energy: float | None = Field(None, description="Or keep the fewest that hold this share of the energy.")
    max_rank: int | None = Field(None, description="The most that --energy may keep. Default: 256.")
    missing: Literal["zero", "user-mean", "item-mean", "baseline"] | None = Field(
        None, description="Imputation: what an unrated cell is taken for. Default: zero."
    )
    normalise: float | None = Field(None, description="The exponent of degree normalisation, such as 0.5.")
    values: Literal["auto", "raw", "log", "ones"] | None = Field(
        None,
        description="The cells: as read, log2(1 + value), or 1. Default: ratings as read, counts by their log.",
    )
    solver: Literal["auto", "rowmatrix", "krylov"] | None = Field(
        None, description="Default: auto, by the shape."
    )
    tolerance: float | None = Field(None, description="Krylov's largest residual, relative to σ².")
    warm_start: Location | None = Field(None, description="An earlier SVD for Krylov to start from.")

    def _method(self) -> Any:
        return rs.SVD(**self.model_dump(include=_SETTINGS, exclude_none=True))

    def prepare(self) -> None:
        self._method()

    def execute(self, spark: "SparkSession") -> None:
        from recsys_spark.workflows.decompose import save_with_report

        ratings, items = self.read_ratings(spark, self.ratings), self.read_items(spark, self.items)
        earlier = rs.load(spark, self.warm_start) if self.warm_start else None
        with self._method().fit(ratings, items, warm_start=earlier) as model:
            save_with_report(model, self.out, self.overwrite)
            _print_spectrum(model)
        print(f"\nWrote {redact(self.out)}")


def _print_spectrum(model: "SVDModel") -> None:
    print(f"\nRank {len(model.singular_values)}, by the {model.details['solver']} solver")
    shares = zip(
        model.singular_values, model.energy, model.energy.cumsum(), model.strongest_items(3), strict=True
    )
    rows = [
        [number, float(value), float(share), float(total), ", ".join(map(_named, items))]
        for number, (value, share, total, items) in enumerate(shares, 1)
    ]
    if len(rows) > _FACTORS_SHOWN + 1:  # model.json has them all
        rows[_FACTORS_SHOWN:-1] = [["…", None, None, None, None]]
    print_rows(["factor", "singular value", "energy", "cumulative", "strongest items"], rows)


def _named(loading: "Loading") -> str:
    return f"{loading.title or loading.item} ({loading.weight:+.2f})"
