import os
from pathlib import Path

import pyspark
import pytest

from benchmarks.connect_server import connect_server
from recsys_spark.cli import main
from recsys_spark.engine.classic.session import start
from recsys_spark.engine.in_process import InProcess
from tests.connect.client import client_of
from tests.store.postgres import DRIVER, postgres_server


def pytest_addoption(parser):
    parser.addoption("--connect", action="store_true", help="Make `spark` a Spark Connect session.")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`make quick-test` leaves out whatever needs a JVM."""
    for item in items:
        if {"spark", "cluster", "classic", "server"} & set(item.fixturenames):
            item.add_marker("jvm")


def small_spark(tmp_path_factory):
    return {
        "spark.master": "local[2]",
        "spark.driver.memory": "2g",
        "spark.sql.shuffle.partitions": "2",
        "spark.local.dir": str(tmp_path_factory.mktemp("spark")),
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m",
        **({"spark.jars": str(DRIVER)} if DRIVER.exists() else {}),
    }


@pytest.fixture(scope="session")
def classic(tmp_path_factory):
    session = start("tests", small_spark(tmp_path_factory))
    yield session
    session.stop()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """The address of a Spark Connect server, which is a process of its own."""
    if pyspark.__version__.startswith("3."):
        pytest.skip("Spark Connect needs Spark 4")
    settings = small_spark(tmp_path_factory) | {"spark.python.unix.domain.socket.enabled": "true"}
    with connect_server(tmp_path_factory.mktemp("server"), settings) as address:
        yield address


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture(scope="session")
def spark(request):
    if request.config.getoption("connect"):
        with client_of(request.getfixturevalue("server")) as session:
            yield session
    else:
        yield request.getfixturevalue("classic")


@pytest.fixture(scope="session")
def local():
    """The in-process back end, which stands where a session would in `tests.logs`."""
    return InProcess()


@pytest.fixture(scope="session", params=["local", pytest.param("spark", marks=pytest.mark.jvm)])
def either(request):
    """Each back end in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def data():
    """The folder of real rating logs, which may not be redistributed."""
    if not os.environ.get("RECSYS_DATA"):
        pytest.skip("RECSYS_DATA does not name a folder of real rating logs")
    return Path(os.environ["RECSYS_DATA"]).resolve()


@pytest.fixture
def configure(request, local, monkeypatch):
    """Set `spark.recsys.*` settings for one test, on whichever back end it uses: `configure(blocks=3)`."""
    spark = request.getfixturevalue("spark") if request.node.get_closest_marker("jvm") else None
    keys = set()

    def set_all(**settings):
        if "blocks" in settings:
            monkeypatch.setattr(local, "fixed_blocks", settings["blocks"])
        if "taskMemoryMb" in settings:
            monkeypatch.setattr(local, "task_bytes", settings["taskMemoryMb"] * 2**20)
        for name, value in settings.items() if spark else ():
            keys.add(f"spark.recsys.{name}")
            spark.conf.set(f"spark.recsys.{name}", str(value))

    yield set_all
    for key in keys:
        spark.conf.unset(key)


@pytest.fixture
def command(spark, capsys):
    """Run `recsys-spark ARGS` in the suite's session, giving (exit status, stdout, stderr)."""

    def call(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return ended.value.code, *capsys.readouterr()

    return call
