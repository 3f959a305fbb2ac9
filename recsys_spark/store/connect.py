"""Paths in a Spark Connect session. The client opens them with PyArrow, and the server with Hadoop.

The two need not share a disk, so one path may name different files for them. The checks here find that out.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import pyspark
from pyarrow import fs
from pyspark.sql import SparkSession

from recsys_spark.errors import InputError
from recsys_spark.store.arrow import ArrowFileSystem, arrow_path
from recsys_spark.store.failures import explained
from recsys_spark.store.files import PathLike, StoragePath, data_files, expanded
from recsys_spark.store.replacing import scratch_beside

SHARED_PATHS = (
    "Over Spark Connect, the client and the server must both reach a path, under the same name: "
    "on a shared mount, or in a store such as s3a: or gs:."
)
_VOLUMES = "dbfs:/Volumes/"  # Databricks mounts them at /Volumes

# The folders that each session's server is known to share with the client.
_shared: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()


def is_connect(session_or_frame: object) -> bool:
    """Whether it belongs to Spark Connect, whose classes cannot be imported without gRPC."""
    return any(kind.__module__.startswith("pyspark.sql.connect") for kind in type(session_or_frame).__mro__)


def check_client(session_or_frame: object) -> None:
    """Refuse Spark Connect as PySpark 3.5 has it."""
    if is_connect(session_or_frame):
        check_pyspark()


def check_pyspark() -> None:
    if pyspark.__version__.startswith("3."):
        raise InputError(f"Spark Connect needs PySpark 4.0 or later, and this is {pyspark.__version__}.")


def connect_path(spark: SparkSession, path: PathLike) -> StoragePath:
    """The path as a full URI, so that a relative one starts from the client's folder for the server too."""
    check_pyspark()
    if not isinstance(path, StoragePath) and expanded(path).startswith(_VOLUMES):
        return StoragePath(ArrowFileSystem(fs.LocalFileSystem()), str(path).rstrip("/"))
    with needed_by_both(spark, "client"):
        return arrow_path(path)


def for_server(spark: SparkSession, source: str) -> str:
    """A source that only the server opens. A path on the client's disk is made absolute."""
    is_on_client = is_connect(spark) and os.path.exists(os.path.expanduser(source))
    return str(arrow_path(source)) if is_on_client else source


def check_on_server(spark: SparkSession, sizes: Mapping[StoragePath, int]) -> None:
    """Refuse files that the server lacks, or has in other sizes than these, which are the client's."""
    if not is_connect(spark) or not any(sizes.values()):
        return
    first = next(iter(sizes))
    shown = first.shown if len(sizes) == 1 else first.parent.shown
    with needed_by_both(spark, "server"), explained("read", shown):
        files = spark.read.option("recursiveFileLookup", True).load([f.pattern for f in sizes], "binaryFile")
        found = sorted(row.length for row in files.select("length").collect() if row.length)
    if found != sorted(filter(None, sizes.values())):
        raise InputError(f"The server has other content at {shown} than the client.\n{SHARED_PATHS}")


def check_shared(spark: SparkSession, folder: StoragePath) -> None:
    """Refuse a folder unless the client and the server can each write in it, and see what the other wrote."""
    if not is_connect(spark) or f"{folder}/".startswith(tuple(_shared.get(spark, ()))):
        return
    while folder.uri.startswith("file:") and not folder.exists():  # the check is to leave no folder behind
        folder = folder.parent
    with scratch_beside(folder / "probe") as lease:
        scratch = lease.folder
        (scratch / "client").write_text("?")
        with needed_by_both(spark, "server"), explained("write in", folder.shown):
            # Reading comes first, so that a server with a disk of its own is left with nothing on it.
            spark.read.text((scratch / "client").pattern).write.text(str(scratch / "server"))
        if not (scratch / "server").exists() or not any(data_files(scratch / "server")):
            raise InputError(
                f"The client cannot see what the server writes in {folder.shown}.\n{SHARED_PATHS}"
            )
    _shared.setdefault(spark, set()).add(str(folder / ""))


@contextmanager
def needed_by_both(spark: SparkSession, side: str) -> Iterator[None]:
    """In a Connect session, add to an error about a path which `side` met it."""
    try:
        yield
    except InputError as error:
        if not is_connect(spark):
            raise
        raise InputError(f"On the {side}: {error}\n{SHARED_PATHS}") from None
