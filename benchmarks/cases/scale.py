"""The main job at 10 and 100 million ratings, and ALS in many blocks."""

import json
import logging
import resource
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from pyspark.sql import DataFrame, SparkSession

import recsys_spark as rs
from benchmarks.cases.als import our_method
from benchmarks.logs import STANDARD
from benchmarks.peers import cached, mllib_method
from benchmarks.trial import FOLDER, Case, Trial
from recsys_spark.engine.settings import BLOCKS
from recsys_spark.fitting.specs import DEFAULT

MANY_BLOCKS = 32


@dataclass(frozen=True)
class TextLog:
    """A generated log with trends, order and repeats, whose ids are text."""

    users: int
    items: int
    ratings: int

    @property
    def path(self) -> Path:
        return FOLDER / f"timed-text-log-{self.users}-{self.items}-{self.ratings}"

    def make(self, trial: Trial) -> None:
        if not (self.path / "_SUCCESS").exists():
            log = rs.generate(trial.spark, self.users, self.items, self.ratings)
            ids = (f"concat('{side}-', {side}) AS {side}" for side in ("user", "item"))
            named = log.selectExpr(*ids, "rating", "time")
            named.write.parquet(str(self.path), mode="overwrite")


TEN_MILLION = TextLog(200_000, 20_000, 10_000_000)


def shuffled_bytes(spark: SparkSession) -> int:
    """All that the session has written to shuffles so far."""
    context: Any = spark.sparkContext._jsc.sc()
    context.listenerBus().waitUntilEmpty()
    executors = context.statusStore().executorList(False)
    return sum(executors.apply(number).totalShuffleWrite() for number in range(executors.size()))


def main_job(log: TextLog, trial: Trial) -> None:
    """The log, which times each step, is left beside the data."""
    logging.basicConfig(filename=f"{log.path}.log", filemode="w", format="%(asctime)s %(message)s")
    logging.getLogger("recsys_spark").setLevel(logging.DEBUG)
    spark, fits = trial.spark, []

    def timed_fit(*arguments: Any, **options: Any) -> rs.Model:
        began = time.perf_counter()
        model = rs.Recommender.fit(*arguments, **options)
        fits.append((time.perf_counter() - began, model.ratings.blocks))
        return model

    with tempfile.TemporaryDirectory() as out, patch.object(type(rs.recommender(DEFAULT)), "fit", timed_fit):
        trial.time(lambda: rs.run(rs.read_ratings(spark, log.path), out), repeats=1)
        metrics = json.loads(Path(out, "metrics.json").read_text())
    (held_out, _), (final, blocks) = fits
    trial.quality = (
        f"NDCG@10 {metrics[DEFAULT]['ndcg']:.3f} (trending {metrics['trending']['ndcg']:.3f}); "
        f"fits of {held_out:.1f} s and {final:.1f} s in {blocks} blocks; "
        f"shuffled {shuffled_bytes(spark) / 2**30:.1f} GB; "
        f"driver's Python {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB"
    )


def _rmse(predictions: DataFrame, test: DataFrame) -> str:
    errors = predictions.join(test, ["user", "item"], "inner").where("NOT isnan(prediction)")
    return f"RMSE {errors.selectExpr('sqrt(avg(pow(prediction - rating, 2)))').first()[0]:.3f}"


def our_als(trial: Trial) -> None:
    log, test = cached(STANDARD, trial), STANDARD.read(trial, "test")
    trial.spark.conf.set(BLOCKS, str(MANY_BLOCKS))
    model = trial.time(lambda: our_method(implicit=False).fit(log), repeats=1)
    trial.quality = _rmse(model.predict(test), test)


def mllib_als(trial: Trial) -> None:
    log, test = cached(STANDARD, trial), STANDARD.read(trial, "test")
    method = mllib_method(implicit=False).setNumBlocks(MANY_BLOCKS)
    model = trial.time(lambda: method.fit(log), repeats=1)
    trial.quality = _rmse(model.transform(test.drop("rating")), test)


def _main_job_case(log: TextLog) -> Case:
    title = f"`run`: {log.ratings:,} ratings, {log.users:,} users × {log.items:,} items, text ids"
    return Case(title, {"ours": partial(main_job, log)}, log.make, cap=3600)


CASES = {
    "run-10m": _main_job_case(TEN_MILLION),
    "run-100m": _main_job_case(TextLog(2_000_000, 200_000, 100_000_000)),
    "als-32-blocks": Case(
        f"ALS in {MANY_BLOCKS} blocks, rank 64, 10 iterations",
        {"ours": our_als, "MLlib": mllib_als},
        STANDARD.make,
        cap=400,
    ),
}
