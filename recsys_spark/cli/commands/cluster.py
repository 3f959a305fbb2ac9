from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

import recsys_spark as rs
from recsys_spark.cli.job import Job, Location
from recsys_spark.cli.printing import deliver, print_rows
from recsys_spark.neighbors.settings import ClusterSettings, ItemsOrUsers

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_SHOWN = 100


class Cluster(Job, ClusterSettings):
    """Cluster a saved model's items or users by k-means on the directions of their latent factors."""

    name: ClassVar[str] = "cluster"
    arguments: ClassVar[tuple[str, ...]] = ("model",)

    model: Location
    out: Location | None = Field(
        None,
        description="A Parquet folder, a .csv or .jsonl file, table:NAME or jdbc:URL. Default: print the clusters.",
    )
    of: ItemsOrUsers = Field("items", description="Whether to cluster items or users.")

    def execute(self, spark: "SparkSession") -> None:
        from recsys_spark.neighbors.clusters import SUMMARY_COLUMNS

        with rs.load(spark, self.model, lazy=True) as model:
            found = rs.cluster(model, self.clusters, of=self.of, seed=self.seed)
        rows = found.rows()
        print_rows(SUMMARY_COLUMNS, rows[:_SHOWN])
        if len(rows) > _SHOWN:
            print("…")
        if self.out:
            deliver(found.members, ["cluster", "id"], self.out, self.overwrite)
