import numpy as np
import pytest

import recsys_spark as rs
from recsys_spark.fitting import blending
from recsys_spark.models import hybrid
from tests.logs import lists_of, log_of_matrix, predicted, random_matrix

MATRIX = random_matrix(9, users=80, items=40)
PARTS = [rs.ALS(rank=2), rs.ItemKNN(), rs.SVD(rank=3), rs.Popular()]


def list_scores(model):
    scores = np.zeros(MATRIX.shape)
    for row in model.recommend(top=40, keep_seen=True).collect():
        if row.source == model.recommender.name:
            scores[row.user, row.item] = row.score
    return scores


def test_a_hybrid_is_the_weighted_sum_of_its_parts(local):
    with rs.RatingMatrix.pack(log_of_matrix(local, MATRIX)) as ratings:
        blend, parts = rs.Hybrid(parts=PARTS).fit(ratings), [part.fit(ratings) for part in PARTS]
        scorer = blend.scorer
        expected = sum(
            weight * list_scores(part) for weight, part in zip(scorer.list_weights, parts, strict=True)
        )
        np.testing.assert_allclose(list_scores(blend), expected, atol=1e-4)

        each = np.array([predicted(part, MATRIX) for part in parts[:2]])
        unclipped = ((each > 1) & (each < 5)).all(axis=0)
        assert scorer.rating_weights[2:] == (0, 0)
        expected = scorer.intercept + np.tensordot(scorer.rating_weights[:2], each, 1)
        np.testing.assert_allclose(
            predicted(blend, MATRIX)[unclipped], expected.clip(1, 5)[unclipped], atol=1e-4
        )


def test_the_weights_find_the_part_that_knows():
    rng = np.random.default_rng(0)
    hits, ratings = rng.random((300, 40)) < 0.1, rng.normal(3, 1, 5000)
    scores = np.stack([1000 * rng.random(hits.shape), hits + rng.normal(0, 0.3, hits.shape)], axis=-1)
    predictions = np.column_stack([rng.normal(3, 1, 5000), ratings + rng.normal(0, 0.1, 5000)])
    evidence = blending.Evidence(scores, np.ones_like(hits), hits, hits.sum(1), predictions, ratings)
    noise, signal = blending.list_weights(evidence, [True, True])
    assert 1000 * noise < 0.3 * signal
    weights, intercept = blending.rating_weights(evidence, [True, True], mean=3)
    assert [*weights, intercept] == pytest.approx([0, 1, 0], abs=0.05)


def test_a_named_part_that_is_a_little_behind_on_the_sample_keeps_a_share_whatever_its_scale():
    rng = np.random.default_rng(0)
    hits = rng.random((2000, 60)) < 0.05
    shared = hits + rng.normal(0, 1, hits.shape)
    ahead, behind = shared, shared + rng.normal(0, 0.7, hits.shape)
    scores = np.stack([ahead, behind / 1000, rng.random(hits.shape)], axis=-1)
    evidence = blending.Evidence(scores, np.ones_like(hits), hits, hits.sum(1), np.empty((0, 3)), np.empty(0))
    weights = blending.list_weights(evidence, [True] * 3, named=True) * scores.std(axis=(0, 1))
    assert weights[1] > 0.1 * weights.sum() > weights[2]


def test_on_a_large_log_the_held_out_ratings_are_folded_back_in(local, monkeypatch):
    monkeypatch.setattr(hybrid, "_REFIT_FROM", 1)
    with rs.Hybrid(effort="fast").fit(log_of_matrix(local, MATRIX)) as model:
        lists = model.recommend(top=3)
        assert sorted((row.id, row["count"]) for row in model.items.collect()) == list(
            enumerate(np.isfinite(MATRIX).sum(0))
        )
    assert all(
        np.isnan(MATRIX[user, items]).all() and len(items) == 3 for user, items in lists_of(lists).items()
    )
    assert {row.source for row in lists.collect()} == {"hybrid"}


def test_a_plus_joins_parts_and_the_spelling_round_trips():
    method = rs.recommender("svd:rank=64+als:penalty=1e+1+item-knn")
    assert (
        method.parts == (rs.SVD(rank=64), rs.ALS(penalty=10), rs.ItemKNN())
        and rs.recommender(str(method)) == method
    )
    with pytest.raises(rs.InputError, match="nearest is 'svd'"):
        rs.recommender("als+svdd")
