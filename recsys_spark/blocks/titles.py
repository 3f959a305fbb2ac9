"""An item file's titles, in the items' own blocks."""

import pyarrow as pa
from pyspark.sql import DataFrame

from recsys_spark.blocks import keyed
from recsys_spark.blocks.decoding import require_columns
from recsys_spark.blocks.sharded import Sharded


def titles_of(items: DataFrame | None, blocks: int) -> Sharded[pa.Table] | None:
    """`id` and `title`; or None, where there are no titles."""
    if items is None:
        return None
    require_columns(items, "item")
    if "title" not in items.columns:
        return None
    return keyed.distribute(items.select(items["item"].alias("id"), items["title"].cast("string")), blocks)
