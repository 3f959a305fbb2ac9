"""Users' content profiles, from those of their items."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import keyed
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.keyed import Columns
from recsys_spark.blocks.summary import Summary
from recsys_spark.kernels.profiles import ridge_weights, strongest
from recsys_spark.kernels.sparse import Csr
from recsys_spark.scoring.content import PROFILE

USER_TERMS = 200
_USERS_AT_ONCE = 2048
_NO_TERMS = pa.array([], pa.string())


def item_weights(cells: Csr, summary: Summary, features: Csr, penalty: float | None) -> Csr:
    """What each of a user's items counts for in their profile.

    It is the rating less the user's mean; or its strength, for counts and for a user whose ratings are all
    alike. With a penalty, those are the targets of a ridge regression on the items' features.
    """
    weights = summary.strength(cells.values)
    if summary.kind == "ratings":
        centred = cells.values - np.repeat(cells.row_sums() / cells.counts.clip(1), cells.counts)
        varied = cells.with_values(np.abs(centred) > 1e-6).row_sums() > 0
        weights = np.where(np.repeat(varied, cells.counts), centred, weights).astype(np.float32)
    cells = cells.with_values(weights)
    return cells if penalty is None else ridge_weights(cells, features, penalty)


def user_profiles(
    cells: Csr, items: pa.Table, summary: Summary, penalty: float | None = None, most: int = USER_TERMS
) -> Columns:
    if not len(cells.values):  # as for most visitors, who must not wait for SciPy
        return keyed.columns_of(Block(_NO_TERMS, _NO_TERMS, cells), *PROFILE)
    profiles = keyed.block_of(items, *PROFILE).in_column_order()
    features = profiles.cells.to_scipy()
    weights = item_weights(cells, summary, profiles.cells, penalty).to_scipy()
    parts = []
    for first in range(0, max(len(cells), 1), _USERS_AT_ONCE):
        sums = Csr.of_scipy((weights[first : first + _USERS_AT_ONCE] @ features).sorted_indices())
        parts.append(keyed.columns_of(replace(profiles, cells=strongest(sums, most)), *PROFILE))
    return {name: pa.concat_arrays([part[name] for part in parts]) for name in PROFILE}
