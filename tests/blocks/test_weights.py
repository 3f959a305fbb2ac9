"""A cell's time and weight stay with it."""

import numpy as np
import pyarrow as pa
import pytest

import recsys_spark as rs
from recsys_spark.blocks.downsampling import downsampled
from recsys_spark.kernels.ranks import lower_and_higher, order_in_rows
from recsys_spark.kernels.sparse import Csr
from recsys_spark.scoring.users import Users
from tests.logs import log_of, random_matrix, rows_of_matrix

MATRIX = random_matrix(0)


@pytest.fixture(params=[1, 3])
def ratings(request, local):
    """A cell's time spells its two ids, and its weight is half of that."""
    rows = [(user, item, rating, 100 * user + item) for user, item, rating in rows_of_matrix(MATRIX)]
    log = log_of(local, rows, "user long, item long, rating double, time long")
    return rs.RatingMatrix.pack(log, blocks=request.param).weighted(lambda block: block.times / 2)


def assert_in_place(blocks, transposed=False):
    for block in blocks.collect():
        entries = block.entries().transposed() if transposed else block.entries()
        users, items = (
            entries.row_ids.to_numpy()[entries.rows],
            entries.column_ids.to_numpy()[entries.columns],
        )
        assert len(users) and list(entries.times) == list(2 * entries.weights) == list(100 * users + items)


def test_through_a_transpose_a_sample_and_a_choice_of_users(ratings):
    def some_users(block):
        return Users(pa.table({"id": block.row_ids}), block).only(np.array([2, 0])).history

    assert_in_place(ratings.by_item(), transposed=True)
    assert_in_place(ratings.by_item(downsampled(ratings, per_user=4, per_item=8)), transposed=True)
    assert_in_place(ratings.by_user.map(some_users))
    assert_in_place(ratings.where(lambda block: block.cells.values > 2).by_user)


@pytest.mark.parametrize("seed", range(3))
def test_ranks_within_rows_agree_with_numpy(seed):
    rng = np.random.default_rng(seed)
    indptr = np.cumsum([0, *rng.choice([0, 1, 5, 900], 12)])
    keys = rng.integers(0, 40, indptr[-1]).astype(float)
    cells = Csr(indptr, np.zeros(len(keys), np.int32), keys, 1)
    assert list(order_in_rows(cells, keys)) == list(np.lexsort((keys, cells.rows)))
    same_row = cells.rows[:, None] == cells.rows
    expected = [(same_row & compare(keys, keys[:, None])).sum(axis=1) for compare in (np.less, np.greater)]
    np.testing.assert_array_equal(lower_and_higher(cells, keys), expected)
