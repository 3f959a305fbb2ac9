"""A session of whichever kind is asked for: Spark Connect where a server is named, and otherwise classic."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyspark.sql import SparkSession

from recsys_spark.engine.classic import resources
from recsys_spark.engine.classic import session as classic
from recsys_spark.engine.connect import server
from recsys_spark.engine.connect.session import REMOTE, connect, remote_address, stopping
from recsys_spark.store.connect import is_connect

_SECONDS_FOR_TASKS = 4  # a client cannot see when cancelled tasks end, and until then they may create files


def start(name: str, settings: dict[str, str]) -> SparkSession:
    address = remote_address(settings)
    return connect(address, name, settings) if address else classic.start(name, settings)


@contextmanager
def session(name: str, settings: dict[str, str], **for_classic: Any) -> Iterator[SparkSession]:
    """The running session, unless `settings` name a server; otherwise a new one, stopped at the end."""
    address = remote_address(settings)
    if address and (REMOTE in settings or not SparkSession.getActiveSession()):
        with stopping(connect(address, name, settings)) as spark:
            yield spark
    else:
        with classic.session(name, settings, **for_classic) as spark:
            yield spark


def needs_work_folder(spark: SparkSession) -> bool:
    """Whether checkpoints belong in files: there are executors to lose, or the server keeps none."""
    if is_connect(spark):
        return not server.is_local(spark) or not server.keeps_checkpoints(spark)
    return not resources.is_local(spark)


def cancel_jobs(spark: SparkSession) -> None:
    if is_connect(spark):
        spark.interruptAll()
        time.sleep(_SECONDS_FOR_TASKS)
    else:
        classic.cancel_jobs(spark)
