"""Items that nobody has yet, and users who have nothing yet."""

import numpy as np
import pandas as pd
import pytest

import recsys_spark as rs
from recsys_spark.engine.frames import backend_of
from recsys_spark.ingest.frames import ratings_frame
from recsys_spark.scoring.ndcg import discount
from tests import shop
from tests.logs import DAY, lists_of


def news(seed, days=90):
    """Each reader keeps to one of four sections, and reads its two stories of the day. Tomorrow's are written."""
    rng = np.random.default_rng(seed)
    reads = [
        (user, day, rng.integers(2)) for user in range(300) for day in rng.choice(days, 20, replace=False)
    ]
    rows = [(f"u{user}", f"{user % 4}-{day // 10}-{n}", day * DAY + user) for user, day, n in reads]
    stories = [
        (f"{s}-{day}-{n}", f"section{s}") for s in range(4) for day in range(days // 10 + 1) for n in range(2)
    ]
    return pd.DataFrame(rows, columns=["user", "item", "time"]), pd.DataFrame(
        stories, columns=["item", "section"]
    )


def test_the_default_lists_items_that_nobody_has_where_that_paid_at_earlier_cuts(local):
    log, stories = news(0)
    lists = lists_of(rs.Ranker().fit(ratings_frame(log, local), stories).recommend(top=2))
    tomorrows = [set(own) == {f"{int(user[1:]) % 4}-9-{n}" for n in range(2)} for user, own in lists.items()]
    assert np.mean(tomorrows) > 0.9


def test_the_default_leaves_out_items_that_nobody_ever_takes(local):
    listed = shop.fit(rs.Ranker(), local).recommend(top=10).toPandas().item
    assert listed.isin(shop.tables()[0].item).mean() > 0.99


@pytest.mark.parametrize("spec", ["ranker", "trending", "item-knn"])
def test_a_new_user_gets_what_is_trending_among_the_like(either, spec, tmp_path):
    with shop.fit(rs.recommender(spec), backend_of(either), with_users=True) as model:
        model.save(tmp_path / "model")
    category, tonight = shop.column("category"), pd.DataFrame({"customer": ["late"], "COUNTRY": [" c3"]})
    with rs.load(either, tmp_path / "model") as model:
        lists = lists_of(model.recommend(top=2, user_info=tonight))
    assert len(lists) == shop.USERS + 6
    for user, wanted in {"u120": "boots", "u121": "hats", "u124": "toys", "late": "teas"}.items():
        assert [category[item] for item in lists[user]] == [wanted] * 2


def test_a_model_without_a_user_file_learns_the_segments_when_it_is_given_one(local):
    lists = shop.fit(rs.ImplicitALS(rank=4), local).recommend(
        top=2, users=["u121"], user_info=shop.tables()[2]
    )
    assert [shop.column("category")[item] for item in lists_of(lists)["u121"]] == ["hats"] * 2


def test_attributes_that_say_nothing_change_little_and_personal_ones_are_not_kept(local, tmp_path):
    log, _, users = shop.tables()
    rng = np.random.default_rng(0)
    users = users.assign(country=rng.permutation(users.country), age=rng.integers(18, 70, len(users)))
    model = rs.Trending().fit(
        ratings_frame(log, local), user_info=users.assign(email=users.user + "@example.org")
    )
    assert [each.column for each in model.inputs.user_file.segments.attributes] == ["country", "age"]
    lists = lists_of(model.recommend(top=10, users=["u120", "u121", "u122", "stranger"]))
    assert all(len(set(own) & set(lists["stranger"])) >= 7 for own in lists.values())


@pytest.mark.parametrize(
    ("users", "message"),
    [
        ({"user": ["x", "y"], "country": ["a", "b"]}, "none of the log's users"),
        ({"user": ["u1", "u2"], "country": ["a", "b"]}, "no column that divides"),
    ],
)
def test_a_user_file_that_can_teach_nothing_is_refused(local, users, message):
    with pytest.raises(rs.InputError, match=message):
        rs.Popular().fit(ratings_frame(shop.tables()[0], local), user_info=pd.DataFrame(users))


def test_attributes_lift_the_lists_of_held_out_users_of_ml_100k(local, data):
    """Each fifth of the users is held out in turn, and a hit is any film that they liked."""
    log = pd.read_csv(data / "ml-100k/u.data", sep="\t", names=["user", "item", "rating", "time"])
    users, liked = pd.read_csv(data / "ml-100k/users.csv"), log[log.rating >= 3]

    def ndcg(user_info):
        gains = []
        for fold in range(5):
            model = rs.Trending().fit(ratings_frame(log[log.user % 5 != fold], local), user_info=user_info)
            lists = model.recommend(users=users.user[users.user % 5 == fold]).toPandas()
            gains.append(discount(lists.merge(liked)["rank"].to_numpy()).sum())
        return sum(gains) / discount(np.arange(1, 11)).sum() / len(users)

    plain, lifted = ndcg(None), ndcg(users)
    assert (plain, lifted) == pytest.approx((0.381, 0.419), abs=0.003)
