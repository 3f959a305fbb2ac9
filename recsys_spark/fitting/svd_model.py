"""A fitted SVD or PCA, which can also show its decomposition."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from recsys_spark.fitting.model import Model
from recsys_spark.fitting.model_state import M
from recsys_spark.scoring.factors import SingularScorer
from recsys_spark.scoring.fitted import Tables


@dataclass(frozen=True)
class Loading:
    """An item's entry in one column of V."""

    item: object
    title: str | None
    weight: float


class SVDModel(Model[M]):
    """A fitted SVD or PCA, which also shows its decomposition."""

    @property
    def scorer(self) -> SingularScorer:
        assert isinstance(self._trained.scorer, SingularScorer)
        return self._trained.scorer

    @property
    def singular_values(self) -> np.ndarray:
        """The diagonal of Σ, from the largest."""
        return np.array(self.scorer.values)

    @property
    def energy(self) -> np.ndarray:
        """Each squared singular value's share of the sum of all squared cells."""
        return self.singular_values**2 / self.details["total_energy"]

    @property
    def u(self) -> DataFrame:
        """The rows of U, as `user, factors`."""
        return self._factors("user", lambda own: own.users)

    @property
    def v(self) -> DataFrame:
        """The rows of V, as `item, factors`."""
        scorer = self.scorer
        return self._factors("item", lambda own: scorer.known_items(own.items))

    def _factors(self, name: str, rows: Callable[[Tables], pa.Table]) -> DataFrame:
        return self._frame(lambda own: rows(own).select(["id", "factors"]).rename_columns([name, "factors"]))

    def strongest_items(self, top: int = 5) -> list[list[Loading]]:
        """For each factor, the items with the largest entries of either sign, the largest first."""
        scorer = self.scorer

        def strongest(table: pa.Table) -> np.ndarray:
            """Entries that differ only by rounding go by id."""
            return np.argsort(-np.abs(scorer.factors(table)).round(6), axis=0, kind="stable")[:top]

        def candidates(own: Tables) -> pa.Table:
            table = scorer.known_items(own.items)
            return table.take(np.unique(strongest(table)))

        table = pa.concat_tables(self.tables.map(candidates).collect()).sort_by("id")
        rows = table.to_pylist()
        return [
            [Loading(rows[n]["id"], rows[n].get("title"), rows[n]["factors"][factor]) for n in best]
            for factor, best in enumerate(strongest(table).T)
        ]
