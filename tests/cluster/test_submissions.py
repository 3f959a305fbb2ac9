"""The slower submissions: each job file by itself, two jobs at once, and the standard log."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.sparse.linalg import svds

from benchmarks.logs import STANDARD
from recsys_spark.cli.app import JOBS
from tests.cluster import every_job, results
from tests.cluster.standalone import WITH_THE_ARCHIVE

pytestmark = pytest.mark.scale


@pytest.mark.parametrize("name", JOBS)
def test_a_job_file_submitted_by_itself_writes_what_local_mode_does(cluster, local_outputs, tmp_path, name):
    job, arguments = next(call for call in every_job.calls(local_outputs) if call[0].stem == name)
    if name == "describe":
        assert "6,000" in cluster.submit(job, *arguments)
        return
    out = Path(arguments[-1]).name
    cluster.submit(job, *arguments[:-1], tmp_path / out)
    results.assert_same_output(out, tmp_path, local_outputs)


def test_two_jobs_saving_to_one_path_leave_the_whole_model_of_one(cluster, tmp_path):
    drivers = []
    for name in ("a", "b"):
        (tmp_path / f"{name}.csv").write_text(f"user,item,rating\n{name},{name},4\n")
        arguments = tmp_path / f"{name}.csv", "--model", "popular", "--out", tmp_path / "model", "--overwrite"
        drivers.append(
            cluster.launch(every_job.JOBS / "train.py", *arguments, settings={"spark.cores.max": 1})
        )
    for driver in drivers:
        cluster.finish(driver)
    tables = tmp_path / "model" / json.loads((tmp_path / "model/model.json").read_text())["storage"]["folder"]
    columns = {"users": "id", "items": "id", "interactions": "user"}
    assert {pd.read_parquet(tables / name)[column].item() for name, column in columns.items()} in (
        {"a"},
        {"b"},
    )


def test_row_matrix_finishes_the_standard_log(cluster, tmp_path):
    log, model = tmp_path / "log", tmp_path / "model"
    size = "--users", STANDARD.users, "--items", STANDARD.items, "--ratings", STANDARD.ratings
    cluster.submit(every_job.JOBS / "generate.py", *size, "--out", log, master="local[2]")
    # These executors run long enough to want the JVM's usual compiler.
    settings = WITH_THE_ARCHIVE | {"spark.executor.memory": "2g", "spark.executor.extraJavaOptions": ""}
    how = "--solver", "rowmatrix", "--rank", 50, "--missing", "zero"
    printed = cluster.submit(every_job.JOBS / "svd.py", log, *how, "--out", model, settings=settings)
    assert "RowMatrix.computeSVD" in printed
    rows = pd.read_parquet(log)
    expected = svds(sparse.csr_matrix((rows.rating, (rows.user, rows.item))), 10, random_state=0)[1][::-1]
    found = json.loads((model / "model.json").read_text())["singular_values"]
    assert len(found) == 50
    np.testing.assert_allclose(found[:10], expected, rtol=1e-4)
