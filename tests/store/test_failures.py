"""Ordinary failures end in a line or two."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import recsys_spark as rs
from recsys_spark.cli.app import JOBS
from recsys_spark.cli.commands.generate import Generate
from recsys_spark.errors import InputError
from recsys_spark.store.failures import FullDiskError
from tests.logs import log_of, two_genres

REQUIRED = {"generate": ["--users", 9, "--items", 9, "--ratings", 9], "tune": ["--model", "als"]}
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="It needs /dev/full or /proc.")


@on_linux
def test_a_full_disk_is_named_on_either_file_system(backend, tmp_path):
    (tmp_path / "file").symlink_to("/dev/full")
    with pytest.raises(FullDiskError, match=r"Cannot write .*/file: No space left on device"):
        backend.path(tmp_path / "file").write_text("x")


@pytest.mark.parametrize("writing", [True, False])
def test_a_disk_that_fills_within_a_spark_job_ends_in_one_line(command, monkeypatch, tmp_path, writing):
    def execute(job, spark):
        frame = spark.range(1).selectExpr("string(raise_error('No space left on device')) AS id")
        rs.write_table(frame, job.out, order=[]) if writing else frame.collect()

    monkeypatch.setattr(Generate, "execute", execute)
    status, _, said = command("generate", *REQUIRED["generate"], "--out", tmp_path / "out")
    assert status == 1 and said.count("\n") == 1 and "No space left" in said
    assert (f"{tmp_path}/out" if writing else "spark.local.dir") in said and not list(tmp_path.iterdir())


@on_linux
@pytest.mark.parametrize("name", [name for name, job in JOBS.items() if "out" in job.model_fields])
def test_every_job_finds_an_unwritable_output_before_it_works(command, monkeypatch, name):
    monkeypatch.setattr(JOBS[name], "prepare", lambda job: None)
    monkeypatch.setattr(JOBS[name], "execute", lambda job, spark: pytest.fail("It began to work."))
    arguments = ["input"] * len(JOBS[name].arguments) + REQUIRED.get(name, [])
    status, _, said = command(name, *arguments, "--out", "/proc/new/out")
    assert status == 2 and said.startswith("Error: Cannot write in /proc") and said.count("\n") == 1


def flip(file, at):
    content = bytearray(file.read_bytes())
    content[at] ^= 0x10
    file.write_bytes(content)
    for checksum in file.parent.glob(".*.crc"):  # Hadoop's own, which a copy often loses
        checksum.unlink()


def table_file(model, name):
    return max(model.glob(f"tables-*/{name}/*.parquet"), key=lambda file: file.stat().st_size)


def test_a_flipped_bit_in_a_column_name_is_found(either, tmp_path):
    with rs.ALS(rank=2).fit(log_of(either, two_genres())) as model:
        model.save(tmp_path)
    file = table_file(tmp_path, "items")
    flip(file, file.read_bytes().index(b"factors"))
    with pytest.raises(InputError, match="damaged: files of its table 'items'"):
        rs.load(either, tmp_path)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_flipped_bit_far_from_the_footer_is_found(either, tmp_path, lazy):
    values = np.random.default_rng(0).uniform(1, 5, 30_000)
    rows = [(f"u{n // 100}", f"i{n % 100}", value) for n, value in enumerate(values.tolist())]
    with rs.Baseline().fit(log_of(either, rows)) as model:
        model.save(tmp_path)
    file = table_file(tmp_path, "interactions")
    flip(file, file.stat().st_size // 3)
    with pytest.raises(InputError, match="damaged: one of its Parquet files is corrupt"):
        rs.load(either, tmp_path, lazy=lazy).recommend()


def test_a_garbled_schema_is_damage(local, tmp_path):
    with rs.Popular().fit(log_of(local, two_genres())) as model:
        model.save(tmp_path)
    manifest = json.loads((tmp_path / "model.json").read_text())
    manifest["storage"]["tables"]["items"]["schema"] = '{"fiel'
    (tmp_path / "model.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="damaged"):
        rs.load(local, tmp_path)


@pytest.mark.jvm
@pytest.mark.parametrize("is_remote", [False, True], ids=["classic", "Connect"])
def test_ctrl_c_ends_a_job_in_a_line_and_leaves_nothing(request, tmp_path, is_remote):
    sizes = ["--users", "2000000", "--items", "50000", "--ratings", "200000000"]
    remote = ["--remote", request.getfixturevalue("server")] if is_remote else []
    call = [sys.executable, "-m", "recsys_spark", "generate", *sizes, *remote, "--out", tmp_path / "log"]
    checkout = Path(rs.__file__).parents[1]
    job = subprocess.Popen(call, cwd=checkout, stderr=subprocess.PIPE, text=True, start_new_session=True)
    try:
        while job.poll() is None and not any(tmp_path.glob(".log.partial-*/new/_temporary/*/*")):
            time.sleep(0.1)
        os.killpg(job.pid, signal.SIGINT)  # as a terminal does
        said = job.communicate(timeout=60)[1]
    finally:
        job.kill()
    assert job.returncode == 1 and said.split()[-1] == "Aborted!" and "Traceback" not in said
    assert not list(tmp_path.iterdir())
