"""A use of every job, and a driver for spark-submit that runs them all in one session, in a given folder."""

import json
import os
import runpy
import sys
import tempfile
from pathlib import Path

JOBS = Path(__file__).parents[2] / "jobs"
CALLS = [
    "generate --users 300 --items 120 --ratings 6000 --out @/log",
    "describe @/log",
    "run @/log --out @/run",
    "train @/log --model als:rank=8,iterations=3 --out @/als",
    "svd @/log --rank 5 --solver rowmatrix --out @/svd",
    "generate --users 320 --items 130 --ratings 700 --seed 1 --out @/day",
    "update @/als @/day --out @/updated",
    "audience @/svd --top 5 --out @/audience",
    "predict @/als @/log --out @/predictions",
    "similar @/svd --method lsh --top 5 --out @/similar",
    "cluster @/svd --clusters 4 --out @/clusters",
    "recommend @/svd --items @/clusters --where cluster<4 --most-per cluster=5 --out @/lists.csv",
    "evaluate @/log --model svd:rank=5,solver=krylov --out @/evaluation",
    "tune @/log --model implicit-als:rank=8,iterations=2 --trials 2 --out @/tuning",
]


def calls(folder):
    """Each job's file, and its arguments."""
    for name, *arguments in map(str.split, CALLS):
        yield JOBS / f"{name}.py", [argument.replace("@", str(folder)) for argument in arguments]


def executor_facts(tasks):
    """From a barrier stage, whose two tasks must be on two executors."""
    from recsys_spark.kernels import cooccurrence

    yield {
        "code": cooccurrence.__file__,
        "cache": cooccurrence._popcount.stats.cache_path,
        "path": sys.path,
        "folders": [tempfile.gettempdir(), str(Path.home()), os.environ.get("NUMBA_CACHE_DIR")],
        "sees_checkout": JOBS.exists(),
    }


def main(folder):
    from recsys_spark.engine.classic.session import session

    with session("every job", {}) as spark:
        for job, arguments in calls(folder):
            sys.argv = [str(job), *arguments]
            try:
                runpy.run_path(str(job), run_name="__main__")
            except SystemExit as ended:
                if ended.code:
                    raise
        facts = spark.sparkContext.range(2, numSlices=2).barrier().mapPartitions(executor_facts)
        print("executors:", json.dumps(facts.collect()))


if __name__ == "__main__":
    main(sys.argv[1])
