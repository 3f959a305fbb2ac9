import numpy as np
import pyarrow as pa
import pytest

import recsys_spark as rs
from recsys_spark.blocks.block import Block, Entries
from recsys_spark.blocks.keyed import vectors
from recsys_spark.scoring.chain import ListMaker
from recsys_spark.scoring.factors import FactorScorer
from recsys_spark.scoring.users import Users
from tests.logs import lists_of, log_of

ROWS = [("a", "x", 5.0), ("b", "x", 4.0), ("b", "y", 3.0), ("c", "x", 1.0), ("c", "y", 2.0), ("c", "z", 2.0)]


@pytest.mark.parametrize("seed", range(8))
def test_lists_equal_brute_force_whatever_the_tiles(seed):
    rng = np.random.default_rng(seed)
    users, items, top = rng.integers(1, 400), rng.integers(1, 3000), int(rng.integers(1, 30))
    # Small whole numbers make the arithmetic exact and ties common; the long tail lets users drop out early.
    left = rng.integers(-2, 3, (users, 3))
    right = rng.integers(-2, 3, (items, 3)) * rng.zipf(2, (items, 1)).clip(max=99)
    bias = rng.integers(-3, 4, items)
    seen = rng.random((users, items)) < rng.random()
    rows, columns = (codes.astype(np.int32) for codes in np.nonzero(seen))
    user_ids = pa.array(range(users))
    history = Block.pack([Entries(user_ids, pa.array(range(items)), rows, columns, np.ones(len(rows), "f4"))])
    table = pa.table({"id": range(items), "count": np.ones(items), "factors": vectors(right), "bias": bias})

    own = Users(pa.table({"id": user_ids, "factors": vectors(left)}), history)
    maker = ListMaker("model", FactorScorer(rank=3, item_bias="bias"), own, user_ids, top)
    for tile in np.array_split(rng.permutation(items), seed % 4 + 1):
        maker.consider(table.take(tile))
    found = maker.finish().to_table(user_ids)

    scores = np.where(seen, -np.inf, left @ right.T + bias)
    best = np.argsort(-scores, axis=1, kind="stable")[:, :top]
    best_scores = np.take_along_axis(scores, best, axis=1)
    assert found["item"].to_pylist() == list(best[best_scores > -np.inf])
    assert found["score"].to_pylist() == list(best_scores[best_scores > -np.inf])


@pytest.fixture(scope="module")
def model(local):
    titles = log_of(local, [("x", "Ex"), ("z", "제트"), ("unrated", "New")], "item string, title string")
    with rs.Popular().fit(log_of(local, ROWS), titles) as model:
        yield model


def test_three_items_two_seen_top_five_is_one_row_with_its_title(model):
    assert lists_of(model.recommend(top=5), "title") == {"a": [None, "제트"], "b": ["제트"]}


def test_allow_deny_and_keep_seen(local, model):
    def named(*items):
        return log_of(local, [(item,) for item in items], "item string")

    assert lists_of(model.recommend(allow=named("z", "nothing"))) == {"a": ["z"], "b": ["z"]}
    assert lists_of(model.recommend(deny=named("z"))) == {"a": ["y"]}
    assert lists_of(model.recommend(allow=named("z"), deny=named("z"))) == {}
    assert lists_of(model.recommend(top=1, keep_seen=True)) == {"a": ["x"], "b": ["x"], "c": ["x"]}


def test_it_says_loudly_when_no_asked_id_is_known(local, caplog):
    model = rs.Baseline().fit(log_of(local, ROWS))
    strangers = log_of(local, [(1, 2)], "user int, item int")
    assert lists_of(model.recommend(top=1, users=strangers)) == {1: ["x"]}
    model.predict(strangers)
    of_users, of_pairs = (record.message for record in caplog.records if record.levelname == "WARNING")
    assert "NONE of the 1 ids of `users`" in of_users and "NONE of the pairs" in of_pairs


@pytest.mark.parametrize("top", [0, -1, 10**9, 2.5])
def test_an_impossible_top_is_refused(model, top):
    with pytest.raises(rs.InputError, match="`top` must be"):
        model.recommend(top)


def test_an_editors_items_lead_every_list_unless_seen(model):
    lists = model.recommend(pin=["z"])
    assert (lists_of(lists), lists_of(lists, "source")["a"]) == (
        {"a": ["z", "y"], "b": ["z"]},
        ["editor", "popular"],
    )
    assert lists_of(lists, "score")["a"] == [2, 2]
    with pytest.raises(rs.InputError, match="no item w,"):
        model.recommend(pin=["z", "w"])


@pytest.mark.parametrize("method", [rs.ImplicitALS(rank=16), rs.ItemKNN(use="lists")], ids=str)
def test_diversity_gives_less_alike_and_less_popular_lists(spark, method):
    log = rs.generate(spark, users=500, items=300, ratings=10_000).toPandas()
    has = np.zeros((301, 501))
    has[log.item, log.user] = 1
    alike = has @ has.T / np.outer(*[has.sum(1).clip(1) ** 0.5] * 2)
    with method.fit(log_of(spark, log[["user", "item"]].values.tolist(), "user long, item long")) as model:
        plain, varied = (
            np.array([own for _, own in sorted(lists_of(model.recommend(diversity=d)).items())])
            for d in (0, 0.6)
        )
    for measure in (lambda lists: has.sum(1)[lists], lambda lists: alike[lists[:, :, None], lists[:, None]]):
        assert measure(varied).mean() < 0.97 * measure(plain).mean()
    assert 0.3 < np.mean([len({*a} & {*b}) for a, b in zip(plain, varied, strict=True)]) / 10 < 1
