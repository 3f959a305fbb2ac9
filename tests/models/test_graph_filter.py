import numpy as np
import pytest
from numpy.polynomial import chebyshev

import recsys_spark as rs
from recsys_spark.engine.frames import frame_of
from tests.logs import lists_of, log_of, log_of_matrix, predicted, random_matrix

RATINGS = random_matrix(4, users=90, items=60)
STRENGTHS = np.nan_to_num(RATINGS / np.nanmean(RATINGS))
UNSEEN = np.isnan(RATINGS)  # a user's own items lack the operator's diagonal
SETTINGS = {"flatness": 3, "projection": 0.2, "popularity": 0.3}


def by_the_paper(x, rank, flatness, projection, popularity):
    """ChebyCF, with a dense eigendecomposition."""
    normalised = x / np.sqrt(np.outer(x.sum(axis=1), x.sum(axis=0)))
    eigenvalues, vectors = np.linalg.eigh(normalised.T @ normalised)
    ends = np.cos(np.arange(9) * np.pi / 8)
    plateau = 0.5 - 0.5 * np.sign(ends) * np.abs(ends) ** flatness
    polynomial = chebyshev.chebfit(np.cos((np.arange(9) + 0.5) * np.pi / 9), plateau, 8)
    response = chebyshev.chebval(1 - 2 * eigenvalues, polynomial)
    response[-rank:] += projection
    scales = x.sum(axis=0) ** popularity
    return (x / scales) @ (vectors * response) @ vectors.T * scales


def scores_of(backend, **settings):
    with rs.GraphFilter(**SETTINGS | settings).fit(log_of_matrix(backend, RATINGS)) as model:
        return predicted(model, RATINGS)[UNSEEN]


@pytest.mark.parametrize("blocks", [1, 3])
@pytest.mark.parametrize(("rank", "error"), [(60, 1e-5), (12, 5e-3)])
def test_scores_agree_with_the_polynomial_and_exactly_at_full_rank(local, configure, blocks, rank, error):
    configure(blocks=blocks)
    expected = by_the_paper(STRENGTHS, rank, **SETTINGS)[UNSEEN]
    assert expected.std() > 0.05
    np.testing.assert_allclose(scores_of(local, rank=rank, rounds=12), expected, atol=error)


def test_filling_gives_back_most_of_what_pruning_loses(local):
    whole = scores_of(local, rank=12)
    errors = [np.std(scores_of(local, rank=12, neighbors=5, filling=share) - whole) for share in (0, 1)]
    assert errors[1] < errors[0] / 2


def test_pruning_leaves_each_item_its_largest_entries(local):
    normalised = STRENGTHS / np.sqrt(np.outer(STRENGTHS.sum(axis=1), STRENGTHS.sum(axis=0)))
    scales = STRENGTHS.sum(axis=0) ** SETTINGS["popularity"]
    graph = normalised.T @ normalised * np.outer(1 / scales, scales) * (1 - np.eye(60))
    dropped = (STRENGTHS @ (graph * (graph < np.sort(graph)[:, [-5]])))[UNSEEN]
    lost = scores_of(local, rank=4) - scores_of(local, rank=4, neighbors=5)
    assert lost.mean() > 0.01
    np.testing.assert_allclose(lost, dropped * lost.sum() / dropped.sum(), atol=1e-5)


def test_a_newcomer_with_a_known_users_ratings_gets_their_scores(local):
    rows = [(999, item, RATINGS[0, item]) for item in np.flatnonzero(~UNSEEN[0])]
    with rs.GraphFilter().fit(log_of_matrix(local, RATINGS)) as model:
        fresh = model.recommend(new_ratings=log_of(local, rows, "user long, item long, rating double"))
        assert lists_of(fresh, "score")[999] == pytest.approx(lists_of(model.recommend(), "score")[0])


@pytest.mark.parametrize("liked", [0, 1])
def test_a_log_of_little_but_dislikes_gives_finite_scores(local, liked):
    counts = np.where(np.eye(5) + np.eye(5, k=1), -1.0, np.nan)
    counts[0, 0] = 1 if liked else -1
    metadata = {"rating": {"kind": "counts", "negatives": "dislikes"}}
    with rs.GraphFilter().fit(frame_of(local, log_of_matrix(local, counts).table, metadata)) as model:
        assert np.isfinite(predicted(model, counts)).all() and model.recommend(top=1).count() == 5


def test_the_defaults_follow_the_length_of_the_histories(local):
    def settings(density):
        with rs.GraphFilter().fit(log_of_matrix(local, random_matrix(0, 80, 120, density))) as model:
            return model.settings

    short, long = settings(0.1), settings(0.6)
    assert short["flatness"] < long["flatness"] and short["popularity"] > long["popularity"]
