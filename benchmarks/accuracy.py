"""The accuracy table of docs/accuracy.md: every public log, with default settings."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

import recsys_spark as rs
from benchmarks.peers import implicit_method
from benchmarks.trial import CHECKOUT, real_log, session
from recsys_spark.engine.frames import frame_of
from recsys_spark.engine.in_process import InProcess
from recsys_spark.fitting.specs import DEFAULT

_FOR_LISTS = DEFAULT, "hybrid", "graph-filter", "ease", "implicit-als"
_IN_TIME = DEFAULT, "sequence", "implicit-als"
_FOR_RATINGS = DEFAULT, "hybrid"
_LOGS: dict[str, tuple[str, dict[str, Any]]] = {
    "ml-100k": ("u.data", {}),
    "ml-latest-small": ("ratings.csv", {}),
    "ml-1m": ("ratings.csv.gz", {}),
    "movietweetings": ("ratings.dat", {}),
    "lastfm-2k": ("user_artists.dat", {}),
    "filmtrust": ("ratings.txt", {}),
    "jester": ("ratings-wide.csv", {"wide": True}),
    "book-crossing": ("BX-Book-Ratings.csv", {"encoding": "latin-1"}),
    "shop-events": ("2019-Oct.csv", {"weights": "view=1,cart=3,purchase=5"}),
    "amazon-grocery": ("purchases.tsv.gz", {}),
    "online-retail": ("invoices.csv.gz", {"bad_rows": "skip"}),
}
_TIMED = "ml-100k", "ml-latest-small", "movietweetings", "amazon-grocery", "online-retail"


@dataclass(frozen=True)
class Scores:
    ours: dict[str, float]
    peer: str
    choose: Callable[..., str] = max

    def cells(self) -> list[str]:
        best = self.choose(self.ours, key=self.ours.get)
        return [f"{self.ours[DEFAULT]:.4f}", f"{self.ours[best]:.4f} `{best}`", self.peer]


def _in_process(table: pd.DataFrame, metadata: Any = None) -> Any:
    """That back end gives Spark's results, and is quicker on logs this small."""
    return frame_of(InProcess(), pa.Table.from_pandas(table, preserve_index=False), metadata or {})


def _read(log: str, file: str | None = None, timed: bool = False) -> Any:
    file, options = (file, {}) if file else _LOGS[log]
    frame = rs.read_ratings(session(), real_log(f"{log}/{file}"), **options)
    table = (frame if timed else frame.drop("time")).toPandas()
    return _in_process(table, {"rating": frame.schema["rating"].metadata})


def _of(metrics: Any, models: Sequence[str], key: str) -> dict[str, float]:
    return {model: metrics[model][key] for model in models}


def next_period(log: str, keep_seen: bool = False) -> Scores:
    metrics = rs.evaluate(_IN_TIME, _read(log, timed=True), keep_seen=keep_seen)
    rule = metrics.verdict.reference
    return Scores(_of(metrics, _IN_TIME, "ndcg"), f"{metrics[rule]['ndcg']:.4f} `{rule}`")


def next_item() -> Scores:
    """A line is a user and their items in order. Each user's last is held out, and a step counts as a day."""
    lines = map(str.split, Path(real_log("amazon-beauty/sequences.txt")).read_text().splitlines())
    rows = [(user, item, step * 86_400) for user, *items in lines for step, item in enumerate(items)]
    log = _in_process(pd.DataFrame(rows, columns=["user", "item", "time"]))
    metrics = rs.evaluate(_IN_TIME, log, split="leave-last-out")
    return Scores(_of(metrics, _IN_TIME, "ndcg"), "0.0635 PCTM, published")


def gowalla() -> Scores:
    parts = (_read("gowalla", f"{part}.csv.gz") for part in ("train", "test"))
    metrics = rs.evaluate(_FOR_LISTS, *parts, top=20)
    return Scores(_of(metrics, _FOR_LISTS, "recall"), "0.1941 ChebyCF, published")


def at_random(log: str) -> Scores:
    [(train, test)] = rs.split(_read(log))
    theirs = _implicit_lists(train.toPandas())
    metrics = rs.evaluate(_FOR_LISTS, train, test, lists=theirs, relevant_from=-100)
    peer = max(_of(metrics, list(theirs), "ndcg").values())
    return Scores(_of(metrics, _FOR_LISTS, "ndcg"), f"{peer:.4f} implicit's ALS")


def _implicit_lists(train: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Its top 10 at rank 64, for each of a grid of confidences and penalties."""
    (rows, users), (columns, items) = pd.factorize(train.user), pd.factorize(train.item)
    has, lists = sparse.csr_matrix((np.ones(len(train), np.float32), (rows, columns))), {}
    for confidence, penalty in product((3, 10), (3, 10, 30)):
        model = implicit_method(penalty=confidence * penalty)
        model.fit(has * confidence, show_progress=False)
        best, scores = model.recommend(np.arange(len(users)), has, N=10)
        pairs = {"user": users.repeat(10), "item": items[best.ravel()], "score": scores.ravel()}
        lists[f"implicit {confidence} {penalty}"] = pd.DataFrame(pairs)
    return lists


def five_folds() -> Scores:
    folds = ([_read("ml-100k", f"u{k}.{part}", timed=True) for part in ("base", "test")] for k in range(1, 6))
    errors = pd.DataFrame(_of(rs.evaluate(_FOR_RATINGS, *fold), _FOR_RATINGS, "rmse") for fold in folds)
    return Scores(errors.mean().to_dict(), "0.889 Bayesian timeSVD++, published for u1", min)


def a_million_ratings() -> Scores:
    errors = _of(rs.evaluate(_FOR_RATINGS, _read("ml-1m")), _FOR_RATINGS, "rmse")
    return Scores(errors, "0.816 Bayesian timeSVD++, published for 90/10", min)


ROWS: dict[str, Callable[[], Scores]] = {
    **{f"{log} | Next period, NDCG@10": partial(next_period, log) for log in _TIMED},
    "online-retail | The same, with `--keep-seen`": partial(next_period, "online-retail", keep_seen=True),
    "amazon-beauty | Next item, NDCG@10": next_item,
    "gowalla | Published split, Recall@20": gowalla,
    **{f"{log} | Random fifth, NDCG@10": partial(at_random, log) for log in _LOGS if log not in _TIMED[3:]},
    "ml-100k | Five published folds, RMSE": five_folds,
    "ml-1m | Random fifth, RMSE": a_million_ratings,
}


@click.command()
@click.argument("patterns", nargs=-1, metavar="[ROW]...")
@click.option("--write", is_flag=True, help="Put the rows into docs/accuracy.md.")
def main(patterns: tuple[str, ...], write: bool) -> None:
    """A ROW is a pattern for the first two columns, such as 'gowalla*' or '*RMSE'. With none, it runs them all."""
    page = CHECKOUT / "docs/accuracy.md"
    for name, measure in ROWS.items():
        if any(fnmatchcase(name, pattern) for pattern in patterns or ["*"]):
            scores = measure()
            click.echo(
                f"{name}: {', '.join(f'{m} {score:.4f}' for m, score in scores.ours.items())}", err=True
            )
            print(row := f"| {' | '.join([name, *scores.cells()])} |", flush=True)
            if write:
                page.write_text(re.sub(rf"(?m)^\| {re.escape(name)} \|.*", row, page.read_text()))


if __name__ == "__main__":
    main()
