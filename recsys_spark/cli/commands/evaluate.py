from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field

import recsys_spark as rs
from recsys_spark.cli.commands.holding_out import HoldingOut
from recsys_spark.cli.job import MODEL_HELP, USER_INFO_HELP, Location
from recsys_spark.cli.printing import print_metrics
from recsys_spark.errors import InputError
from recsys_spark.store.redaction import redact

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class Evaluate(HoldingOut):
    """Compare models on held-out ratings, beside popularity, trending items and the baseline."""

    name: ClassVar[str] = "evaluate"
    arguments: ClassVar[tuple[str, ...]] = ("ratings",)

    out: Location = Field(description="The folder for metrics.json and report.html.")
    user_info: Location | None = Field(None, description=USER_INFO_HELP)
    model: list[str] = Field([], description=f"{MODEL_HELP} May be repeated.")
    test: Location | None = Field(None, description="Held-out ratings, in place of a split.")
    lists: Location | None = Field(
        None,
        description="A table of user, item, and rank or score, made elsewhere from RATINGS. Needs --test.",
    )

    def prepare(self) -> None:
        from recsys_spark.workflows.compare import check_split

        if not self.model and not self.lists:
            raise InputError("evaluate needs --model or --lists. See: recsys-spark evaluate --help")
        for spec in self.model:
            rs.recommender(spec)
        check_split(self.split, bool(self.test), bool(self.lists), self.seed)

    def execute(self, spark: "SparkSession") -> None:
        from recsys_spark.ingest.id_lists import read_lists

        train, items = self.read_ratings(spark, self.ratings), self.read_items(spark, self.items)
        test = self.read_ratings(spark, self.test, "test") if self.test else None
        lists = {"lists": read_lists(spark, self.lists, **self.side_options("lists"))} if self.lists else None
        files: dict[str, Any] = {"items": items, "user_info": self.read_user_info(spark, self.user_info)}
        metrics = rs.evaluate(self.model, train, test, lists=lists, out=self.out, **files, **self.shared)
        print_metrics(metrics)
        print(f"\n{metrics.verdict}\n\nWrote {redact(self.out)}")
