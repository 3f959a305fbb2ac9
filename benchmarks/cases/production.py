"""A shop's nightly jobs and live answers, on the log of 10 million rows with times and text ids."""

import sys
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

import recsys_spark as rs
from benchmarks.cases.scale import TEN_MILLION
from benchmarks.trial import FOLDER, Case, InSession, Program, Trial, force

SHOP = FOLDER / "shop"
PAST, TODAY, ITEMS, DEFAULT, FACTORS = (
    SHOP / name for name in ("past", "today", "items", "ranker", "implicit-als")
)
_REQUESTS = 1_000


def prepare(trial: Trial) -> None:
    """The latest hundredth of the rows is today's. A fifth of the items are out of stock."""
    TEN_MILLION.make(trial)
    if not ITEMS.exists():
        log = trial.spark.read.parquet(str(TEN_MILLION.path))
        cut = log.selectExpr("percentile_approx(double(time), 0.99)").first()[0]
        for path, sign in ((PAST, "<"), (TODAY, ">=")):
            log.where(f"double(time) {sign} {cut}").write.parquet(str(path), mode="overwrite")
        rng, count = np.random.default_rng(0), TEN_MILLION.items
        columns = {"category": rng.zipf(1.3, count) % 30, "stock": rng.integers(0, 5, count)}
        pd.DataFrame({"item": [f"item-{n + 1}" for n in range(count)], **columns}).to_parquet(ITEMS)
    for path in (DEFAULT, FACTORS):
        if not path.exists():
            rs.recommender(path.name).fit(rs.read_ratings(trial.spark, PAST)).save(path)


def _command(*arguments: Any) -> Program:
    return Program([sys.executable, "-m", "recsys_spark", *arguments, "--out", SHOP / "out", "--overwrite"])


def _latencies(trial: Trial, answer: Callable[[Any], Any], requests: Sequence[Any]) -> None:
    answer(requests[0])
    seconds = []
    for request in requests:
        began = time.perf_counter()
        answer(request)
        seconds.append(time.perf_counter() - began)
    trial.seconds = float(np.median(seconds))
    trial.quality = f"99th percentile {np.percentile(seconds, 99) * 1e3:.2f} ms"


@cache
def _today() -> pd.DataFrame:
    return pd.read_parquet(TODAY).sort_values("time")


@cache
def _opened(path: Any) -> rs.OpenModel:
    return rs.open_model(path, pd.read_parquet(ITEMS))


def _users() -> list[str]:
    return list(_today().user.drop_duplicates().sample(_REQUESTS, random_state=0))


def opening(trial: Trial) -> None:
    trial.time(lambda: rs.open_model(DEFAULT), repeats=1)


def known_user(path: Any, trial: Trial, **rules: Any) -> None:
    _latencies(trial, partial(_opened(path).recommend, **rules), _users())


def visitor(path: Any, trial: Trial) -> None:
    model, histories = _opened(path), _today().item.to_numpy()[: 5 * _REQUESTS].reshape(-1, 5).tolist()
    _latencies(trial, lambda history: model.recommend(history=history), histories)


def similar(path: Any, trial: Trial) -> None:
    items = _today().item[_today().item.isin(pd.read_parquet(PAST, columns=["item"]).item)]
    _latencies(
        trial, _opened(path).similar_items, list(items.drop_duplicates().sample(_REQUESTS, random_state=0))
    )


def implicit_user(trial: Trial) -> None:
    """With our factors, and with ids already turned into row numbers."""
    from implicit.cpu.als import AlternatingLeastSquares
    from scipy import sparse

    log, model = pd.read_parquet(PAST), AlternatingLeastSquares(factors=64, num_threads=1)
    users, items = (
        pd.read_parquet(next(FACTORS.glob(f"*/{side}"))).set_index("id") for side in ("users", "items")
    )
    model.user_factors, model.item_factors = np.vstack(users.factors), np.vstack(items.factors)
    cells = users.index.get_indexer(log.user), items.index.get_indexer(log.item)
    seen = sparse.csr_matrix((np.ones(len(log), np.float32), cells))
    rows = [row for row in users.index.get_indexer(_users()) if row >= 0]
    _latencies(trial, lambda row: model.recommend(row, seen[row]), rows)


@cache
def _loaded(spark: Any, path: Any) -> rs.Model:
    model = rs.load(spark, path)
    force(model.recommend(users=_users(), items=pd.read_parquet(ITEMS), **RULES))
    return model


def lists(path: Any, rules: dict[str, str], trial: Trial) -> None:
    model, items = _loaded(trial.spark, path), pd.read_parquet(ITEMS) if rules else None
    trial.time(lambda: force(model.recommend(items=items, **rules)), repeats=3 if path == FACTORS else 1)


def audience(path: Any, to: str | None, trial: Trial) -> None:
    model = _loaded(trial.spark, path)
    trial.time(lambda: force(model.audience(to=to)), repeats=1)


RULES = {"where": "stock > 0", "most_per": "category=2"}


def _rules_case(path: Any) -> Case:
    turns = {
        "ours, no rules": partial(lists, path, {}),
        "ours, `where` and `most_per`": partial(lists, path, RULES),
        "ours, `audience` of one item": partial(audience, path, "item-1"),
        "ours, `audience` of every item": partial(audience, path, None),
    }
    return Case(
        f"Top 10 for every user of `{path.name}`",
        {name: InSession("rules", work) for name, work in turns.items()},
        prepare,
    )


def _serving_case(path: Any, **peers: Callable[[Trial], None]) -> Case:
    turns = {
        "ours, a known user": partial(known_user, path),
        "ours, with `where` and `most_per`": partial(known_user, path, **RULES),
        "ours, a visitor with 5 items": partial(visitor, path),
        "ours, similar items": partial(similar, path),
    }
    ours = {name: InSession("serving", work) for name, work in turns.items()}
    return Case(
        f"One answer of `{path.name}`, median", ours | peers, prepare, environment={"OMP_NUM_THREADS": "1"}
    )


CASES = {
    "nightly": Case(
        "A hundredth more rows, as a command",
        {
            "ours, `update`": _command("update", DEFAULT, TODAY),
            "ours, `train` on all": _command("train", TEN_MILLION.path),
        },
        prepare,
    ),
    "rules/default": _rules_case(DEFAULT),
    "rules/factors": _rules_case(FACTORS),
    "serving/opening": Case("`open_model` of the default", {"ours": opening}, prepare),
    "serving/default": _serving_case(DEFAULT),
    "serving/factors": _serving_case(FACTORS, implicit=implicit_user),
}
