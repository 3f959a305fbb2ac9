"""The logs that the cases share, made once."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from scipy import sparse

import recsys_spark as rs
from benchmarks.trial import FOLDER, Trial


@dataclass(frozen=True)
class Log:
    """About `ratings` generated rows of user, item, rating to fit on, and a twentieth as many held out.

    Both parts are Parquet with integer ids, which every peer can take. The log is static, so that every pair
    is distinct: the peers would each merge repeats in a way of their own.
    """

    users: int
    items: int
    ratings: int

    def path(self, part: str = "train") -> str:
        return str(FOLDER / f"log-{self.users}-{self.items}-{self.ratings}" / part)

    def make(self, trial: Trial) -> None:
        if not Path(self.path("test"), "_SUCCESS").exists():
            for part, rows in zip(("train", "test"), self._parts(trial), strict=True):
                rows.write.parquet(self.path(part), mode="overwrite")

    def _generated(self, trial: Trial) -> DataFrame:
        return rs.generate(trial.spark, self.users, self.items, self.ratings * 21 // 20, static=True).drop(
            "time"
        )

    def _parts(self, trial: Trial) -> list[DataFrame]:
        return [
            self._generated(trial).where(f"pmod(xxhash64(user, item), 21) {sign} 0") for sign in ("!=", "=")
        ]

    def read(self, trial: Trial, part: str = "train") -> DataFrame:
        return trial.spark.read.parquet(self.path(part))

    def rows(self, part: str = "train") -> pd.DataFrame:
        return pd.read_parquet(self.path(part), columns=["user", "item", "rating"])

    def matrix(self, part: str = "train") -> sparse.csr_matrix:
        """Indexed by id, so row 0 and column 0 are empty."""
        rows, shape = self.rows(part), (self.users + 1, self.items + 1)
        return sparse.csr_matrix((rows.rating.astype(np.float32), (rows.user, rows.item)), shape=shape)


@dataclass(frozen=True)
class Input(Log):
    """A log with times, from another seed, that is also there as a user would have it: see `file`."""

    csv: bool = False
    text_ids: bool = False
    rank: int = 50

    def file(self, part: str = "train") -> str:
        return self.path(f"{part}-csv" if self.csv else part)

    def make(self, trial: Trial) -> None:
        super().make(trial)
        for part in ("train", "test"):
            if not Path(self.file(part)).exists():
                ids = [
                    f"concat('{side}-', {side}) AS {side}" if self.text_ids else side
                    for side in ("user", "item")
                ]
                rows = self.read(trial, part).selectExpr(*ids, "rating", "unix_seconds(time) AS time")
                rows.write.csv(self.file(part), header=True)

    def _generated(self, trial: Trial) -> DataFrame:
        return rs.generate(trial.spark, self.users, self.items, self.ratings * 21 // 20, seed=7, static=True)


STANDARD = Log(users=70_000, items=10_000, ratings=9_000_000)
FOR_RANKS, RANKS = Input(20_000, 6_000, 2_000_000), (10, 50, 256)
INPUTS = {
    "100k": Input(2_000, 3_000, 100_000, csv=True),
    "10m": Input(150_000, 25_000, 10_000_000, csv=True, text_ids=True),
    "wide": Input(300_000, 100_000, 4_000_000),
}


def make_inputs(trial: Trial) -> None:
    for log in INPUTS.values():
        log.make(trial)
