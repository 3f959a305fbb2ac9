"""TF-IDF profiles of items."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import keyed
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.decoding import Log
from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.blocks.merging import with_ids_like
from recsys_spark.blocks.routing import NO_SUM, Payload
from recsys_spark.engine.frames import Frame
from recsys_spark.engine.plan import Sharded
from recsys_spark.fitting.item_terms import item_terms, read_features
from recsys_spark.kernels.profiles import strongest
from recsys_spark.scoring.content import PROFILE

ITEM_TERMS = 100


def item_profiles(
    items: Frame, columns: list[str], ratings: RatingMatrix, most: int = ITEM_TERMS
) -> Sharded[Block] | None:
    """A matrix of items by terms, in the blocks of the ratings; or None if no item has a term.

    TF is a count over the item's largest, and IDF is log(items / items with the term).
    """
    terms, described = item_terms(with_ids_like(read_features(items, columns), item=ratings.layout.item))
    if not terms.tables.map(lambda own: any(map(len, own))).total():
        return None
    with RatingMatrix.pack(Log(terms, "counts"), blocks=ratings.blocks) as counts:

        def weigh(block: Block, holders: Payload) -> Block:
            # Dividing by the largest count would cancel in the scaling to length 1.
            weights = block.cells.values * np.log(described / holders[0])[block.cells.indices]
            return replace(block, cells=strongest(block.with_values(weights).cells, most))

        holders = counts.routes.fetch(counts.items.map(lambda own: (own["count"].to_numpy(), NO_SUM)))
        return counts.by_user.map(weigh, holders).checkpoint()


def profile_table(profiles: Block) -> pa.Table:
    return pa.table({"id": profiles.row_ids, **keyed.columns_of(profiles, *PROFILE)})
