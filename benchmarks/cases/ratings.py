"""The best predicted ratings on MovieLens, beside myFM's on the same splits.

The time is from the rows in memory to the predictions, summed over the folds.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import recsys_spark as rs
from benchmarks import bayesian_fm
from benchmarks.trial import CORES, FOLDER, Case, Trial, real_log

Fold = tuple[pd.DataFrame, pd.DataFrame]
_PARTS = ("train", "test")


def _ml_100k() -> list[Fold]:
    def read(name: str) -> pd.DataFrame:
        rows = pd.read_table(real_log(f"ml-100k/{name}"), names=["user", "item", "rating", "time"])
        return rows.assign(time=pd.to_datetime(rows.time, unit="s", utc=True))

    return [(read(f"u{fold}.base"), read(f"u{fold}.test")) for fold in range(1, 6)]


def _split_ml_1m(trial: Trial) -> None:
    (fold,) = rs.split(rs.read_ratings(trial.spark, real_log("ml-1m/ratings.csv.gz")), "random:0.2")
    for part, rows in zip(_PARTS, fold, strict=True):
        rows.write.parquet(str(FOLDER / "ml-1m" / part), mode="overwrite")


def _ml_1m() -> list[Fold]:
    train, test = (pd.read_parquet(FOLDER / "ml-1m" / part) for part in _PARTS)
    return [(train, test)]


def _measure(predict: Callable[..., pd.DataFrame], folds: list[Fold], trial: Trial) -> None:
    predicted = trial.time(lambda: [predict(*fold) for fold in folds], repeats=1)
    errors = [(rows.prediction.clip(1, 5) - rows.rating).to_numpy() for rows in predicted]
    trial.quality = f"RMSE {np.mean([np.sqrt(np.mean(each**2)) for each in errors]):.4f}"


def _ours(spec: str, read: Callable[[], list[Fold]], trial: Trial) -> None:
    def predict(train: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
        with rs.recommender(spec).fit(trial.spark.createDataFrame(train)) as model:
            return model.predict(test.drop(columns="rating")).toPandas().merge(test)

    folds = read()
    predict(*(rows[rows.user <= 300] for rows in folds[0]))  # starts the workers
    _measure(predict, folds, trial)


def _myfm(rank: int, read: Callable[[], list[Fold]], trial: Trial) -> None:
    def predict(train: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
        return test.assign(prediction=bayesian_fm.predictions(train, test, rank, CORES))

    _measure(predict, read(), trial)


def _contenders(read: Callable[[], list[Fold]], rank: int) -> dict[str, Callable[[Trial], None]]:
    """The `rank` is that of myFM's example for the log."""
    return {
        "ours, `hybrid`": partial(_ours, "hybrid", read),
        "ours, `bayesian-mf`": partial(_ours, "bayesian-mf", read),
        "myFM, ordered probit": partial(_myfm, rank, read),
    }


CASES = {
    "ratings/ml-100k": Case("ml-100k, five folds", _contenders(_ml_100k, 10), needs_data=True),
    "ratings/ml-1m": Case("ml-1m, 80/20", _contenders(_ml_1m, 32), _split_ml_1m, cap=3600, needs_data=True),
}
