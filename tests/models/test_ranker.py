"""The default model predicts what comes next, and keeps what is disliked down."""

import numpy as np
import pyarrow as pa
import pytest

import recsys_spark as rs
from recsys_spark.engine.frames import frame_of
from recsys_spark.fitting.ranking_examples import CutExamples
from recsys_spark.kernels.softmax_network import Examples, fit_linear, fit_network
from tests.logs import DAY, TIMED, drifting_rows, lists_of, log_of, log_of_matrix, predicted, random_matrix

ROWS = drifting_rows(0)


@pytest.fixture(scope="module")
def model(local):
    with rs.Ranker().fit(log_of(local, ROWS, TIMED)) as model:
        yield model


def test_it_is_the_default_and_beats_what_knows_only_time_or_only_taste(local):
    metrics = rs.evaluate([rs.recommender(None), "implicit-als"], log_of(local, ROWS, TIMED))
    assert metrics["ranker"]["ndcg"] > 1.3 * max(
        metrics[name]["ndcg"] for name in ("trending", "implicit-als")
    )


def test_a_new_user_gets_what_is_trending(model):
    (listed,) = lists_of(model.recommend(top=6, users=["stranger"])).values()
    assert min(int(item.partition("-")[2]) for item in listed) >= 80


def test_lists_are_the_best_scores_and_do_not_depend_on_the_tiles(local, model, configure):
    users = [f"u{n}" for n in range(30)]
    lists = model.recommend(top=5, users=users)
    pairs = log_of(local, [(row.user, row.item) for row in lists.collect()], "user string, item string")
    scores = {(row.user, row.item): row.prediction for row in model.predict(pairs).collect()}
    assert [row.score for row in lists.collect()] == pytest.approx(
        [scores[row.user, row.item] for row in lists.collect()], abs=1e-4
    )
    configure(taskMemoryMb=2)
    assert lists_of(model.recommend(top=5, users=users)) == lists_of(lists)


def test_rules_bind_the_candidates_so_lists_stay_full(model):
    allowed = [f"g1-{n}" for n in range(40)]
    lists = lists_of(model.recommend(top=10, users=["u0"], allow=allowed, deny=allowed[:5]))
    assert len(lists["u0"]) == 10 and set(lists["u0"]) < set(allowed[5:])
    assert len(lists_of(model.recommend(top=150, users=["u0"]))["u0"]) == 150


def test_a_fold_in_moves_time_on_and_counts_popularity_again(local, model):
    today = [(f"visitor{n}", "g0-5", 1.0, 120 * DAY) for n in range(25)]
    with model.fold_in(log_of(local, today, TIMED)) as folded:
        assert lists_of(folded.recommend(top=1, users=["stranger"])) == {"stranger": ["g0-5"]}


def test_a_warm_start_keeps_the_network_until_the_log_has_grown(local, model):
    with rs.Ranker().fit(log_of(local, ROWS[:-50], TIMED), warm_start=model) as nightly:
        assert nightly.scorer.network == model.scorer.network
    with rs.Ranker(cuts=1).fit(log_of(local, drifting_rows(0, users=600), TIMED), warm_start=model) as grown:
        assert grown.scorer.network.learned_from > model.scorer.network.learned_from


def test_a_run_learns_its_network_once_on_a_large_log_and_twice_on_a_small_one(local, monkeypatch, tmp_path):
    def learned_from(name):
        rs.run(log_of(local, ROWS, TIMED), tmp_path / name)
        with rs.load(local, tmp_path / name) as model:
            return model.scorer.network.learned_from / model.trained_on.ratings

    assert learned_from("small") == 1
    monkeypatch.setattr("recsys_spark.models.ranker._PAIRS_TO_LEARN_FROM", 2000)
    assert learned_from("large") == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("seed", range(2))
def test_no_row_after_a_cut_reaches_its_features(local, monkeypatch, seed):
    """The latest rows get other items and ratings. The same users then have the same candidates and features."""
    rng = np.random.default_rng(seed)
    rows = sorted(
        ((*row[:2], float(rng.integers(3, 6)), row[3]) for row in drifting_rows(seed, 120)),
        key=lambda r: r[3],
    )
    rows[0] = (*rows[0][:2], 1.0, rows[0][3])
    kept = len(rows) - round(len(rows) / 9)
    changed = rows[:kept] + [
        (user, rng.choice([item, "novelty"]), 5.0, time) for user, item, _, time in rows[kept:]
    ]
    seen, sample = [], CutExamples.of

    def spy(scorer, tables, *more):
        seen.append((scorer, [(own.users.to_pydict(), own.items.to_pydict()) for own in tables.collect()]))
        return sample(scorer, tables, *more)

    monkeypatch.setattr(CutExamples, "of", spy)
    with (
        rs.Ranker(cuts=1).fit(log_of(local, rows, TIMED)) as one,
        rs.Ranker(cuts=1).fit(log_of(local, changed, TIMED)) as other,
    ):
        assert seen[0] == seen[1] and one.scorer.network != other.scorer.network


def test_its_ratings_are_those_of_als(local):
    matrix = random_matrix(3)
    with (
        rs.Ranker().fit(log_of_matrix(local, matrix)) as model,
        rs.ALS().fit(log_of_matrix(local, matrix)) as als,
    ):
        np.testing.assert_allclose(predicted(model, matrix), predicted(als, matrix), atol=1e-6)


@pytest.mark.parametrize("method", [rs.Ranker(), rs.Hybrid(effort="fast")], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_users_with_opposite_tastes_get_their_own_genre(local, method, seed):
    """Everyone rates both genres equally often, so only the values tell them apart."""
    rng, genres = np.random.default_rng(seed), ("comedy", "horror")
    rows = [
        (f"{loved}{user}", f"{genre}{item}", 5.0 if genre == loved else 1.0)
        for loved in genres
        for user in range(30)
        for genre in genres
        for item in rng.choice(20, 10, replace=False)
    ]
    with method.fit(log_of(local, rows)) as model:
        assert np.mean([row.item[:6] == row.user[:6] for row in model.recommend(top=5).collect()]) > 0.95


@pytest.mark.parametrize(("down", "up"), [(-1.0, 1.0), (0.0, 1.0), (1.0, 5.0)])
def test_an_item_that_everyone_dislikes_is_last(local, down, up):
    rng = np.random.default_rng(0)
    rows = [
        (f"u{user}", f"g{user % 3}-{item}", up)
        for user in range(60)
        for item in rng.choice(12, 5, replace=False)
    ]
    rows += [(f"u{user}", "flop", down) for user in range(45)]
    with rs.Ranker().fit(log_of(local, rows)) as model:
        lists = lists_of(model.recommend(top=40, users=["stranger", *(f"u{n}" for n in range(45, 60))]))
    assert {items[-1] for items in lists.values()} == {"flop"}


@pytest.mark.parametrize("spec", ["ranker", "trending", "implicit-als", "item-knn", "ease"])
def test_events_with_a_negative_weight_count_against_an_item(local, spec):
    rows = [{"user": f"u{n}", "item": "flop", "rating": -1.0} for n in range(5)]
    rows += [{"user": user, "item": item, "rating": 1.0} for user, item in ("ag", "bg", "bo", "co")]
    log = frame_of(local, pa.Table.from_pylist(rows), {"rating": {"kind": "counts", "negatives": "dislikes"}})
    with rs.recommender(spec).fit(log) as model:
        lists = lists_of(model.recommend(users=["stranger", "u0", "a"]))
    assert (lists["stranger"], set(lists["u0"]), lists["a"]) == (
        ["g", "o", "flop"],
        {"g", "o"},
        ["o", "flop"],
    )


@pytest.mark.parametrize("spec", ["ranker", "implicit-als:dislike=1,rank=4", "item-knn:dislike=1"])
def test_a_dislike_counts_against_like_items(local, spec):
    rng = np.random.default_rng(1)
    rows = [
        (f"u{n}", f"{'abc'[n % 3]}{item}", 5.0) for n in range(90) for item in rng.choice(8, 5, replace=False)
    ]
    rows += [("both", "c0", 5.0), ("both", "a0", 1.0), ("both", "a1", 1.0), ("one", "c0", 5.0)]
    with rs.recommender(spec).fit(log_of(local, [(*row[:2], row[2]) for row in rows])) as model:
        (users,), (items,) = model.fitted.users.collect(), model.fitted.items.collect()
        scores = model.scorer.scores(users, items).dense()[users.table["id"].to_pylist().index("both")]
    by_item = dict(zip(items["id"].to_pylist(), scores, strict=True))
    assert (
        np.mean([by_item[f"a{n}"] for n in range(2, 8)])
        < np.mean([by_item[f"b{n}"] for n in range(2, 8)]) - 0.01
    )


def test_an_evaluations_threshold_reaches_the_labels():
    assert rs.Ranker().judged_from(1) == rs.Ranker(relevant_from=1)
    assert (
        rs.Ranker(relevant_from=4).judged_from(1).relevant_from == 4 and rs.ALS().judged_from(1) == rs.ALS()
    )


def drawn_lists(score, lists=3000, length=8):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(lists, length, 2)).astype(np.float32)
    picks = (score(features) + rng.gumbel(size=(lists, length))).argmax(axis=1)
    return Examples(
        features.reshape(-1, 2), np.eye(length, dtype=np.float32)[picks].ravel(), np.full(lists, length)
    )


def test_the_linear_fit_recovers_planted_weights_within_their_bounds():
    examples = drawn_lists(lambda x: x @ [1.5, -1])
    assert fit_linear(examples, np.zeros(2), [None, None]) == pytest.approx([1.5, -1], abs=0.1)
    assert fit_linear(examples, np.zeros(2), [None, 0])[1] == 0


def test_the_network_learns_an_interaction_that_no_line_can():
    examples = drawn_lists(lambda x: 2 * x[..., 0] * x[..., 1])
    linear, hidden, biases, output = fit_network(examples, seed=0)
    scores = examples.features @ linear + np.maximum(examples.features @ hidden + biases, 0) @ output
    assert np.corrcoef(scores, examples.features.prod(axis=1))[0, 1] > 0.9


def test_the_network_does_not_amplify_rounding():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(600 * 50, 12)).astype(np.float32)
    gains = (features[:, 0] * features[:, 1] + rng.normal(size=len(features)) > 3).astype(np.float32)
    rounded = features * (1 + 1e-6 * rng.normal(size=features.shape)).astype(np.float32)
    one, other = (
        fit_network(Examples(each, gains, np.full(600, 50)), seed=0) for each in (features, rounded)
    )
    np.testing.assert_allclose(one[1], other[1], atol=1e-3)
