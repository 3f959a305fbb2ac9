"""The `spark.recsys.*` settings. A Connect server may refuse them, and then the client keeps them."""

from typing import Any
from weakref import WeakKeyDictionary

from pyspark.sql import SparkSession

from recsys_spark.errors import InputError
from recsys_spark.store.connect import is_connect
from recsys_spark.store.files import PathLike

PREFIX = "spark.recsys."
BLOCKS = f"{PREFIX}blocks"
TASK_MEMORY = f"{PREFIX}taskMemoryMb"
WORK_FOLDER = f"{PREFIX}workDir"

_on_client: WeakKeyDictionary[Any, dict[str, str]] = WeakKeyDictionary()


def configure(
    spark: SparkSession,
    *,
    work_dir: PathLike | None = None,
    blocks: int | None = None,
    task_memory_mb: float | None = None,
) -> None:
    """Give a session our settings, even where its server refuses `spark.conf.set`.

    Args:
        spark: A classic session or a Connect session.
        work_dir: `spark.recsys.workDir`, the folder for checkpoints.
        blocks: `spark.recsys.blocks`, the number of blocks.
        task_memory_mb: `spark.recsys.taskMemoryMb`, what one task's arrays may take.

    Example:
        >>> rs.configure(spark, work_dir="s3a://bucket/work")
    """
    for key, value in {WORK_FOLDER: work_dir, BLOCKS: blocks, TASK_MEMORY: task_memory_mb}.items():
        if value is not None:
            change_setting(spark, key, str(value))


def setting(spark: SparkSession, key: str) -> str | None:
    """The value of any of Spark's settings, or None if it is not set or the server will not tell."""
    if not is_connect(spark):
        return spark.conf.get(key, None)
    if key in _on_client.get(spark, {}):
        return _on_client[spark][key]
    try:
        return spark.conf.get(key, None)
    except Exception:  # each platform refuses in its own way
        return None


def positive_setting(spark: SparkSession, key: str) -> float | None:
    text = setting(spark, key)
    if text is None:
        return None
    if not text.replace(".", "", 1).isdecimal() or float(text) <= 0:
        raise InputError(f"{key} must be a positive number, not '{text}'.")
    return float(text)


def change_setting(spark: SparkSession, key: str, value: str | None) -> None:
    """Set one of our settings or, with None, unset it."""
    _on_client.get(spark, {}).pop(key, None)
    try:
        if value is None:
            spark.conf.unset(key)
        else:
            spark.conf.set(key, value)
    except Exception:
        if not is_connect(spark):
            raise
        if value is not None:
            keep_on_client(spark, key, value)


def keep_on_client(spark: SparkSession, key: str, value: str) -> None:
    _on_client.setdefault(spark, {})[key] = value
