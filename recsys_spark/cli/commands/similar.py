from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field

import recsys_spark as rs
from recsys_spark.cli.job import WHERE_HELP, Job, Location
from recsys_spark.cli.printing import deliver
from recsys_spark.errors import InputError
from recsys_spark.neighbors.settings import ItemsOrUsers, SimilarSettings, Using

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


class Similar(Job, SimilarSettings):
    """Find the nearest neighbours of each item or user. SOURCE is a saved model or a rating log."""

    name: ClassVar[str] = "similar"
    arguments: ClassVar[tuple[str, ...]] = ("source",)

    source: Location | None = None
    out: Location | None = Field(
        None, description="A Parquet folder, a .csv or .jsonl file, table:NAME or jdbc:URL. Default: print."
    )
    of: ItemsOrUsers = Field("items", description="Whether to compare items or users.")
    using: Using = Field(
        "auto",
        description="What of a model to compare: its latent factors or content profiles, or its ratings.",
    )
    vectors: Location | None = Field(
        None, description="Your own embeddings, in place of SOURCE: a table of `id` and `vector`."
    )
    queries: Location | None = Field(
        None, description="A table of query vectors, whose neighbours among --vectors are wanted."
    )
    items: Location | None = Field(None, description="An item file, for titles and --where.")
    allow: Location | None = Field(None, description="A file of the only ids that may be neighbours.")
    deny: Location | None = Field(None, description="A file of ids that may not be neighbours.")
    where: str | None = Field(None, description=WHERE_HELP)

    def prepare(self) -> None:
        if (self.source is None) == (self.vectors is None):
            raise InputError("similar needs either a model or a rating log, or else --vectors.")
        if self.queries and not self.vectors:
            raise InputError("--queries goes with --vectors. For one id of a model or a log, pass --to.")
        if self.where and self.of == "users":
            raise InputError("--where is about items, and these lists are of users.")
        self.search()

    def execute(self, spark: "SparkSession") -> None:
        deliver(self._lists(spark), ["id", "rank"], self.out, self.overwrite)

    def _lists(self, spark: "SparkSession") -> "DataFrame":
        from recsys_spark.store.models import is_model

        settings: dict[str, Any] = {name: getattr(self, name) for name in SimilarSettings.model_fields}
        items, side = self.read_items(spark, self.items), self.of.removesuffix("s")
        settings |= {rule: self.read_ids(spark, getattr(self, rule), side) for rule in ("allow", "deny")}
        settings |= {"where": self.where} if self.where is not None else {}
        if self.source is None:
            vectors, queries = (
                rs.read_vectors(spark, path, rejects=self.rejects(role), **self.reading) if path else None
                for path, role in ((self.vectors, ""), (self.queries, "queries"))
            )
            assert vectors is not None
            return rs.similar_vectors(vectors, queries=queries, items=items, **settings)
        if not is_model(spark, self.source):
            if self.using == "vectors":
                raise InputError("--using vectors needs a model, and this is a rating log.")
            return rs.similar(self.read_ratings(spark, self.source), of=self.of, items=items, **settings)
        with rs.load(spark, self.source, lazy=True) as model:
            if self.of == "users":
                return model.similar_users(using=self.using, **settings)
            return model.similar_items(using=self.using, items=items, **settings)
