"""Rules are applied inside the search, and give what going down the whole ranking would."""

from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import recsys_spark as rs
from recsys_spark.blocks.keyed import vectors
from recsys_spark.engine.frames import backend_of
from recsys_spark.fitting.specs import methods
from recsys_spark.ingest.frames import items_frame
from recsys_spark.scoring.chain import ListMaker
from recsys_spark.scoring.factors import FactorScorer
from recsys_spark.scoring.item_file import ItemFile
from recsys_spark.scoring.rules import Rules
from recsys_spark.scoring.users import Users
from tests import shop
from tests.logs import lists_of

CATEGORY, STOCK = shop.column("category"), shop.column("stock")


def within_quota(ranking, group, most):
    taken = Counter()
    for item in ranking:
        taken[group(item)] += 1
        if not group(item) or taken[group(item)] <= most:
            yield item


@pytest.mark.parametrize("seed", range(8))
def test_a_quota_gives_the_lists_of_brute_force_whatever_the_tiles(seed):
    rng = np.random.default_rng(seed)
    users, items, top, most = 30, rng.integers(1, 2000), int(rng.integers(1, 30)), int(rng.integers(1, 4))
    left, right = (
        rng.integers(-2, 3, (users, 3)),
        rng.integers(-2, 3, (items, 3)) * rng.zipf(2, (items, 1)).clip(max=99),
    )
    groups = rng.zipf(1.5, items).clip(max=rng.integers(2, 20)) - seed % 2  # 0 is no group
    table = pa.table(
        {"id": range(items), "count": np.ones(items), "factors": vectors(right), "group": groups}
    )
    own = Users.without_history(pa.table({"id": range(users), "factors": vectors(left)}))
    own = own.anyone(pa.array(range(users))).with_columns({"factors": vectors(left)})
    maker = ListMaker("", FactorScorer(rank=3), own, own.history.row_ids, top, Rules(most_per_group=most))
    for tile in np.array_split(rng.permutation(items), seed % 4 + 1):
        maker.consider(table.take(tile))

    rankings = np.argsort(-left @ right.T, axis=1, kind="stable")
    expected = [
        item for ranking in rankings for item in list(within_quota(ranking, groups.__getitem__, most))[:top]
    ]
    assert maker.finish().items["id"].to_pylist() == expected


@pytest.fixture(scope="module", params=methods())
def model(request):
    from recsys_spark.engine.in_process import InProcess

    with shop.fit(methods()[request.param](), InProcess(fixed_blocks=3)) as model:
        yield model


@pytest.fixture(scope="module")
def rankings(model):
    """Every item that a user does not have, the best first."""
    return lists_of(model.recommend(top=shop.RATED + shop.UNRATED, allow=list(STOCK)))


def assert_lists(model, found, expected):
    """The ranker orders only some candidates, so its lists need only be as long, and keep to the rules."""
    found = lists_of(found)
    assert {user: len(own) for user, own in found.items()} == {
        user: len(own[:8]) for user, own in expected.items()
    }
    if model.recommender.name != "ranker":
        assert found == {user: own[:8] for user, own in expected.items()}
    return found


def test_where_leaves_full_lists_of_the_items_that_meet_it(model, rankings):
    expected = {user: [item for item in own if STOCK[item] != "0"] for user, own in rankings.items()}
    found = assert_lists(model, model.recommend(top=8, where="stock > 0"), expected)
    assert all(set(own) <= set(expected[user]) for user, own in found.items())


def test_most_per_leaves_full_lists_within_the_quota(model, rankings):
    expected = {user: list(within_quota(own, CATEGORY.get, 2)) for user, own in rankings.items()}
    found = assert_lists(model, model.recommend(top=8, most_per="category=2", allow=list(STOCK)), expected)
    assert all(list(within_quota(own, CATEGORY.get, 2)) == own for own in found.values())


def test_candidates_come_back_in_the_order_of_the_whole_ranking(model, rankings):
    rng = np.random.default_rng(0)
    offered = {f"u{n}": [f"i{m}" for m in rng.permutation(shop.RATED)[:6]] for n in range(20)}
    rows = [(user, item) for user, own in offered.items() for item in [*own, own[0], "never heard of", None]]
    found = lists_of(model.recommend(top=8, candidates=pd.DataFrame(rows, columns=["user", "item"])))
    expected = {user: [item for item in rankings[user] if item in own] for user, own in offered.items()}
    assert found == {user: [*own, "never heard of"] for user, own in expected.items()}


def test_items_that_nobody_has_are_ordered_by_content(model, caplog):
    new = [f"i{n}" for n in range(shop.RATED, shop.RATED + shop.UNRATED)]
    found = lists_of(model.recommend(top=2, allow=new, users=[f"u{n}" for n in range(shop.USERS)]))
    suits = [CATEGORY[own[0]] == shop.CATEGORIES[int(user[1:]) % 5] for user, own in found.items()]
    assert len(found) == shop.USERS and np.mean(suits) > 0.7
    assert "NONE" not in caplog.text


def test_an_audience_is_the_best_users_by_the_list_score(model):
    pairs = model.recommend(top=shop.RATED + shop.UNRATED).toPandas()
    pairs = pairs[(pairs.source == model.recommender.name) & pairs.item.isin(shop.tables()[0].item)]
    best = (
        pairs.sort_values("score", ascending=False).groupby("item").head(5).groupby("item").score.apply(list)
    )
    found = model.audience(top=5).toPandas().sort_values(["item", "rank"])
    assert list(found.columns) == ["item", "rank", "user", "score", "title"]
    assert len(found.merge(shop.tables()[0])) == 0
    found = found[found.item.isin(shop.tables()[0].item)]
    assert found.groupby("item").score.apply(list).to_dict() == {
        item: pytest.approx(scores, abs=1e-4) for item, scores in best.items()
    }
    one = model.audience(top=5, to="i12").toPandas()
    assert list(one.score) == pytest.approx(list(found[found.item == "i12"].score), abs=1e-4)


def test_an_item_that_nobody_has_gets_an_audience_and_neighbours_by_content(model):
    users = model.audience(top=10, to="i61").toPandas().user
    assert len(users) == 10 and np.mean([int(user[1:]) % 5 == 1 for user in users]) >= 0.8
    neighbors = model.similar_items(top=5, to="i61").toPandas().neighbor
    assert [CATEGORY[item] for item in neighbors] == ["hats"] * 5


def test_a_large_audience_of_the_ranker_is_nearly_the_exact_one(local, monkeypatch):
    with shop.fit(rs.Ranker(), local) as model:
        exact = model.audience(top=8).toPandas()
        monkeypatch.setattr("recsys_spark.scoring.ranking._PAIRS_AT_ONCE", 500)
        found = model.audience(top=8).toPandas()
    assert len(found) == len(exact) and len(found.merge(exact, on=["item", "user"])) > 0.85 * len(exact)


@pytest.fixture(scope="module")
def factors(either):
    with shop.fit(rs.ImplicitALS(rank=4), backend_of(either)) as model:
        yield model


def test_pinned_items_count_towards_a_quota_and_fillers_keep_to_it(factors):
    lists = factors.recommend(
        top=10, users=["stranger"], pin=["i0", "i5"], fallback=["i10", "i1"], most_per={"category": 1}
    )
    (found,) = lists_of(lists).values()
    assert found[:3] == ["i0", "i5", "i1"]
    assert Counter(map(CATEGORY.get, found)) == {
        "boots": 2,
        "hats": 1,
        "lamps": 1,
        "teas": 1,
        "toys": 1,
        None: 1,
    }


def test_a_given_item_file_takes_the_place_of_the_models_own(factors):
    today = pd.DataFrame(
        {"sku": ["i1", "i2", "i3"], "name": list("abc"), "id": [1, 2, 3], "stock": [5, 0, 2]}
    )
    lists = factors.recommend(users=["stranger"], items=today, where="stock > 0 and id < 9")
    assert sorted(lists_of(lists, "title")["stranger"]) == ["a", "c"]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"where": "colour = 'red'"}, "(?s)colour.*The item file has: item, title, category, stock"),
        ({"where": "stock >"}, "cannot be applied"),
        ({"where": " "}, "takes a condition"),
        ({"most_per": "colour=2"}, "colour"),
        ({"most_per": "category"}, "such as category=3"),
        ({"most_per": "category=0"}, "a number from 1"),
    ],
)
def test_a_rule_that_cannot_be_applied_is_refused(factors, rule, message):
    with pytest.raises(rs.InputError, match=message):
        factors.recommend(**rule)


def test_a_rule_on_the_item_file_needs_one(local):
    model = rs.Popular().fit(shop.ratings_frame(shop.tables()[0], local))
    with pytest.raises(rs.InputError, match="there is none"):
        model.recommend(where="stock > 0")


ITEMS = {
    "item": list("abcde"),
    "price": ["0.5", "12", "", "NA", "1,5"],
    "code": ["007", "7", "70", None, "007"],
    "on sale": ["true", "FALSE", "True", "", "false"],
    "since": ["2020-01-31", "2021-06-01", "", "2019-12-31", "2021-06-02"],
    "seen": ["2024-01-15 10:00:00", "2024-02-01 09:30:00", None, "2023-01-01 00:00:00", None],
    "genres": ["Drama|War", "Comedy", "drama", "", "O'Neill"],
    "tags": [["x"], [], ["x", "y"], None, ["y"]],
}


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("price > 0", "abe"),
        ("PRICE between 1 and 2 or price is null", "cde"),
        ("code = '007'", "ae"),
        ("`on sale`", "ac"),
        ("not `on sale` and item in ('a', 'b')", "b"),
        ("since >= date_sub(date '2021-06-02', 1)", "be"),
        ("year(since) < 2021", "ad"),
        ("genres like '%Drama%'", "a"),
        ('lower(genres) rlike "^dr"', "ac"),
        ("genres = 'O\\'Neill'", "e"),
        ("array_contains(tags, 'y')", "ce"),
        ("array_contains(split(genres, '[|]'), 'War')", "a"),
        ("price / 8 = 1.5", "b"),
        ("cast(price as int) = 1", "e"),
        ("since like '2021-06%' and price like '1%'", "be"),
        ("seen > date '2024-01-15' and seen < current_date() - interval 30 days", "ab"),
    ],
)
def test_a_condition_means_the_same_with_and_without_spark(either, condition, expected):
    file = ItemFile.read(items_frame(pd.DataFrame(ITEMS), backend_of(either)), 2)
    assert "".join(sorted(pa.concat_arrays(file.matching(condition).collect()).to_pylist())) == expected


def test_similar_items_keep_to_the_rules_and_a_cart_goes_by_the_mean_similarity(factors):
    everything = factors.similar_items(top=shop.RATED).toPandas().sort_values(["id", "rank"])
    found = factors.similar_items(top=4, where="stock > 0", deny=["i1", "i2"])
    kept = everything[(everything.neighbor.map(STOCK) != "0") & ~everything.neighbor.isin(["i1", "i2"])]
    assert (
        lists_of(found, "neighbor") == kept.groupby("id").neighbor.apply(lambda own: list(own[:4])).to_dict()
    )

    cart = ["i3", "i14"]
    means = (
        everything[everything.id.isin(cart) & ~everything.neighbor.isin(cart)]
        .groupby("neighbor")
        .similarity.mean()
    )
    for to in (cart, "i3, i14"):
        found = factors.similar_items(top=5, to=to).toPandas().sort_values("rank")
        assert set(found.id) == {"i3,i14"} and list(found.neighbor) == list(means.nlargest(5).index)
        assert list(found.similarity) == pytest.approx(list(means.nlargest(5)), abs=1e-5)
