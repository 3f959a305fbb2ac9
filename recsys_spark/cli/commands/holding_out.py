from typing import Any, ClassVar

from pydantic import Field

from recsys_spark.cli.job import Job, Location, Top

SPLIT_HELP = (
    "What to hold out: random[:SHARE], per-user[:SHARE], leave-last-out, time[:SHARE|DATE] or k-fold[:K]. "
    "Default: auto, which is time:0.1 on a log with usable times, and otherwise random:0.2."
)


class HoldingOut(Job):
    """The arguments of every command that measures a model on held-out ratings."""

    writes_folder: ClassVar[bool] = True

    ratings: Location
    items: Location | None = Field(None, description="An item file, for titles and for `content`.")
    top: Top = 10
    split: str | None = Field(None, description=SPLIT_HELP)
    seed: int = Field(0, description="The seed of a random split, and of a search.")
    relevant_from: float | None = Field(
        None,
        description="The least held-out value that is a hit. By default, everything but a dislike is: "
        "a rating below the middle of the scale, or a count that nets 0 or less.",
    )
    keep_seen: bool = Field(
        False, description="Let lists hold a user's own items, and count a repeat as a hit."
    )

    @property
    def shared(self) -> dict[str, Any]:
        """The keywords that their workflows all take."""
        return self.model_dump(include={"top", "split", "seed", "relevant_from", "keep_seen", "overwrite"})
