from typing import TYPE_CHECKING, ClassVar

from pydantic import Field, PositiveInt

import recsys_spark as rs
from recsys_spark.cli.job import Job, Location
from recsys_spark.cli.printing import deliver

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class Generate(Job):
    """Write a synthetic rating log with a long tail, tastes, trends, order and repeats."""

    name: ClassVar[str] = "generate"
    reads: ClassVar[bool] = False

    users: PositiveInt = Field(description="The number of users.")
    items: PositiveInt = Field(description="The size of the catalogue.")
    ratings: PositiveInt = Field(description="The number of rows.")
    out: Location = Field(description="A Parquet folder, a .csv or .jsonl file, table:NAME or jdbc:URL.")
    seed: int = Field(0, description="The same seed gives the same log.")
    repeats: float | None = Field(
        None, ge=0, lt=1, description="The chance that a row repeats one of its user's items. Default: 0.15."
    )
    static: bool = Field(
        False, description="Leave out trends, order and repeats: distinct pairs at random times."
    )

    def execute(self, spark: "SparkSession") -> None:
        log = rs.generate(
            spark, self.users, self.items, self.ratings, self.seed, repeats=self.repeats, static=self.static
        )
        deliver(log, ["user", "item"], self.out, self.overwrite)
