"""What every method promises, on both back ends. A method joins this suite by being in `recsys_spark.models`."""

import json
import math
import zlib

import numpy as np
import pyarrow as pa
import pytest

import recsys_spark as rs
from recsys_spark.blocks import ids, keyed
from recsys_spark.engine.frames import frame_of
from recsys_spark.fitting.specs import methods
from recsys_spark.store.models import FORMAT_VERSION
from tests.logs import TIMED, lists_of, log_of, predicted, random_matrix, rows_of_matrix, two_genres

MATRIX = random_matrix(0)


@pytest.fixture(scope="module", params=methods())
def method(request):
    return methods()[request.param]()


@pytest.fixture
def discovers(method):
    """Whether it tells a user's unseen items apart by what the user has."""
    return method.personal and method.name != "buy-again"


def fit(method, backend, rows, ids="string"):
    """Every method gets times and an item file, which some need. An item's tag is its id's first letter."""
    timed = [(*row, 10**9 + zlib.crc32(repr(row[:2]).encode()) % 1000) for row in rows]
    items = [(item, str(item)[0], f"the {item}") for item in {row[1] for row in rows}]
    return method.fit(
        log_of(backend, timed, f"user {ids}, item {ids}, rating double, time long"),
        log_of(backend, items, f"item {ids}, tags string, about string")
        if method.name == "content"
        else None,
    )


@pytest.fixture(scope="module")
def model(either, method):
    with fit(method, either, rows_of_matrix(MATRIX), "long") as model:
        yield model


@pytest.fixture(scope="module")
def lists(model):
    return model.recommend(top=5).toPandas().sort_values(["user", "rank"], ignore_index=True)


@pytest.fixture(scope="module")
def cells(model):
    return predicted(model, MATRIX)


def test_lists_are_full_sorted_distinct_and_unseen(lists):
    assert list(lists.columns) == ["user", "rank", "item", "score", "source"]
    assert set(lists.user) == set(range(len(MATRIX)))
    assert np.isnan(MATRIX[lists.user, lists.item]).all()
    for _, own in lists.groupby("user"):
        assert list(own["rank"]) == [1, 2, 3, 4, 5]
        assert own.item.is_unique and own.score.is_monotonic_decreasing and np.isfinite(own.score).all()


def test_predictions_are_finite_and_ratings_stay_on_the_scale(model, cells):
    assert np.isfinite(cells).all()
    if model.scorer.predicts_ratings:
        assert cells.min() >= 1 and cells.max() <= 5


def test_unknown_ids_get_a_marked_finite_prediction_and_no_row_is_dropped(either, model):
    pairs = [(0, 0), (0, 0), (999, 0), (0, 999), (999, 999)]
    rows = model.predict(log_of(either, pairs, "user long, item long")).collect()
    assert sorted((row.user, row.item) for row in rows) == sorted(pairs)
    assert all(math.isfinite(row.prediction) for row in rows)
    assert all(row.source == "fallback" for row in rows if 999 in (row.user, row.item))


def test_an_unknown_user_gets_what_is_popular_now_marked_as_such(either, model, lists):
    asked = model.recommend(top=5, users=log_of(either, [("3",), ("stranger",), ("3",)], "user string"))
    if model.scorer.for_everyone:
        assert lists_of(asked)["stranger"] == lists_of(model.recommend(top=5, keep_seen=True))[0]
        return
    trending = sorted(model.items.collect(), key=lambda item: (-item.popularity, item.id))
    assert lists_of(asked) == {
        "3": list(lists[lists.user == 3].item),
        "stranger": [item.id for item in trending[:5]],
    }
    assert set(lists_of(asked, "source")["stranger"]) == {"popular"}


def test_a_saved_model_gives_the_same_answers(either, model, lists, cells, tmp_path):
    model.save(tmp_path / "model")
    assert json.loads((tmp_path / "model/model.json").read_text())["format_version"] == FORMAT_VERSION
    with rs.load(either, tmp_path / "model") as loaded:
        again = loaded.recommend(top=5).toPandas().sort_values(["user", "rank"], ignore_index=True)
        assert again.drop(columns="score").equals(lists.drop(columns="score"))
        np.testing.assert_allclose(again.score, lists.score, rtol=2e-7)  # the last bit of a float32
        assert loaded.settings == model.settings and loaded.scorer == model.scorer
        np.testing.assert_array_equal(predicted(loaded, MATRIX), cells)


def test_the_number_of_blocks_changes_nothing(either, method, lists, cells, configure):
    configure(blocks=2)
    with fit(method, either, rows_of_matrix(MATRIX), "long") as model:
        np.testing.assert_allclose(predicted(model, MATRIX), cells, atol=2e-3)
        again = model.recommend(top=5).toPandas().sort_values(["user", "rank"])
        np.testing.assert_allclose(again.score, lists.score, atol=2e-3)


def test_ids_come_back_as_they_went_in_and_short_lists_are_not_padded(either, method):
    rows = [("007", "9007199254740993", 5.0), ("007", "7", 3.0), ("7", "007", 4.0), ("u1", "7", 1.0)]
    with fit(method, either, rows) as model:
        found = {user: sorted(items) for user, items in lists_of(model.recommend(top=5)).items()}
    assert found == {"007": ["007"], "7": ["7", "9007199254740993"], "u1": ["007", "9007199254740993"]}


@pytest.mark.parametrize(
    "matrix",
    [[[5, 3, 1]], [[5], [3], [3]], np.where(np.eye(10), 1, np.nan)],
    ids=str.split("one-user one-item identity"),
)
def test_degenerate_logs_give_finite_answers(either, method, matrix):
    matrix = np.array(matrix, float)
    with fit(method, either, rows_of_matrix(matrix), "long") as model:
        assert np.isfinite(predicted(model, matrix)).all()
        assert model.recommend(top=20).count() == np.isnan(matrix).sum()


@pytest.mark.parametrize("blocks", [1, 3])
def test_a_user_and_an_item_whose_purchases_were_all_returned_are_unknown(local, method, configure, blocks):
    configure(blocks=blocks)
    rows = [(f"u{n}", f"i{(n + step) % 30}", 2.0, 40 * step + n) for n in range(40) for step in range(6)]
    for user, time in (("u0", 5), ("u1", 230), ("regretful", 100)):
        rows += [(user, "faulty", 1.0, time), (user, "faulty", -1.0, time + 1)]
    table = log_of(local, rows, TIMED).table
    log = frame_of(local, table, {"rating": {"kind": "counts", "negatives": "returns"}})
    items = log_of(local, [(f"i{n}", f"tag{n % 3}") for n in range(30)], "item string, tags string")
    with method.fit(log, items) as model:
        lists = model.recommend(top=40, keep_seen=True).toPandas()
    assert lists.user.nunique() == 40 and lists.item.nunique() == 30


def test_a_list_favours_the_genre_rated_high_over_the_one_rated_low(either, method, discovers):
    if not discovers:
        pytest.skip("everyone gets the same order of unseen items")
    with fit(method, either, two_genres()) as model:
        # Centring takes the place of one factor, so pca's second is noise, which can claim the last slot.
        top = 3 if method.name == "pca" else 4
        assert [item[0] for item in lists_of(model.recommend(top=top))["critic"]] == ["b"] * top


def test_new_ratings_give_fresh_lists_with_no_refit(either, method, discovers):
    with fit(method, either, two_genres()) as model:
        rows = [("new", f"b{n}", 5.0) for n in range(3)] + [("new", "a0", 1.0), ("lost", "unheard of", 4.0)]
        fresh = model.recommend(top=3, new_ratings=log_of(either, [*rows, ("critic", "b4", 5.0)]))
    found, sources = lists_of(fresh), lists_of(fresh, "source")
    assert found.keys() == {"new", "lost", "critic"} and all(len(items) == 3 for items in found.values())
    assert not {"a0", "b0", "b1", "b2"} & set(found["new"]) and not {"b0", "b4"} & set(found["critic"])
    if discovers:
        assert set(found["new"]) < {"b3", "b4", "b5", "b6", "b7"}
        assert set(sources["new"]) == {"fold-in"} and set(sources["lost"]) == {"popular"}


def test_explanations_name_the_users_own_items_and_leave_the_lists_alone(model, lists, discovers):
    rows = sorted(model.recommend(top=5, explain=True).collect())
    assert [row.item for row in rows] == list(lists.item)
    for row in rows:
        reasons = [each.reason for each in row.because]
        assert all(reason.startswith("“") or np.isfinite(MATRIX[row.user, int(reason)]) for reason in reasons)
    assert any(row.because for row in rows) == discovers


def test_the_bias_and_all_contributions_add_up_to_the_score(either, method):
    """`remainder` is whatever the three reasons leave, so it is held against the contributions that it stands for."""
    if method.name in ("pca", "gradient-mf"):
        pytest.skip("a score also holds the centring, or what the descent has yet to do")
    exact = {"steps": 400} if "steps" in type(method).model_fields else {}
    with fit(method.with_settings(**exact), either, rows_of_matrix(MATRIX), "long") as model:
        rows = model.recommend(top=3, keep_seen=True, explain=True).collect()
        (users,), items = model.fitted.users.collect(), pa.concat_tables(model.fitted.items.collect())
        reasons = model.explainer(users, items)
    for row in rows:
        column = ids.positions(pa.array([row.item]), keyed.ids_of(items))
        contributions = sum(each.of(row.user, column)[1].sum() for each in reasons) * (
            row.source != "popular"
        )
        assert row.bias + contributions == pytest.approx(row.score, abs=2e-3, rel=1e-3)
        listed = sum(each.contribution for each in row.because)
        assert row.remainder == pytest.approx(contributions - listed, abs=2e-3, rel=1e-3)


def test_a_newcomer_may_like_an_item_that_nobody_has(model):
    (listed,) = lists_of(model.recommend(top=4, liked=[3, 999])).values()
    assert len(set(listed) - {3, 999}) == 4
