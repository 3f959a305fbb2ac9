"""What stops a Connect session from starting is said in a line."""

import os
import socket
import subprocess
import sys
import textwrap

import pyspark
import pytest

import recsys_spark as rs
from recsys_spark.engine.connect import session
from tests.connect.client import client_of

needs_spark_4 = pytest.mark.skipif(pyspark.__version__.startswith("3."), reason="Spark Connect needs Spark 4")


@needs_spark_4
def test_a_server_that_does_not_answer_is_not_waited_for_and_the_token_stays_secret(monkeypatch):
    monkeypatch.setattr(session, "_SECONDS_TO_ANSWER", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"sc://127.0.0.1:{silent.getsockname()[1]}/;token=hunter2"
        with pytest.raises(rs.InputError, match=r"No Spark Connect server answers at .*token=\*\*\*"):
            session.connect(address, "job", {})


@needs_spark_4
def test_an_address_must_have_the_scheme():
    with pytest.raises(rs.InputError, match="sc://HOST:PORT"):
        session.connect("127.0.0.1", "job", {})


@needs_spark_4
def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "grpc", None)
    with pytest.raises(rs.InputError, match=r"\.\[connect\]"):
        session.connect("nowhere", "job", {})


def test_workers_with_another_version_are_refused(server, monkeypatch):
    monkeypatch.setattr(rs, "__version__", "0.0.1")
    with pytest.raises(rs.InputError, match=r"client has recsys-spark 0\.0\.1"), client_of(server):
        pass


def python(program, folder, **variables):
    """What a program prints, in a process that has no session yet."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SPARK_CONNECT")}
    call = [sys.executable, "-c", f"import recsys_spark as rs\n{textwrap.dedent(program)}"]
    done = subprocess.run(call, cwd=folder, env=environment | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize("how", ["setting", "environment", pytest.param("local", marks=pytest.mark.connect)])
def test_rs_session_connects_and_is_then_the_running_one(how, server, tmp_path):
    settings = {"setting": {"spark.remote": server}, "local": {"spark.remote": "local[2]"}}.get(how, {})
    program = f"""
        import logging, sys
        logging.basicConfig(stream=sys.stdout, level="WARNING")
        settings = {settings | {"spark.recsys.blocks": 3}}
        spark = rs.session(settings)
        print(type(spark).__module__, rs.session(settings) is spark, spark.conf.get("spark.recsys.blocks"))
        spark.stop()
    """
    printed = python(program, tmp_path, **({"SPARK_REMOTE": server} if how == "environment" else {}))
    assert printed == ["pyspark.sql.connect.session", "True", "3"]


@needs_spark_4
@pytest.mark.connect
def test_a_job_runs_on_a_server_of_its_own_with_the_memory_that_it_is_given(tmp_path):
    (tmp_path / "job.toml").write_text("[spark]\ndriver.memory = '1500m'")
    program = """
        from recsys_spark.cli import main
        from recsys_spark.cli.commands.generate import Generate
        Generate.execute = lambda job, spark: print(spark.conf.get("spark.driver.memory"), spark.range(3).count())
        main("generate --users 2 --items 2 --ratings 2 --out log --remote local --config job.toml".split())
    """
    assert python(program, tmp_path) == ["1500m", "3"]


@needs_spark_4
def test_a_server_of_its_own_needs_java(tmp_path):
    program = """
        try:
            rs.session({"spark.remote": "local"})
        except rs.InputError as error:
            print(error)
    """
    assert "Java," in python(program, tmp_path, JAVA_HOME=str(tmp_path))


@pytest.mark.jvm
def test_with_no_server_rs_session_starts_a_tuned_jvm(tmp_path):
    program = """
        spark = rs.session({"spark.master": "local[1]"})
        print(spark.sparkContext.master, spark.conf.get("spark.shuffle.compress"), rs.session() is spark)
    """
    assert python(program, tmp_path) == ["local[1]", "false", "True"]


# Stand-ins, since the real classes cannot be imported without gRPC.
SESSION = type("SparkSession", (), {"__module__": "pyspark.sql.connect.session"})()
FRAME = type("DataFrame", (), {"__module__": "pyspark.sql.connect.dataframe", "sparkSession": SESSION})()
CALLS = {
    "read_ratings": lambda: rs.read_ratings(SESSION, "ratings.csv"),
    "load": lambda: rs.load(SESSION, "model"),
    "fit": lambda: rs.ALS().fit(FRAME),
    "write_table": lambda: rs.write_table(FRAME, "out", order=[]),
    "a command": lambda: session.connect("nowhere", "job", {}),
}


@pytest.mark.parametrize("name", CALLS)
def test_pyspark_3_is_told_to_upgrade(name, monkeypatch):
    monkeypatch.setattr(pyspark, "__version__", "3.5.1")
    with pytest.raises(rs.InputError, match=r"needs PySpark 4\.0 or later"):
        CALLS[name]()
