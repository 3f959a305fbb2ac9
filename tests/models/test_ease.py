import numpy as np
import pytest
from scipy.linalg import block_diag

import recsys_spark as rs
from recsys_spark.fitting.item_groups import overlapping_groups
from recsys_spark.kernels.sparse import Csr
from tests.logs import lists_of, log_of, predicted, random_matrix

HAS = np.isfinite(random_matrix(4, users=50, items=20)) * 1.0


def by_the_paper(x, penalty):
    inverse = np.linalg.inv(x.T @ x + penalty * np.eye(x.shape[1]))
    return x @ (np.eye(x.shape[1]) - inverse / inverse.diagonal())


@pytest.mark.parametrize("blocks", [1, 3])
def test_scores_agree_with_the_closed_form(local, configure, blocks):
    configure(blocks=blocks)
    with rs.EASE(penalty=5).fit(log_of(local, np.argwhere(HAS), "user long, item long")) as model:
        np.testing.assert_allclose(predicted(model, HAS), by_the_paper(HAS, 5), atol=1e-5)


def test_it_covers_the_most_popular_items(local, configure):
    configure(blocks=2)
    covered = np.sort(np.argsort(-HAS.sum(axis=0), kind="stable")[:8])
    expected = np.zeros(HAS.shape)
    expected[:, covered] = by_the_paper(HAS[:, covered], 5)
    with rs.EASE(penalty=5, most_items=8).fit(
        log_of(local, np.argwhere(HAS), "user long, item long")
    ) as model:
        np.testing.assert_allclose(predicted(model, HAS), expected, atol=1e-5)
        assert lists_of(model.recommend(top=20, keep_seen=True), "source")[0][-1] == "popular"


def test_in_tasks_too_small_for_the_inverse_separate_communities_still_get_exact_weights(either, configure):
    configure(blocks=2, taskMemoryMb=1)
    has = block_diag(*(np.isfinite(random_matrix(seed, 8, 6, density=0.6)) * 1.0 for seed in range(25)))
    with rs.EASE(penalty=5).fit(log_of(either, np.argwhere(has).tolist(), "user long, item long")) as model:
        assert model.settings["group"] == 128 < has.shape[1]
        np.testing.assert_allclose(predicted(model, has), by_the_paper(has, 5), atol=1e-5)


def test_an_item_keeps_its_largest_weights(local):
    weights = np.linalg.lstsq(HAS, by_the_paper(HAS, 5), rcond=None)[0]
    kept = np.abs(weights) >= np.sort(np.abs(weights), axis=0)[-4]
    with rs.EASE(penalty=5, neighbors=4).fit(
        log_of(local, np.argwhere(HAS), "user long, item long")
    ) as model:
        np.testing.assert_allclose(predicted(model, HAS), HAS @ (weights * kept), atol=1e-5)


def test_groups_follow_the_communities_and_each_item_is_in_one_core():
    community = np.random.default_rng(0).permutation(240) % 8
    groups = overlapping_groups(Csr.of_dense(np.float32(community[:, None] == community)), size=90)
    cores = [group.members[: group.core] for group in groups]
    assert sorted(np.concatenate(cores)) == list(range(240))
    assert [len(set(community[core])) for core in cores] == [1] * 8
    assert all(len(set(group.members)) == 90 for group in groups)


@pytest.mark.parametrize("has", [np.eye(12), np.ones((1, 12)), HAS], ids=["identity", "one-user", "random"])
@pytest.mark.parametrize("blocks", [1, 3])
def test_the_smallest_groups_give_finite_scores(local, configure, has, blocks):
    configure(blocks=blocks)
    with rs.EASE(group=2, most_items=11).fit(
        log_of(local, np.argwhere(has), "user long, item long")
    ) as model:
        assert np.isfinite(predicted(model, has)).all()
