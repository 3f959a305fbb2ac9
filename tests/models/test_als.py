import numpy as np
import pytest
from scipy.optimize import lsq_linear

import recsys_spark as rs
from recsys_spark.blocks.grid import SmallGrid
from tests.logs import learned, lists_of, log_of, log_of_matrix, predicted, random_matrix

MATRIX = random_matrix(1)
KNOWN = ~np.isnan(MATRIX)


def test_each_user_solves_the_ridge_regression_on_the_items(local):
    with rs.ALS(rank=3, penalty=0.5, iterations=2, steps=20).fit(log_of_matrix(local, MATRIX)) as model:
        p, q = learned(model, "users"), learned(model, "items")
        user_bias, item_bias = learned(model, "users", "bias"), learned(model, "items", "bias")
    mean, unit = np.nanmean(MATRIX), np.nanstd(MATRIX)
    for user, known in enumerate(KNOWN):
        features = np.column_stack([q[known] / unit**0.5, np.ones(known.sum())])
        targets = (MATRIX[user, known] - mean - item_bias[known]) / unit
        best = np.linalg.solve(
            features.T @ features + 0.5 * known.sum() ** 0.5 * np.eye(4), features.T @ targets
        )
        np.testing.assert_allclose([*p[user] / unit**0.5, user_bias[user] / unit], best, atol=1e-4)


@pytest.mark.parametrize("settings", [{}, {"growth": 0.7, "saturation": 0.5}], ids=str)
def test_each_user_solves_the_weighted_regression_on_every_cell(local, settings):
    method = rs.ImplicitALS(rank=4, alpha=2, penalty=1.5, iterations=2, steps=20, **settings)
    with method.fit(log_of_matrix(local, MATRIX)) as model:
        p, q = learned(model, "users"), learned(model, "items")
    strength = np.nan_to_num(MATRIX / np.nanmean(MATRIX))
    preferences = (strength / settings.get("saturation", 1)).clip(max=1)
    penalties = 1.5 * (KNOWN.sum(1) / KNOWN.sum() * KNOWN.size**0.5) ** settings.get("growth", 0)
    for row, confidence, liked, penalty in zip(p, 1 + 2 * strength, preferences, penalties, strict=True):
        best = np.linalg.solve(q.T * confidence @ q + penalty * np.eye(4), q.T @ (confidence * liked))
        np.testing.assert_allclose(row, best, atol=1e-4)


def test_at_a_low_rank_the_default_penalty_is_smaller_and_grows_faster_with_a_rows_ratings(local):
    log = log_of_matrix(local, random_matrix(0, users=400, items=400, density=0.05))
    with rs.ImplicitALS(rank=2).fit(log) as low, rs.ImplicitALS(rank=32).fit(log) as high:
        assert low.settings["growth"] > 0.8 > 0.3 > high.settings["growth"]
        assert low.settings["penalty"] < high.settings["penalty"]


def test_baseline_biases_are_damped_means_of_the_residuals(local):
    with rs.Baseline(damping=3, iterations=30).fit(log_of_matrix(local, MATRIX)) as model:
        users, items = learned(model, "users", "bias"), learned(model, "items", "bias")
    centred = MATRIX - np.nanmean(MATRIX)
    np.testing.assert_allclose(users, np.nansum(centred - items, 1) / (KNOWN.sum(1) + 3), atol=1e-5)
    np.testing.assert_allclose(items, np.nansum(centred - users[:, None], 0) / (KNOWN.sum(0) + 3), atol=1e-5)


@pytest.mark.parametrize("blocks", [1, 3])
def test_a_planted_low_rank_matrix_is_recovered(local, configure, blocks):
    configure(blocks=blocks)
    rng = np.random.default_rng(2)
    truth = rng.normal(size=(60, 2)) @ rng.normal(size=(2, 40))
    shown = np.where(rng.random(truth.shape) < 0.6, truth, np.nan)
    with rs.ALS(rank=2, penalty=1e-3, iterations=12).fit(log_of_matrix(local, shown)) as model:
        errors = predicted(model, truth) - truth.clip(np.nanmin(shown), np.nanmax(shown))
    assert np.sqrt(np.mean(errors**2)) < 0.02


@pytest.mark.parametrize(
    "method", [kind(rank=4, iterations=2) for kind in (rs.ALS, rs.ImplicitALS, rs.GradientMF)], ids=str
)
def test_heavy_rows_and_many_blocks_give_the_same_factors(local, configure, method):
    matrix = MATRIX.copy()
    matrix[3], matrix[:, 5], matrix[:, 6] = 4, 2, 5  # a user with everything, and items that everyone has
    log = log_of_matrix(local, matrix)
    with method.fit(log) as model:
        expected = learned(model, "users"), learned(model, "items")
    for blocks, task_memory in ((7, 1024), (9, 1024), (1, 0.0017), (3, 0.0017)):
        configure(blocks=blocks, taskMemoryMb=task_memory)
        with rs.RatingMatrix.pack(log) as ratings, method.fit(ratings) as model:
            grid = ratings.grid(method.width)
            assert isinstance(grid, SmallGrid) == (blocks == 9)
            heavy = [
                sum(side.map(lambda s: len(s.heavy_rows)).collect()) for side in (grid.users, grid.items)
            ]
            assert min(heavy) >= 1 if task_memory < 1 else heavy == [0, 0]
            np.testing.assert_allclose(learned(model, "users"), expected[0], atol=1e-3)
            np.testing.assert_allclose(learned(model, "items"), expected[1], atol=1e-3)


def test_a_hundred_iterations_need_no_checkpoint_folder(spark):
    rows = [("a", "x", 5.0), ("a", "y", 1.0), ("b", "x", 4.0), ("b", "z", 2.0), ("c", "y", 3.0)]
    with rs.ALS(iterations=100).fit(log_of(spark, rows)) as model:
        assert np.isfinite(learned(model, "users")).all()
    assert spark.sparkContext.getCheckpointDir() is None


@pytest.mark.parametrize("kind", [rs.ALS, rs.ImplicitALS])
@pytest.mark.parametrize("matrix", [np.where(np.eye(10), 1, np.nan), MATRIX], ids=["identity", "random"])
def test_no_penalty_and_a_rank_above_the_items_give_finite_factors(local, kind, matrix):
    with kind(rank=30, penalty=0, iterations=30).fit(log_of_matrix(local, matrix)) as model:
        assert np.isfinite(learned(model, "users")).all() and np.isfinite(learned(model, "items")).all()
        assert np.isfinite(predicted(model, matrix)).all()


def test_predictions_are_clipped_while_lists_go_by_the_unclipped_score(local):
    rows = [("kind", "dull", 5.0), ("harsh", "dull", 1.0), ("harsh", "good", 3.0), ("harsh", "great", 5.0)]
    with rs.Baseline(damping=0, iterations=40).fit(log_of(local, rows)) as model:
        lists = model.recommend()
        pairs = log_of(local, [("kind", "good"), ("kind", "great")], "user string, item string")
        assert [row.prediction for row in model.predict(pairs).collect()] == [5, 5]
    assert lists_of(lists) == {"kind": ["great", "good"]}
    assert lists_of(lists, "score")["kind"] == pytest.approx([9, 7], abs=1e-3)


@pytest.mark.parametrize("method", [rs.ALS(), rs.ImplicitALS(rank=8)], ids=str)
def test_the_scale_of_the_ratings_does_not_change_the_lists(local, method):
    with (
        method.fit(log_of_matrix(local, MATRIX)) as stars,
        method.fit(log_of_matrix(local, MATRIX * 5 - 15)) as wide,
    ):
        assert lists_of(stars.recommend(3)) == lists_of(wide.recommend(3))


@pytest.mark.parametrize(
    ("spelling", "message"),
    [
        ("asl", "nearest is 'als'"),
        ("als:rnak=3", "nearest is 'rank'"),
        ("als:rank=0", "rank: Input should be greater than or equal to 1"),
        ("als:rank=5000", "less than or equal to 1024"),
        ("als:penalty=nan", "finite"),
        ("als:rank", "give each setting once"),
    ],
)
def test_a_wrong_spelling_is_refused_with_its_cause(spelling, message):
    with pytest.raises(rs.InputError, match=message):
        rs.recommender(spelling)


@pytest.mark.parametrize("kind", [rs.ALS, rs.NMF, rs.ImplicitALS])
def test_the_reported_loss_is_the_penalised_error_and_falls(local, kind):
    with kind(rank=3, penalty=0.5, iterations=5).fit(log_of_matrix(local, MATRIX)) as model:
        p, q, loss = learned(model, "users"), learned(model, "items"), model.details["loss"]
        if kind is rs.ImplicitALS:
            strength = np.nan_to_num(MATRIX / np.nanmean(MATRIX))
            total = ((1 + 3 * strength) * (strength.clip(max=1) - p @ q.T) ** 2).sum() + 0.5 * (
                (p**2).sum() + (q**2).sum()
            )
        else:
            a, b, unit = learned(model, "users", "bias"), learned(model, "items", "bias"), np.nanstd(MATRIX)
            total = np.nansum((MATRIX - np.nanmean(MATRIX) - a[:, None] - b - p @ q.T) ** 2) / unit**2
            for factors, bias, counts in ((p, a, KNOWN.sum(1)), (q, b, KNOWN.sum(0))):
                total += 0.5 * counts**0.5 @ ((factors**2).sum(1) / unit + bias**2 / unit**2)
    assert loss[-1] == pytest.approx(total / KNOWN.sum(), rel=1e-4) and loss == sorted(loss, reverse=True)


def test_nmf_solves_each_user_with_no_negative_factor(local):
    with rs.NMF(rank=4, penalty=0.3, steps=200).fit(log_of_matrix(local, MATRIX)) as model:
        p, q, item_bias = learned(model, "users"), learned(model, "items"), learned(model, "items", "bias")
    mean, unit = np.nanmean(MATRIX), np.nanstd(MATRIX)
    assert p.min() == q.min() == 0 and p.max() > 0.1
    for user, known in enumerate(KNOWN):
        features = np.column_stack([q[known] / unit**0.5, np.ones(known.sum())])
        system = np.vstack([features, (0.3 * known.sum() ** 0.5) ** 0.5 * np.eye(5)])
        targets = np.pad((MATRIX[user, known] - mean - item_bias[known]) / unit, (0, 5))
        best = lsq_linear(system, targets, ([0, 0, 0, 0, -np.inf], np.inf), "bvls").x
        np.testing.assert_allclose(p[user] / unit**0.5, best[:4], atol=1e-3)


def test_gradient_descent_reaches_the_loss_that_als_does(local):
    log = log_of_matrix(local, MATRIX)
    with (
        rs.GradientMF(rank=3, iterations=100).fit(log) as descent,
        rs.ALS(rank=3, iterations=40).fit(log) as als,
    ):
        assert descent.details["loss"][-1] == pytest.approx(als.details["loss"][-1], rel=0.01)
        assert descent.details["loss"][0] > 1.05 * descent.details["loss"][-1]
