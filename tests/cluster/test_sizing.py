"""The claims of docs/sizing.md, at the size of the standard log."""

from functools import partial

import numpy as np
import pytest

import recsys_spark as rs
from benchmarks.cases.scale import shuffled_bytes
from benchmarks.logs import STANDARD
from recsys_spark.engine.classic.session import session
from tests.logs import learned

pytestmark = pytest.mark.scale


@pytest.fixture(scope="module")
def spark():
    with session("sizing", {"spark.master": "local[2]"}) as spark:
        yield spark


@pytest.fixture(scope="module")
def log(spark):
    return (
        rs.generate(spark, STANDARD.users, STANDARD.items, STANDARD.ratings, static=True).drop("time").cache()
    )


def als_shuffle_bytes(ratings, users, items, rank, blocks, iterations):
    """The page's formula."""

    def sent(rows):
        return rows * (blocks - 1) * -np.expm1(-ratings / rows / blocks)

    per_iteration = 4 * (rank + 1) * (sent(users) + sent(items) + 2 * (users + items))
    return 24 * ratings + iterations * per_iteration * (
        blocks < 8
    )  # in more, these factors go through the driver


def test_32_blocks_give_the_factors_of_2_and_shuffle_what_the_formula_says(spark, log, configure):
    factors, size = {}, (STANDARD.ratings, STANDARD.users, STANDARD.items)
    for blocks in (2, 32):
        configure(blocks=blocks)
        before = shuffled_bytes(spark)
        with rs.ALS(rank=64, iterations=10).fit(log) as model:
            shuffled, expected = shuffled_bytes(spark) - before, als_shuffle_bytes(*size, 64, blocks, 10)
            factors[blocks] = np.vstack([learned(model, "users"), learned(model, "items")])
        print(f"{blocks} blocks: shuffled {shuffled / 1e9:.2f} GB, formula {expected / 1e9:.2f} GB")
        assert 1 / 1.5 < shuffled / expected < 1.5
    print(f"largest difference in a factor: {np.abs(factors[32] - factors[2]).max():.1e}")
    np.testing.assert_allclose(factors[32], factors[2], atol=1e-3)


def stage_times(spark, group):
    """The median and the longest task of each stage of a group of jobs, in seconds."""
    context, gateway = spark._jsc.sc(), spark.sparkContext._gateway
    context.listenerBus().waitUntilEmpty()
    quantiles = gateway.new_array(gateway.jvm.double, 2)
    quantiles[0], quantiles[1] = 0.5, 1.0
    tracker = spark.sparkContext.statusTracker()
    stages = {stage for job in tracker.getJobIdsForGroup(group) for stage in tracker.getJobInfo(job).stageIds}
    summaries = (context.statusStore().taskSummary(stage, 0, quantiles) for stage in sorted(stages))
    times = (each.get().executorRunTime() for each in summaries if each.isDefined())
    return np.array([(each.apply(0), each.apply(1)) for each in times]) / 1000


def lists_for_everyone(spelling, log):
    with rs.recommender(spelling).fit(log) as model:
        assert model.recommend().select("user").distinct().count() == model.trained_on.users


def neighbours_for_every_item(log):
    assert rs.similar(log, metric="cosine").select("id").distinct().count() == 100_001


SKEWED_WORK = {
    "default": partial(lists_for_everyone, None),
    "user-knn": partial(lists_for_everyone, "user-knn:use=lists"),
    "similar": neighbours_for_every_item,
}


@pytest.mark.parametrize("work", SKEWED_WORK)
def test_a_bot_and_an_item_that_everyone_has_leave_no_task_alone_for_long(spark, configure, work):
    users, items = 200_000, 100_000
    ordinary = rs.generate(spark, users, items, 4_000_000, static=True).drop("time")
    bot = spark.range(1_000_000).selectExpr("0L AS user", f"id % {items} + 1 AS item", "5D AS rating")
    hit = spark.range(1, users + 1).selectExpr("id AS user", "0L AS item", "5D AS rating")
    configure(blocks=8, taskMemoryMb=128)
    spark.sparkContext.setJobGroup(work, "on a skewed log")
    SKEWED_WORK[work](ordinary.union(bot).union(hit).repartition(8))
    medians, longest = stage_times(spark, work).T
    print(f"median tasks {medians.sum():.1f} s, longest tasks {longest.sum():.1f} s")
    print(np.round(np.c_[medians, longest][np.argsort(medians - longest)[:5]], 2))
    assert longest.sum() < 2.5 * medians.sum()
