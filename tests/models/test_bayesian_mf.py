"""The sampler against the posterior in closed form, and the model against its formulas and real logs."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import recsys_spark as rs
from recsys_spark.engine.frames import frame_of
from recsys_spark.kernels.hashing import mix
from recsys_spark.kernels.sparse import Csr
from recsys_spark.linalg.gibbs import Chain, Conditional
from tests.logs import (
    DAY,
    learned,
    log_of,
    log_of_matrix,
    predicted,
    random_matrix,
    rows_of_matrix,
    two_genres,
)

COLUMNS = ["user", "item", "rating", "time"]
MATRIX = random_matrix(3, users=60, items=30, density=0.4)


def frame(backend, rows):
    return frame_of(backend, pa.Table.from_pandas(rows, preserve_index=False))


def rmse(model, test, columns=("user", "item", "time")):
    pairs = frame(model.tables.backend, test.filter(columns))
    both = model.predict(pairs).toPandas().merge(test)
    assert len(both) == len(test)
    return np.sqrt(np.mean((both.prediction - both.rating).to_numpy() ** 2))


def split(rows):
    held = np.random.default_rng(0).random(len(rows)) < 0.2
    return rows[~held], rows[held]


def rows_of(model, side):
    return np.column_stack([learned(model, side), learned(model, side, "bias")])


def closed_form(ratings, columns, weights, centre, noise, prior_mean, covariance):
    """The mean and the covariance of a row of factors and a bias, given its columns' rows."""
    features = np.column_stack([columns[:, :-1], np.ones(len(columns))])
    weighted, prior = features.T * weights / noise, np.linalg.inv(covariance)
    spread = np.linalg.inv(prior + weighted @ features)
    return spread @ (prior @ prior_mean + weighted @ (ratings - centre - columns[:, -1])), spread


@pytest.mark.parametrize("heavy", [False, True])
def test_draws_have_the_mean_and_the_covariance_of_the_posterior(heavy):
    rng, copies = np.random.default_rng(0), 20_000
    ratings, columns = (
        rng.uniform(1, 5, 6),
        np.column_stack([rng.normal(size=(6, 3)), rng.uniform(0.5, 2, 6)]),
    )
    prior_mean, covariance = (
        np.array([0.3, -0.2, 0.5]),
        np.array([[1, 0.4, 0], [0.4, 0.5, 0.1], [0, 0.1, 0.2]]),
    )
    keys, cells = (
        mix(np.arange(copies, dtype=np.uint64)),
        Csr.of_dense(np.tile(np.float32(ratings), (copies, 1))),
    )
    chain = Chain.of(Chain.start(np.ones((copies, 3), np.float32), keys))
    chain.prior_means[:], chain.weights[:] = prior_mean, 0.5
    conditional = Conditional(centre=3, noise=0.8, covariance=covariance)
    if heavy:
        sums = conditional.regression(cells.take_rows(np.array([0])), np.float32(columns)).sums()
        draws, errors = conditional.draw_from_sums(sums.repeat(copies, axis=0), chain, keys)
    else:
        draws, errors = conditional.draw(cells, np.float32(columns), chain, keys, steps=4)

    rows, weights = columns[:, :3], columns[:, 3]
    mean, spread = closed_form(ratings, rows, 0.5 * weights, 3, 0.8, prior_mean, covariance)
    np.testing.assert_allclose(draws.mean(axis=0), mean, atol=0.01)
    np.testing.assert_allclose(np.cov(draws.T), spread, atol=0.006)
    np.testing.assert_allclose(0.8 * errors, weights @ (ratings - 3 - 1 - rows.sum(axis=1)) ** 2, rtol=1e-4)


@pytest.fixture(scope="module")
def model(local):
    with rs.BayesianMF(rank=3, implicit_rank=5).fit(log_of_matrix(local, MATRIX)) as model:
        yield model


def test_predictions_follow_the_formula_and_an_unknown_id_is_the_typical_one(model):
    users = np.vstack([rows_of(model, "users"), model.scorer.user_prior.typical])
    items = np.vstack([rows_of(model, "items"), model.scorer.item_prior.typical])
    expected = np.nanmean(MATRIX) + users[:, -1:] + items[:, -1] + users[:, :-1] @ items[:, :-1].T
    np.testing.assert_allclose(predicted(model, expected), expected.clip(1, 5), atol=1e-5)


def test_a_user_is_folded_in_at_the_mode_of_their_posterior(local, model):
    rated, ratings, prior = np.array([1, 4, 9, 20]), np.array([5.0, 1, 4, 2]), model.scorer.user_prior
    by_history = [1, np.log(4)] @ np.array(prior.by_count)
    by_history += learned(model, "items", "implicit_factors")[rated].sum(axis=0) / 2
    prior_mean = np.average([by_history, prior.typical], axis=0, weights=[4, prior.damping])
    columns, weights = rows_of(model, "items")[rated], learned(model, "items", "weight")[rated]
    constants = model.scorer.offset, model.scorer.noise, prior_mean, np.array(prior.covariance)
    new = pd.DataFrame({"user": 999, "item": rated, "rating": ratings})
    with model.fold_in(frame(local, new)) as folded:
        expected, _ = closed_form(ratings, columns, weights, *constants)
        np.testing.assert_allclose(rows_of(folded, "users")[-1], expected, atol=1e-4)
        np.testing.assert_array_equal(rows_of(folded, "users")[:-1], rows_of(model, "users"))


def test_heavy_rows_are_drawn_alike_in_any_number_of_blocks(local, configure, model):
    def fitted(blocks):
        configure(
            blocks=blocks, taskMemoryMb=18 * 24 * model.recommender.width / 2**20
        )  # heavy from 18 ratings
        with model.recommender.fit(log_of_matrix(local, MATRIX)) as heavy:
            return predicted(heavy, MATRIX)

    cells = fitted(1)
    np.testing.assert_allclose(fitted(4), cells, atol=1e-3)
    assert 0 < np.abs(cells - predicted(model, MATRIX)).mean() < 0.08


@pytest.mark.parametrize("scale", [1e-9, 20, 1e9])
def test_the_scale_of_the_ratings_changes_nothing(local, model, scale):
    with model.recommender.fit(log_of_matrix(local, scale * (MATRIX - 3))) as scaled:
        np.testing.assert_allclose(predicted(scaled, MATRIX) / scale + 3, predicted(model, MATRIX), atol=1e-3)


@pytest.mark.parametrize("shape", [(40, 25, 0.3), (1000, 500, 0.02)])
def test_it_finds_planted_tastes_in_few_ratings(local, shape):
    train, test = split(pd.DataFrame(rows_of_matrix(random_matrix(0, *shape)), columns=COLUMNS[:3]))
    with rs.BayesianMF().fit(frame(local, train)) as model:
        assert rmse(model, test) < 0.6 * test.rating.std()


def test_a_warm_start_needs_few_sweeps_and_keeps_the_rank(local, model):
    method, log = rs.BayesianMF(iterations=1, implicit_rank=5), log_of_matrix(local, MATRIX)
    with method.fit(log, warm_start=model) as warm, method.with_settings(rank=3).fit(log) as cold:
        errors = [np.nanstd(predicted(each, MATRIX) - MATRIX) for each in (warm, cold)]
        assert warm.settings["rank"] == 3 and errors[0] < 0.8 * errors[1]
    with pytest.raises(rs.InputError, match="same rank"):
        rs.BayesianMF(rank=4).fit(log, warm_start=model)


def test_a_user_who_rates_at_random_gets_the_least_weight(local):
    matrix = random_matrix(1, users=100, items=60, density=0.6)
    matrix[7] = np.random.default_rng(0).choice([1, 5], 60)
    with rs.BayesianMF(rank=2).fit(log_of_matrix(local, matrix)) as model:
        weights = learned(model, "users", "weight")
    assert weights[7] < 0.5 * np.delete(weights, 7).min()


def test_who_rated_what_tells_a_taste_that_the_ratings_do_not(local):
    """Those who have seen sport like the derby. All of their other ratings are the same as everyone's."""
    rng, rows = np.random.default_rng(0), []
    for user in range(200):
        genre, stars = ("sport", 5.0) if user % 2 else ("opera", 1.0)
        rows += [(f"u{user}", f"{genre}{n}", 3.0) for n in rng.permutation(20)[:8]]
        rows += [(f"u{user}", "derby", stars)] * (user > 1)
    with rs.BayesianMF().fit(log_of(local, rows)) as model:
        pairs = log_of(local, [("u0", "derby"), ("u1", "derby")], "user string, item string")
        opera, sport = (row.prediction for row in sorted(model.predict(pairs).collect()))
    assert opera < 2 and sport > 4


def test_the_reasons_for_a_list_are_the_items_that_were_liked(local):
    rows = [*two_genres(), ("mild", "b0", 5.0), ("mild", "b1", 1.0), ("mild", "b2", 5.0), ("mild", "b3", 5.0)]
    with rs.BayesianMF().fit(log_of(local, rows)) as model:
        (row,) = model.recommend(top=1, users=["mild"], explain=True).collect()
    assert row.item[0] == "b" and {each.reason for each in row.because} == {"b0", "b2", "b3"}


def moody_log(mood):
    """Each user rates on four days, and is kinder or harsher on each by about this much."""
    rng, matrix = np.random.default_rng(0), random_matrix(5, users=150, items=80, density=0.6)
    users, items = np.nonzero(np.isfinite(matrix))
    days = rng.integers(0, 4, len(users))
    ratings = matrix[users, items] + rng.normal(0, mood, (150, 4))[users, days]
    times = 7 * DAY * days + rng.integers(0, 600, len(users))
    return pd.DataFrame({"user": users, "item": items, "rating": ratings.clip(1, 5), "time": times * 1.0})


@pytest.fixture(scope="module")
def moody(local):
    train, test = split(moody_log(0.6))
    with rs.BayesianMF(rank=3).fit(frame(local, train)) as model:
        yield model, train, test


def test_a_time_adds_the_users_smoothed_residuals(local, moody):
    model, train, _ = moody
    own, drift = train[train.user == 4], model.scorer.drift
    user, items = rows_of(model, "users")[4], rows_of(model, "items")
    scores = model.scorer.offset + user[-1] + items[:, -1] + items[:, :-1] @ user[:-1]
    residuals = own.rating - scores[own.item]
    times, expected = [own.time.iloc[0], 7 * DAY + 30, 500 * DAY, -DAY, None], scores[:5].copy()
    for item, time in enumerate(times[:-1]):
        nearness = np.exp(-np.abs(own.time.to_numpy() - time) / np.array(drift.scales)[:, None])
        means = nearness @ (residuals - residuals.mean()) / (nearness.sum(axis=1) + drift.damping)
        expected[item] += means @ drift.weights
    pairs = frame(local, pd.DataFrame({"user": 4, "item": range(5), "time": times}))
    found = model.predict(pairs).toPandas().sort_values("item").prediction
    np.testing.assert_allclose(found, expected.clip(1, 5), atol=1e-4)


def test_times_help_alike_in_blocks_and_after_saving_and_also_a_user_who_is_folded_in(
    local, configure, moody, tmp_path
):
    model, train, test = moody
    assert rmse(model, test) < 0.85 * rmse(model, test, ("user", "item"))
    configure(blocks=3)
    model.recommender.fit(frame(local, train)).save(tmp_path / "model")
    with rs.load(local, tmp_path / "model") as loaded:
        assert rmse(loaded, test) == pytest.approx(rmse(model, test), abs=1e-4)
        twins, asked = (rows[rows.user < 30].eval("user = user + 1000") for rows in (train, test))
        assert rmse(loaded.fold_in(frame(local, twins)), asked) < 1.05 * rmse(model, test[test.user < 30])
        assert np.isfinite(rmse(loaded.fold_in(frame(local, twins.drop(columns="time"))), asked))


def test_a_hybrid_and_an_evaluation_read_the_times(local, moody):
    model, train, test = moody
    metrics = rs.evaluate(
        [model.recommender, "bayesian-mf:rank=3+baseline"], frame(local, train), frame(local, test)
    )
    assert metrics[str(model.recommender)]["rmse"] == pytest.approx(rmse(model, test), abs=1e-5)
    assert metrics["bayesian-mf:rank=3+baseline"]["rmse"] < 0.9 * rmse(model, test, ("user", "item"))


def test_times_that_explain_nothing_are_not_kept(local):
    with rs.BayesianMF(rank=3).fit(frame(local, moody_log(0))) as model:
        assert model.scorer.drift is None and "residuals" not in model.users.columns


@pytest.mark.parametrize(("header", "flags"), [(True, []), (False, []), (True, ["--time", "none"])])
def test_the_command_reads_the_pairs_times(command, moody, tmp_path, header, flags):
    model, _, test = moody
    epoch = 10**9
    shifted = split(moody_log(0.6).eval(f"time = time + {epoch}"))
    model.recommender.fit(frame(model.tables.backend, shifted[0])).save(tmp_path / "model")
    shifted[1].astype({"time": int}).to_csv(tmp_path / "pairs.csv", index=False, header=header)
    status, *_ = command(
        "predict", tmp_path / "model", tmp_path / "pairs.csv", "--out", tmp_path / "out.csv", *flags
    )
    both = pd.read_csv(tmp_path / "out.csv").merge(test)
    expected = rmse(model, test, ("user", "item")) if flags else rmse(model, test)
    assert status == 0 and np.sqrt(np.mean((both.prediction - both.rating) ** 2)) == pytest.approx(
        expected, abs=1e-4
    )


def test_rmse_on_the_five_folds_of_ml_100k_with_and_without_the_times(local, data):
    errors = []
    for k in range(1, 6):
        train, test = (
            pd.read_table(data / f"ml-100k/u{k}.{part}", names=COLUMNS) for part in ("base", "test")
        )
        with rs.BayesianMF().fit(frame(local, train)) as model:
            errors.append((rmse(model, test), rmse(model, test, ("user", "item"))))
    timed, untimed = np.mean(errors, axis=0)
    assert timed <= 0.872 and untimed <= 0.884


@pytest.mark.parametrize(
    ("log", "reading", "share"),
    [
        ("ml-latest-small/ratings.csv", {"header": 0}, 0.95),
        ("filmtrust/ratings.txt", {"sep": " "}, 0.99),
        ("movietweetings/ratings.dat", {"sep": "::", "engine": "python"}, 0.99),
    ],
)
def test_it_beats_als_on_other_logs(local, data, log, reading, share):
    rows = pd.read_csv(data / log, names=COLUMNS, **reading).dropna(axis=1)
    train, test = split(rows.drop_duplicates(["user", "item"]))
    bayesian, als = (rmse(method.fit(frame(local, train)), test) for method in (rs.BayesianMF(), rs.ALS()))
    assert bayesian <= share * als
