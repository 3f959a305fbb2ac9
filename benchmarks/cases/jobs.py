"""Every job on every input: by the command, by spark-submit and from Python, beside MLlib.

The model is implicit ALS, which both sides have. `recommend`, `predict` and `cluster` use the one that `train` left.
"""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame

import recsys_spark as rs
from benchmarks.logs import INPUTS, Input, make_inputs
from benchmarks.mllib_jobs import CLUSTERS, PENALTIES, Jobs
from benchmarks.quality import ndcg_of_lists
from benchmarks.trial import Case, InSession, Program, Trial, session

COMMAND, SUBMITTED, PYTHON, MLLIB = "ours, command", "ours, spark-submit", "ours, Python", "MLlib"
MLLIB_QUICK = "MLlib, quick compiler"
MOST_FOR_STARTING = 10  # seconds that a stopped program is taken to have spent on its session
_BIN = Path(sys.executable).parent


@dataclass(frozen=True)
class Job:
    arguments: str  # with the fields of `Calls` in braces
    measure: str = ""  # of its quality
    quality: Callable[[Input, Path], str] = lambda log, out: ""
    cap: float = 100


def _ndcg(log: Input, out: Path) -> str:
    return f"{next(iter(json.loads((out / 'metrics.json').read_text()).values()))['ndcg']:.3f}"


def _sum_of_values(log: Input, out: Path) -> str:
    return f"{sum(json.loads((out / 'model.json').read_text())['singular_values']):,.1f}"


def _ndcg_of_lists(log: Input, out: Path) -> str:
    lists = pd.read_parquet(out)
    for side in ("user", "item") if log.text_ids else ():
        lists[side] = lists[side].str.removeprefix(f"{side}-").astype(int)
    return f"{ndcg_of_lists(lists, log.rows('test')):.3f}"


def _mean_similarity(log: Input, out: Path) -> str:
    return f"{pd.read_parquet(out).similarity.mean():.3f}"


# MLlib's side holds out a random fifth, and takes every held-out rating for a hit.
_AS_MLLIB: dict[str, Any] = {"split": "random", "relevant_from": 0}
_MEASURED = "{ratings} --model {method} --split random --relevant-from 0"
JOBS = {
    "run": Job(_MEASURED, "NDCG", _ndcg, cap=120),
    "describe": Job("{ratings}"),
    "train": Job("{ratings} --model {method}", cap=900),
    "svd": Job("{ratings} --rank {rank}", "Σσ", _sum_of_values),
    "recommend": Job("{model}", "NDCG", _ndcg_of_lists),
    "predict": Job("{model} {pairs}"),
    "similar": Job("{ratings} --metric cosine", "mean cosine", _mean_similarity),
    "cluster": Job(f"{{model}} --clusters {CLUSTERS}", "mean cosine", _mean_similarity),
    "evaluate": Job(_MEASURED, "NDCG", _ndcg, cap=90),
    "tune": Job(f"{_MEASURED} --trials {len(PENALTIES)}", "NDCG", _ndcg, cap=130),
    "generate": Job("--users {users} --items {items} --ratings {size}"),
}


class Calls:
    """The same jobs, as a user of the library writes them."""

    def __init__(self, log: Input, folder: Path) -> None:
        self.ratings, self.pairs, self.model = log.file(), log.file("test"), folder / "train"
        self.users, self.items, self.size = log.users, log.items, log.ratings
        self.rank, self.method = log.rank, f"implicit-als:rank={log.rank}"

    def _read(self) -> DataFrame:
        return rs.read_ratings(session(), self.ratings)

    def run(self, out: Path) -> None:
        rs.run(self._read(), out, self.method, overwrite=True, **_AS_MLLIB)

    def describe(self, out: Path) -> None:
        rs.describe(self._read())

    def train(self, out: Path, method: str | None = None) -> None:
        with rs.recommender(method or self.method).fit(self._read()) as model:
            model.save(out, overwrite=True)

    def svd(self, out: Path) -> None:
        self.train(out, f"svd:rank={self.rank}")

    def recommend(self, out: Path) -> None:
        with rs.load(session(), self.model) as model:
            _write(model.recommend(), out)

    def predict(self, out: Path) -> None:
        with rs.load(session(), self.model, lazy=True) as model:
            _write(model.predict(rs.read_pairs(session(), self.pairs)), out)

    def similar(self, out: Path) -> None:
        _write(rs.similar(self._read(), metric="cosine"), out)

    def cluster(self, out: Path) -> None:
        with rs.load(session(), self.model, lazy=True) as model:
            _write(rs.cluster(model, CLUSTERS).members, out)

    def evaluate(self, out: Path) -> None:
        rs.evaluate([self.method], self._read(), **_AS_MLLIB)

    def tune(self, out: Path) -> None:
        rs.tune(self.method, self._read(), trials=len(PENALTIES), **_AS_MLLIB)

    def generate(self, out: Path) -> None:
        _write(rs.generate(session(), self.users, self.items, self.size), out)


def _write(result: DataFrame, out: Path) -> None:
    result.write.parquet(str(out), mode="overwrite")


def _from_python(log: Input, name: str, trial: Trial) -> None:
    _warm_up()
    folder = Path(log.path("python"))
    trial.time(partial(getattr(Calls(log, folder), name), folder / name), repeats=1)


@cache
def _warm_up() -> None:
    """Every job once, on a small log."""
    log = INPUTS["100k"]
    folder = Path(log.path("warm-up"))
    for name in JOBS:
        getattr(Calls(log, folder), name)(folder / name)


def _case(log: Input, name: str, job: Job) -> Case:
    folder, theirs = Path(log.path("command")), Path(log.path("mllib"))
    fields = vars(Calls(log, folder))
    arguments = [word.format(**fields) for word in job.arguments.split()]
    arguments += [] if name == "describe" else ["--out", folder / name, "--overwrite"]
    contenders: dict[str, Any] = {
        COMMAND: Program([_BIN / "recsys-spark", name, *arguments], partial(job.quality, log, folder / name)),
        SUBMITTED: Program([_BIN / "spark-submit", f"jobs/{name}.py", *arguments]),
        PYTHON: InSession("jobs", partial(_from_python, log, name)),
    }
    if hasattr(Jobs, name):
        peer = [sys.executable, "-m", "benchmarks.mllib_jobs", name, log.file(), "--pairs", log.file("test")]
        peer += ["--rank", log.rank, "--out", theirs, *["--text-ids"] * log.text_ids]
        contenders[MLLIB] = Program(peer, partial(job.quality, log, theirs / name))
        if log.ratings <= INPUTS["100k"].ratings:  # it may have what our command takes for small files
            contenders[MLLIB_QUICK] = replace(contenders[MLLIB], command=[*peer, "--quick-compiler"])
    return Case(f"`{name}`" + (f" ({job.measure})" if job.measure else ""), contenders, make_inputs, job.cap)


CASES = {
    f"jobs/{label}/{name}": _case(log, name, job)
    for label, log in INPUTS.items()
    for name, job in JOBS.items()
}
