from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

import recsys_spark as rs
from recsys_spark.cli.job import USER_INFO_HELP, WHERE_HELP, Ids, Job, Location, Top
from recsys_spark.cli.printing import deliver

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class Recommend(Job):
    """Top-N lists from a saved model, without the items that a user already has."""

    name: ClassVar[str] = "recommend"
    arguments: ClassVar[tuple[str, ...]] = ("model",)

    model: Location
    out: Location | None = Field(
        None, description="A Parquet folder, a .csv or .jsonl file, table:NAME or jdbc:URL. Default: print."
    )
    items: Location | None = Field(
        None, description="An item file in place of the model's own, for titles and rules."
    )
    top: Top = 10
    users: Location | None = Field(
        None, description="A file of the users to serve, known or not. Default: all."
    )
    new_ratings: Location | None = Field(None, description="Ratings to fold in. Their users get the lists.")
    liked: Ids = Field([], description="ID,ID: the items that one new user likes, the oldest first.")
    allow: Location | None = Field(None, description="A file of the only items that may be recommended.")
    deny: Location | None = Field(None, description="A file of items that may not be recommended.")
    where: str | None = Field(None, description=WHERE_HELP)
    most_per: str | None = Field(
        None,
        description="COLUMN=N: at most N items of a list may share a value of that column of the item file.",
    )
    candidates: Location | None = Field(
        None, description="A table of user and item. Each user's list is drawn from their own rows."
    )
    user_info: Location | None = Field(None, description=USER_INFO_HELP)
    keep_seen: bool = Field(False, description="Leave in the items that a user already has.")
    pin: Ids = Field([], description="ID,ID: an editor's items, which lead every list.")
    fallback: Ids = Field([], description="ID,ID: an editor's items, to fill a list before popular ones.")
    diversity: float = Field(
        0, ge=0, le=1, description="From 0 to 1: re-rank for diversity and novelty, at some cost in score."
    )
    explain: bool = Field(False, description="Add the items or terms that contributed most to each score.")

    def prepare(self) -> None:
        from recsys_spark.scoring.rules import parse_quota

        parse_quota(self.most_per)

    def execute(self, spark: "SparkSession") -> None:
        plain = {"liked", "where", "most_per", "keep_seen", "pin", "fallback", "diversity", "explain"}
        with rs.load(spark, self.model) as model:
            kind = model.trained_on.kind  # a few new ratings are too few to tell it from
            new = self.read_ratings(spark, self.new_ratings, "new", kind=kind) if self.new_ratings else None
            options = self.side_options("candidates")
            pairs = rs.read_pairs(spark, self.candidates, **options) if self.candidates else None
            lists = model.recommend(
                self.top,
                new_ratings=new,
                candidates=pairs,
                users=self.read_ids(spark, self.users, "user"),
                allow=self.read_ids(spark, self.allow, "item"),
                deny=self.read_ids(spark, self.deny, "item"),
                items=self.read_items(spark, self.items),
                user_info=self.read_user_info(spark, self.user_info),
                **self.model_dump(include=plain),
            )
        deliver(lists, ["user", "rank"], self.out, self.overwrite)
