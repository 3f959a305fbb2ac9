"""What a model keeps of its inputs, beside the log."""

from dataclasses import dataclass, replace

from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.fitting.user_file import UserFile
from recsys_spark.ingest.frames import TableLike, items_frame, user_info_frame
from recsys_spark.scoring.item_file import ItemFile
from recsys_spark.store.models import Revision

_MOST_BATCHES = 1_000


@dataclass(frozen=True)
class Inputs:
    """The two files lie in the model's blocks, and are stored in the scope that is active when they are made."""

    item_file: ItemFile | None = None
    user_file: UserFile | None = None
    batches: tuple[str, ...] = ()  # the fingerprints of the rows of the latest updates
    revision: Revision | None = None  # of the saved model that this one was loaded or updated from
    is_update: bool = False

    @classmethod
    def of(
        cls, ratings: RatingMatrix, items: TableLike | None, user_info: TableLike | None, earlier: "Inputs"
    ) -> "Inputs":
        """For a fit. A file that is not given is the earlier model's."""
        item_file = earlier.item_file if items is None else _item_file(items, ratings)
        inputs = cls(item_file, earlier.user_file if user_info is None else None).stored(ratings.blocks)
        return inputs.with_users(user_info, ratings)

    def stored(self, blocks: int) -> "Inputs":
        """A copy that does not depend on this one's storage."""
        items, users = self.item_file, self.user_file
        return replace(
            self, item_file=items and items.in_blocks(blocks), user_file=users and users.in_blocks(blocks)
        )

    def with_items(self, items: TableLike | None, ratings: RatingMatrix) -> "Inputs":
        """With the rows of this item file, in addition to those that there are."""
        if items is None:
            return self
        newer = _item_file(items, ratings)
        return replace(self, item_file=self.item_file.updated(newer) if self.item_file else newer.stored())

    def with_users(self, user_info: TableLike | None, ratings: RatingMatrix) -> "Inputs":
        """With the rows of this user file, in addition to those that there are."""
        if user_info is None:
            return self
        frame = user_info_frame(user_info, ratings.backend)
        return replace(
            self,
            user_file=self.user_file.updated(frame) if self.user_file else UserFile.learned(frame, ratings),
        )

    def with_batch(self, fingerprint: str) -> "Inputs":
        return replace(self, batches=(*self.batches, fingerprint)[-_MOST_BATCHES:])


def _item_file(items: TableLike, ratings: RatingMatrix) -> ItemFile:
    return ItemFile.read(items_frame(items, ratings.backend), ratings.blocks)
