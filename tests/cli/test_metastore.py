"""A command's own session has a catalog that outlives it."""

import subprocess
import sys

import pytest


@pytest.mark.jvm
def test_a_table_that_a_configuration_file_names_is_there_for_the_next_command(tmp_path):
    def run(arguments):
        call = [sys.executable, "-m", "recsys_spark", *arguments.split()]
        done = subprocess.run(call, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/job.toml").write_text("[generate]\nout = 'table:log'")
    assert "Wrote table:log" in run("generate --config conf/job.toml --users 20 --items 10 --ratings 50")
    assert "50 rows" in run("describe log --format table")
