from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

import recsys_spark as rs
from recsys_spark.cli.job import WHERE_HELP, Job, Location, Top
from recsys_spark.cli.printing import deliver

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class Audience(Job):
    """The best users for each item of a saved model, or for one, among those who do not have it."""

    name: ClassVar[str] = "audience"
    arguments: ClassVar[tuple[str, ...]] = ("model",)

    model: Location
    out: Location | None = Field(
        None, description="A Parquet folder, a .csv or .jsonl file, table:NAME or jdbc:URL. Default: print."
    )
    to: str | None = Field(None, description="The one item to find users for. Default: every item.")
    top: Top = 100
    items: Location | None = Field(
        None, description="An item file in place of the model's own, for titles and --where."
    )
    allow: Location | None = Field(None, description="A file of the only items to find users for.")
    deny: Location | None = Field(None, description="A file of items to pass over.")
    where: str | None = Field(None, description=WHERE_HELP)
    keep_seen: bool = Field(False, description="Leave in the users who already have the item.")

    def execute(self, spark: "SparkSession") -> None:
        with rs.load(spark, self.model) as model:
            lists = model.audience(
                self.top,
                allow=self.read_ids(spark, self.allow, "item"),
                deny=self.read_ids(spark, self.deny, "item"),
                items=self.read_items(spark, self.items),
                **self.model_dump(include={"to", "where", "keep_seen"}),
            )
        deliver(lists, ["item", "rank"], self.out, self.overwrite)
