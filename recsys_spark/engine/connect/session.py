"""The Spark Connect session of a command."""

import logging
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.util import find_spec

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from recsys_spark.engine.classic.session import local_settings
from recsys_spark.engine.connect.server import check_server
from recsys_spark.engine.settings import PREFIX, change_setting, keep_on_client
from recsys_spark.errors import InputError
from recsys_spark.store.connect import check_pyspark
from recsys_spark.store.failures import root_cause
from recsys_spark.store.redaction import redact

log = logging.getLogger(__name__)

REMOTE = "spark.remote"
_ADDRESSES = REMOTE, "spark.master"
_SECONDS_TO_ANSWER = 10
_DEFAULTS = {
    "spark.sql.legacy.parquet.nanosAsLong": "true",  # pandas writes times in nanoseconds
}


def remote_address(settings: Mapping[str, str]) -> str | None:
    """The server that these settings name, or else the one that the environment does."""
    return settings.get(REMOTE) or os.environ.get("SPARK_REMOTE")


def connect(address: str, name: str, settings: Mapping[str, str]) -> SparkSession:
    """A new session on the server, with those of our defaults and of `settings` that it accepts."""
    _check_extra()
    builder = SparkSession.builder.remote(address).appName(name)
    if address.partition("[")[0] == "local":
        spark, settings = _with_own_server(builder, settings), {}
    else:
        _check_answers(address)
        spark = builder.create()
    keep_on_client(spark, REMOTE, address)
    try:
        for key, value in _DEFAULTS.items():
            with suppress(Exception):
                spark.conf.set(key, value)
        for key, value in settings.items():
            _apply(spark, key, value)
        check_server(spark)
    except BaseException:
        spark.stop()
        raise
    return spark


@contextmanager
def stopping(spark: SparkSession) -> Iterator[SparkSession]:
    """A Connect session is no context manager before PySpark 4.3."""
    try:
        yield spark
    finally:
        spark.stop()


def _with_own_server(builder: SparkSession.Builder, settings: Mapping[str, str]) -> SparkSession:
    """PySpark starts the server, which is sized and tuned as a classic session would be."""
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    defaults = {"spark.connect.grpc.binding.address": "127.0.0.1", "spark.log.level": "OFF"}
    for key, value in {**local_settings(), **defaults, **settings}.items():
        if key not in _ADDRESSES:
            builder.config(key, value)
    try:
        return builder.getOrCreate()
    except (PySparkException, Py4JJavaError) as error:
        reason = root_cause(error)
        raise InputError(
            f"A local Spark Connect server did not start: {reason}\nIt needs Java, and the port 15002 free."
        ) from None


def _apply(spark: SparkSession, key: str, value: str) -> None:
    if key.startswith(PREFIX):
        change_setting(spark, key, value)
    elif key not in _ADDRESSES:
        try:
            spark.conf.set(key, value)
        except Exception:  # each platform refuses in its own way
            log.warning(f"The server refuses the setting {key}, and keeps its own.")


def _check_extra() -> None:
    check_pyspark()
    for module in ("grpc", "grpc_status"):
        if not find_spec(module):
            raise InputError(f"Spark Connect needs the module {module}. Add it: pip install '.[connect]'")


def _check_answers(address: str) -> None:
    """PySpark would try a server that is not there for ten minutes, and say nothing."""
    import grpc
    from pyspark.sql.connect.client import DefaultChannelBuilder

    try:
        with DefaultChannelBuilder(address).toChannel() as channel:
            grpc.channel_ready_future(channel).result(_SECONDS_TO_ANSWER)
    except (PySparkException, ValueError):
        raise InputError(f"'{redact(address)}' is not a Spark Connect address: sc://HOST:PORT.") from None
    except grpc.FutureTimeoutError:
        raise InputError(f"No Spark Connect server answers at {redact(address)}.") from None
