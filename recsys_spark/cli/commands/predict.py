from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

import recsys_spark as rs
from recsys_spark.cli.job import Job, Location
from recsys_spark.cli.printing import deliver

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class Predict(Job):
    """A saved model's prediction for each (user, item) row of PAIRS."""

    name: ClassVar[str] = "predict"
    arguments: ClassVar[tuple[str, ...]] = ("model", "pairs")

    model: Location
    pairs: Location
    items: Location | None = Field(None, description="An item file, for titles.")
    out: Location | None = Field(
        None, description="A Parquet folder, a .csv or .jsonl file, table:NAME or jdbc:URL. Default: print."
    )

    def execute(self, spark: "SparkSession") -> None:
        from recsys_spark.ingest.id_lists import read_pairs

        with rs.load(spark, self.model, lazy=True) as model:
            timed = model.scorer.reads_times
            pairs = read_pairs(spark, self.pairs, timed=timed, rejects=self.rejects(), **self.reading)
            deliver(
                self.titled(spark, model.predict(pairs), self.items),
                ["user", "item"],
                self.out,
                self.overwrite,
            )
