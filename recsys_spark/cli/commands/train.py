from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

import recsys_spark as rs
from recsys_spark.cli.job import MODEL_HELP, USER_INFO_HELP, Job, Location
from recsys_spark.store.redaction import redact

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class Train(Job):
    """Fit a model on every rating, and save it."""

    name: ClassVar[str] = "train"
    arguments: ClassVar[tuple[str, ...]] = ("ratings",)
    saves_model: ClassVar[bool] = True

    ratings: Location
    out: Location = Field(description="The folder for the model.")
    items: Location | None = Field(
        None, description="An item file, for titles, rules and items that nobody has yet."
    )
    user_info: Location | None = Field(None, description=USER_INFO_HELP)
    model: str | None = Field(None, description=MODEL_HELP)
    warm_start: Location | None = Field(
        None,
        description="An earlier model to start from, which may be --out. Its method is the default --model.",
    )

    def prepare(self) -> None:
        rs.recommender(self.model)

    def execute(self, spark: "SparkSession") -> None:
        ratings, items = self.read_ratings(spark, self.ratings), self.read_items(spark, self.items)
        earlier = rs.load(spark, self.warm_start) if self.warm_start else None
        method = earlier.recommender if earlier and not self.model else rs.recommender(self.model)
        user_info = self.read_user_info(spark, self.user_info)
        with method.fit(ratings, items, user_info=user_info, warm_start=earlier) as model:
            model.save(self.out, self.overwrite)
        print(f"Wrote {redact(self.out)}")
