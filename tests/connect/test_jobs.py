"""Every job over Spark Connect, against the same job on classic Spark."""

import os
import shutil
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest

from benchmarks.connect_server import refusals
from recsys_spark.cli import main
from tests.cluster.every_job import calls
from tests.cluster.results import OUTPUTS, assert_same_output
from tests.connect.client import client_of


def run_every_job(folder):
    for job, arguments in calls(folder):
        if "--out" not in arguments:  # there is then no other place for checkpoints, if the server keeps none
            arguments += ["--work-dir", str(folder)]
        with pytest.raises(SystemExit) as ended:
            main([job.stem, *(word.replace("rowmatrix", "krylov") for word in arguments)])
        assert not ended.value.code, job.stem
    return folder


@pytest.fixture(scope="module")
def expected(classic, tmp_path_factory):
    return run_every_job(tmp_path_factory.mktemp("classic"))


@pytest.fixture(scope="module", params=["plain", pytest.param("refusing", marks=pytest.mark.connect)])
def found(request, expected, server, tmp_path_factory):
    with refusals() if request.param == "refusing" else nullcontext(), client_of(server):
        return run_every_job(tmp_path_factory.mktemp("connect"))


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_job_writes_what_it_does_on_classic_spark(output, found, expected):
    assert_same_output(output, found, expected)


def test_the_jobs_leave_nothing_but_their_outputs(found):
    assert {path.name for path in found.iterdir()} == set(OUTPUTS)


def test_the_movie_example_runs_from_the_command_with_no_java_and_relative_paths(server, tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "conf", tmp_path / "conf")
    environment = {name: value for name, value in os.environ.items() if name != "JAVA_HOME"} | {"PATH": ""}

    def printed(job, *more, **variables):
        command = [sys.executable, "-m", "recsys_spark", job, "--config", "conf/movies.toml", *more]
        done = subprocess.run(command, cwd=tmp_path, env=environment | variables, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    assert "13.8308" in printed("svd", "--remote", server)
    lines = printed("recommend", SPARK_REMOTE=server).strip().splitlines()
    assert [line.split()[:4] for line in lines[1:]] == [
        ["u8", "1", "아바타", "3.2586"],
        ["u8", "2", "사랑과영혼", "2.6505"],
    ]
