"""The columns that every model's items get, whatever the method: popularity, titles and content profiles."""

from dataclasses import dataclass, replace

import pyarrow as pa

from recsys_spark.blocks import keyed
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.blocks.titles import titles_of
from recsys_spark.engine.frames import Frame
from recsys_spark.engine.plan import Sharded
from recsys_spark.fitting.popularity import Popularity
from recsys_spark.fitting.profiles import profile_table
from recsys_spark.fitting.user_file import UserFile
from recsys_spark.scoring.content import PROFILE


@dataclass(frozen=True)
class Descriptions:
    """Tables about one block's own items."""

    listable: tuple[pa.Table, ...] = ()  # an item in one of these joins the model, rated or not
    labels: tuple[pa.Table, ...] = ()  # these only describe the items that it has

    def with_table(self, table: pa.Table) -> "Descriptions":
        if PROFILE[0] in table.column_names:
            return replace(self, listable=(*self.listable, table))
        return replace(self, labels=(*self.labels, table))

    def added_to(self, items: pa.Table) -> pa.Table:
        """The items with the columns that they do not have already."""

        def missing(tables: tuple[pa.Table, ...]) -> list[pa.Table]:
            known = set(items.column_names) - {"id"}
            return [
                table.select([name for name in table.column_names if name not in known]) for table in tables
            ]

        items = keyed.with_counts(items, *missing(self.listable))
        return keyed.joined(keyed.ids_of(items), items, *missing(self.labels))


def describe_items(
    ratings: RatingMatrix,
    popularity: Popularity,
    items: Frame | None,
    profiles: Sharded[Block] | None,
    user_file: UserFile | None,
    earlier: Sharded[pa.Table] | None,
) -> Sharded[Descriptions]:
    """With no item file, the titles and the profiles of an `earlier` model stay."""
    tables = [
        popularity.of(ratings),
        titles_of(items, ratings.blocks),
        profiles.map(profile_table) if profiles else None,
        user_file.lifts(ratings, popularity) if user_file else None,
        earlier.map(_from_item_file) if earlier and items is None else None,
    ]
    descriptions = ratings.items.map(lambda _: Descriptions())
    for table in filter(None, tables):
        descriptions = descriptions.map(Descriptions.with_table, table)
    return descriptions


def _from_item_file(items: pa.Table) -> pa.Table:
    return items.select([name for name in ("id", "title", *PROFILE) if name in items.column_names])
