"""The truncated SVD, from Parquet to U, Σ and V. The quality is the sum of the singular values."""

from functools import partial

import numpy as np
from pyspark.mllib.common import callMLlibFunc
from pyspark.mllib.linalg.distributed import CoordinateMatrix

import recsys_spark as rs
from benchmarks.logs import FOR_RANKS, RANKS, STANDARD, Log
from benchmarks.peers import scipy_svd
from benchmarks.trial import Case, InSession, Trial

LARGE = Log(users=1_000_000, items=500_000, ratings=20_000_000)


def quality(values: np.ndarray) -> str:
    return f"Σσ = {np.sum(values):.2f}"


def _warm_up_rows(log: Log) -> str:
    """All of the standard log, as for ALS: a slice leaves the JVM's heap to grow during the timing."""
    return "true" if log == STANDARD else "user % 20 = 0"


def ours(log: Log, rank: int, solver: str, repeats: int, trial: Trial) -> None:
    method = rs.SVD(rank=rank, solver=solver)

    def decompose(where: str) -> np.ndarray:
        with method.fit(log.read(trial).drop("time").where(where)) as model:
            return model.singular_values

    decompose(_warm_up_rows(log) + " AND item <= 2000" * (log != STANDARD))
    trial.quality = quality(trial.time(lambda: decompose("true"), repeats))


def row_matrix(log: Log, rank: int, trial: Trial) -> None:
    """Rows are built, cached and factored in the JVM, and the ids are used as column numbers."""

    def decompose(where: str) -> np.ndarray:
        entries = log.read(trial).select("user", "item", "rating").where(where)
        # The Python constructor would take the entries through Python; the JVM's takes the DataFrame.
        built = callMLlibFunc("createCoordinateMatrix", entries, log.users + 1, log.items + 1)
        matrix = CoordinateMatrix(built).toRowMatrix()
        rows = matrix._java_matrix_wrapper._java_model.rows().cache()
        found = matrix.computeSVD(rank, computeU=True)
        found.U._java_matrix_wrapper._java_model.rows().count()
        rows.unpersist(False)
        return found.s.toArray()

    decompose(_warm_up_rows(log))
    trial.quality = quality(trial.time(lambda: decompose("true"), repeats=1))


def rank_case(rank: int) -> Case:
    contenders = {
        "ours": InSession("svd", partial(ours, FOR_RANKS, rank, "auto", 1)),
        "ours, through RowMatrix": InSession("svd", partial(ours, FOR_RANKS, rank, "rowmatrix", 1)),
        "MLlib RowMatrix": InSession("RowMatrix", partial(row_matrix, FOR_RANKS, rank)),
        "SciPy svds, from memory": InSession("SciPy", partial(scipy_svd, rank, FOR_RANKS)),
    }
    return Case(f"SVD, rank {rank}", contenders, FOR_RANKS.make)


CASES = {
    **{f"ranks/svd-{rank}": rank_case(rank) for rank in RANKS},
    "svd": Case(
        "SVD at rank 50",
        {
            "ours, Krylov": partial(ours, STANDARD, 50, "krylov", 3),
            "ours, through RowMatrix": partial(ours, STANDARD, 50, "rowmatrix", 1),
            "MLlib RowMatrix": partial(row_matrix, STANDARD, 50),
            "SciPy svds, from memory": partial(scipy_svd, 50, STANDARD),
        },
        STANDARD.make,
    ),
    "svd-large": Case(
        "SVD at rank 32 of 1,000,000 × 500,000 with 20 million ratings",
        {"ours, Krylov": partial(ours, LARGE, 32, "krylov", 1)},
        LARGE.make,
    ),
}
