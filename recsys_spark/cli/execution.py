"""Run a job in a Spark session, with its checks before and its tidying after."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, chain
from pathlib import Path

from pyspark.sql import SparkSession

from recsys_spark.cli.failures import interruptible, reported_briefly
from recsys_spark.cli.job import Job
from recsys_spark.cli.progress import progress_shown
from recsys_spark.cli.warming import load_engine
from recsys_spark.engine.classic.session import QUICK_COMPILER
from recsys_spark.engine.connect.session import remote_address
from recsys_spark.engine.sessions import cancel_jobs, needs_work_folder, session
from recsys_spark.engine.settings import WORK_FOLDER, change_setting, setting
from recsys_spark.errors import InputError
from recsys_spark.ingest.options import ReadOptions
from recsys_spark.store.addresses import CATALOG, names_table, options_of
from recsys_spark.store.connect import check_shared
from recsys_spark.store.files import StoragePath
from recsys_spark.store.leases import work_folder
from recsys_spark.store.models import check_model_output
from recsys_spark.store.outputs import check_output, check_writable
from recsys_spark.store.sql_tables import sql_table
from recsys_spark.store.storage import locate

_SMALL_BYTES = 4 << 20
# As in Spark's shells. Its other catalog is in memory, and would forget a table when the job ends.
_METASTORE = {"spark.sql.catalogImplementation": "hive"}
_SLOW_IMPORTS = "pandas", "recsys_spark.workflows.run"


def execute(job: Job, settings: dict[str, str], verbose: bool) -> None:
    if not remote_address(settings) and are_small(job.inputs):
        settings = QUICK_COMPILER | settings
    if not remote_address(settings) and _uses_catalog(job):
        settings = _METASTORE | settings
    name = f"recsys-spark {job.name}"
    started = session(name, settings, verbose=verbose, meanwhile=_SLOW_IMPORTS, warm_up=load_engine)
    with (
        reported_briefly(verbose),
        progress_shown(),
        started as spark,
        interruptible(partial(cancel_jobs, spark)),
    ):
        if job.output and names_table(job.output):
            _check_table(spark, job, job.output)
        elif job.output and not job.works_in_place:
            _check_output(spark, job, locate(spark, job.output))
        with _work_folder(spark, job):
            job.execute(spark)


def are_small(inputs: list[str]) -> bool:
    """Whether they are all on this machine's disk, and hold little."""
    if not inputs or not all(map(os.path.exists, inputs)):
        return False
    files = (file for path in map(Path, inputs) for file in chain([path], path.rglob("*")) if file.is_file())
    return all(size <= _SMALL_BYTES for size in accumulate(file.stat().st_size for file in files))


def _uses_catalog(job: Job) -> bool:
    formats = job.reading.get("format"), job.reading.get("items_format")
    return "table" in formats or str(job.output).startswith(CATALOG)


def _check_table(spark: SparkSession, job: Job, address: str) -> None:
    table = sql_table(spark, address, options_of(address, job.out_option))
    table.check(job.overwrite)
    how = ReadOptions.of(job.reading)
    readers = (how.format, how.source_option), (how.items_format, how.items_option)
    if any(table.is_input(path, *reader) for path in job.inputs for reader in readers):
        raise InputError(f"Writing {table.shown} would replace an input. Write somewhere else.")


def _check_output(spark: SparkSession, job: Job, output: StoragePath) -> None:
    check_output(spark, output, job.overwrite, job.inputs)
    if job.saves_model:
        check_model_output(spark, output, job.overwrite)
    built_in = output if job.saves_model else output.parent
    check_writable(built_in)
    check_shared(spark, built_in)


@contextmanager
def _work_folder(spark: SparkSession, job: Job) -> Iterator[None]:
    """In local mode there is no executor to lose, and Spark's own temporary folder serves."""
    before = setting(spark, WORK_FOLDER)
    if job.work_dir:
        parent = locate(spark, job.work_dir)
    elif job.output and not names_table(job.output) and not before and needs_work_folder(spark):
        parent = locate(spark, job.output).parent
    else:
        yield
        return
    check_shared(spark, parent)
    lease = work_folder(parent)
    change_setting(spark, WORK_FOLDER, str(lease.folder))
    try:
        yield
    finally:
        change_setting(spark, WORK_FOLDER, before)
        lease.discard()
