import logging
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

import recsys_spark as rs
from recsys_spark.cli.job import Job, Location
from recsys_spark.errors import NoRatings
from recsys_spark.store.redaction import redact

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

log = logging.getLogger(__name__)


class Update(Job):
    """Add new rows and items to a saved model, refresh it from a warm start, and replace it.

    Rows that the model has been given before are not counted again, so the job can be retried.
    """

    name: ClassVar[str] = "update"
    arguments: ClassVar[tuple[str, ...]] = ("model", "new_rows")
    saves_model: ClassVar[bool] = True

    model: Location
    new_rows: Location
    out: Location | None = Field(None, description="A folder for the new model. Default: replace MODEL.")
    items: Location | None = Field(None, description="New or changed rows of the item file.")
    user_info: Location | None = Field(None, description="New or changed rows of the user file.")

    @property
    def output(self) -> str:
        return self.out or self.model

    @property
    def works_in_place(self) -> bool:
        return self.output.rstrip("/") == self.model.rstrip("/")

    def execute(self, spark: "SparkSession") -> None:
        from recsys_spark.store.models import model_folder

        with rs.load(spark, self.model) as model:
            try:  # a day's rows are too few to tell their kind from
                rows = self.read_ratings(spark, self.new_rows, "new", kind=model.trained_on.kind)
            except NoRatings as reason:
                log.warning(reason)
                rows = None
            items, user_info = self.read_items(spark, self.items), self.read_user_info(spark, self.user_info)
            updated = model.update(rows, items, user_info=user_info)
        with updated:
            place = model_folder(spark, self.model) if self.works_in_place else self.output
            updated.save(place, self.overwrite or self.works_in_place)
        print(f"Wrote {redact(self.output)}")
