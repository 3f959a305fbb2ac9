from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field, PositiveInt

import recsys_spark as rs
from recsys_spark.cli.commands.holding_out import HoldingOut
from recsys_spark.cli.job import Location
from recsys_spark.cli.printing import print_metrics
from recsys_spark.evaluation.metrics import Goal
from recsys_spark.ingest.options import ReadOptions
from recsys_spark.store.redaction import redact

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class Tune(HoldingOut):
    """Search a method's hyperparameters, and write the best as a configuration for `train` and `run`.

    The search sees only validation data. The winner is then measured once on the test data.
    """

    name: ClassVar[str] = "tune"
    arguments: ClassVar[tuple[str, ...]] = ("ratings",)

    out: Location = Field(description="The folder for best.toml, trials.json, metrics.json and report.html.")
    model: str = Field(description="A method. Any settings given with it stay fixed: als:iterations=20.")
    metric: Goal = Field("ndcg", description="What to optimise.")
    trials: PositiveInt = Field(30, description="How many settings to try.")
    test: Location | None = Field(
        None, description="Held-out ratings. With them, --split chooses only the validation data."
    )

    def prepare(self) -> None:
        from recsys_spark.blocks.splits import Split
        from recsys_spark.workflows.tune import check_tunable

        check_tunable(rs.recommender(self.model))
        Split.parse(self.split)

    def execute(self, spark: "SparkSession") -> None:
        train, items = self.read_ratings(spark, self.ratings), self.read_items(spark, self.items)
        test = self.read_ratings(spark, self.test, "test") if self.test else None
        search: dict[str, Any] = {
            "metric": self.metric,
            "trials": self.trials,
            "configuration": self._configuration(spark),
        }
        result = rs.tune(self.model, train, test, items=items, out=self.out, **search, **self.shared)
        print_metrics(result.metrics, brief=True)
        best = f"{self.out.rstrip('/')}/best.toml"
        print(
            f"\n{result.verdict}\n\nWrote {redact(self.out)}. Next: recsys-spark run --config {best} --out DIR"
        )

    def _configuration(self, spark: "SparkSession") -> dict[str, Any]:
        """This call's inputs and how it read them, less whatever holds a password."""
        from recsys_spark.store.storage import locate

        options = ReadOptions.of(self.reading)
        given = options.model_dump(exclude_defaults=True)
        reading = {
            key.replace("_", "-"): value for key, value in options.public().items() if value == given[key]
        }
        inputs = {}
        for key, form in (("ratings", options.format), ("items", options.items_format)):
            if (path := getattr(self, key)) and redact(path) == path:
                inputs[key] = path if form == "table" or ":" in path else locate(spark, path).shown
        measuring = self.model_dump(include=self.shared.keys() - {"overwrite"}, exclude_defaults=True)
        return reading | {
            "train": inputs,
            "run": inputs | {k.replace("_", "-"): v for k, v in measuring.items()},
        }
