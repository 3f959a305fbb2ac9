"""Accuracy with default settings, on public data."""

import numpy as np
import pytest

import recsys_spark as rs


@pytest.fixture(scope="module")
def folds(spark, data):
    return [
        [rs.read_ratings(spark, data / f"ml-100k/u{k}.{part}") for part in ("base", "test")]
        for k in range(1, 6)
    ]


MOST_RMSE = {
    "als": 0.912,
    "gradient-mf": 0.925,
    "nmf": 0.945,
    "item-knn": 0.920,
    "user-knn": 0.932,
    "hybrid": 0.875,
}


@pytest.fixture(scope="module")
def rmse_on_folds(folds):
    names = [*MOST_RMSE, "interpolation"]
    results = [rs.evaluate(names, train, test) for train, test in folds]
    assert {result[name]["test_rows"] for result in results for name in names} == {20_000}
    return {name: np.mean([result[name]["rmse"] for result in results]) for name in names}


@pytest.mark.parametrize("name", MOST_RMSE)
def test_rmse_on_the_five_folds_of_ml_100k(rmse_on_folds, name):
    assert rmse_on_folds[name] <= MOST_RMSE[name]


@pytest.mark.parametrize(("name", "most"), [("als", 0.852), ("hybrid", 0.828)])
def test_rmse_on_ml_1m(spark, data, name, most):
    assert rs.evaluate([name], rs.read_ratings(spark, data / "ml-1m/ratings.csv.gz"))[name]["rmse"] <= most


@pytest.mark.parametrize("name", ["implicit-als", "svd"])
def test_ndcg_on_the_first_fold(folds, name):
    assert rs.evaluate([name], *folds[0], relevant_from=1)[name]["ndcg"] >= 0.535


def test_sparse_ease_keeps_the_dense_inverses_ndcg_on_ml_1m(spark, data):
    metrics = rs.evaluate(["ease", "ease:group=1000"], rs.read_ratings(spark, data / "ml-1m/ratings.csv.gz"))
    assert metrics["ease:group=1000"]["ndcg"] >= 0.98 * metrics["ease"]["ndcg"] > 0.4


def test_graph_filter_is_near_its_published_recall_on_gowalla(spark, data):
    train, test = (rs.read_ratings(spark, data / f"gowalla/{part}.csv.gz") for part in ("train", "test"))
    assert rs.evaluate("graph-filter", train, test, top=20)["graph-filter"]["recall"] >= 0.192


def test_interpolation_beats_item_knn(rmse_on_folds):
    assert rmse_on_folds["interpolation"] < rmse_on_folds["item-knn"]


READING = {
    "book-crossing/BX-Book-Ratings.csv": {"encoding": "latin-1"},
    "shop-events/2019-Oct.csv": {"weights": "view=1,cart=3,purchase=5"},
    "online-retail/invoices.csv.gz": {"bad_rows": "skip"},
}


@pytest.mark.parametrize(
    ("log", "least"),
    [
        ("ml-latest-small/ratings.csv", 0.356),
        ("ml-100k/u.data", 0.433),
        ("lastfm-2k/user_artists.dat", 0.251),
        ("shop-events/2019-Oct.csv", 0.065),
        ("movietweetings/ratings.dat", 0.132),
        ("filmtrust/ratings.txt", 0.592),
        ("book-crossing/BX-Book-Ratings.csv", 0.0125),
    ],
)
def test_with_no_times_the_default_reaches_a_bar_that_popularity_misses(spark, data, log, least):
    ratings = rs.read_ratings(spark, data / log, **READING.get(log, {})).drop("time")
    metrics = rs.evaluate("ranker", ratings, relevant_from=0)
    assert metrics["ranker"]["ndcg"] >= least > metrics["popular"]["ndcg"]


def test_where_popularity_is_all_but_perfect_the_default_follows_it(spark, data):
    """A network that goes its own way scores 0.961."""
    ratings = rs.read_ratings(spark, data / "jester/ratings-wide.csv", wide=True)
    assert rs.evaluate("ranker", ratings, relevant_from=-10)["ranker"]["ndcg"] >= 0.9635


@pytest.mark.parametrize(
    ("log", "keep_seen", "lead"),
    [
        ("ml-100k/u.data", False, 1.02),
        ("movietweetings/ratings.dat", False, 1.02),
        ("amazon-grocery/purchases.tsv.gz", False, 1.5),
        ("online-retail/invoices.csv.gz", False, 1.4),
        ("online-retail/invoices.csv.gz", True, 1.1),
    ],
)
def test_on_the_next_period_the_default_leads_the_strongest_simple_rule(spark, data, log, keep_seen, lead):
    ratings = rs.read_ratings(spark, data / log, **READING.get(log, {}))
    metrics = rs.evaluate("ranker", ratings, keep_seen=keep_seen)
    assert metrics["ranker"]["ndcg"] >= lead * metrics[metrics.verdict.reference]["ndcg"]
