from typing import TYPE_CHECKING, Any, ClassVar

import click
from pydantic import Field

import recsys_spark as rs
from recsys_spark.cli.commands.holding_out import HoldingOut
from recsys_spark.cli.job import MODEL_HELP, USER_INFO_HELP, Location
from recsys_spark.cli.printing import print_first, print_metrics
from recsys_spark.store.redaction import redact

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class Run(HoldingOut):
    """The main job: a rating log in; a model, top-N lists, their metrics and a report out.

    It holds out the latest rows, fits, scores the lists beside simple rules such as popularity and trending
    items, and then refits on everything.
    """

    name: ClassVar[str] = "run"
    arguments: ClassVar[tuple[str, ...]] = ("ratings",)

    out: Location = Field(
        description="The folder for model/, recommendations/, metrics.json and report.html."
    )
    user_info: Location | None = Field(None, description=USER_INFO_HELP)
    model: str | None = Field(None, description=MODEL_HELP)
    fail_below: str | float | None = Field(
        None,
        description="An NDCG, or `popular` for that of the strongest simple rule. "
        "With worse lists than that, exit with 1 and replace nothing.",
    )

    def prepare(self) -> None:
        from recsys_spark.blocks.splits import Split
        from recsys_spark.workflows.run import check_bar

        rs.recommender(self.model)
        Split.parse(self.split)
        check_bar(self.fail_below)

    def execute(self, spark: "SparkSession") -> None:
        ratings, items = self.read_ratings(spark, self.ratings), self.read_items(spark, self.items)
        files: dict[str, Any] = {"items": items, "user_info": self.read_user_info(spark, self.user_info)}
        try:
            result = rs.run(ratings, self.out, self.model, fail_below=self.fail_below, **files, **self.shared)
        except rs.BelowTheBar as failure:
            print_metrics(failure.metrics, brief=True)
            raise click.ClickException(str(failure)) from None
        print_first(result.recommendations.where("rank <= 5"), ["user", "rank"], rows=15)
        print_metrics(result.metrics, brief=True)
        print(f"\n{result.verdict}\n\nWrote {redact(self.out)}")
