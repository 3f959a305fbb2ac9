"""The files that a path names, less those that a table format says are not part of the data."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote

from pyspark.sql import DataFrameReader, SparkSession

from recsys_spark.errors import InputError, option
from recsys_spark.ingest.options import ReadOptions
from recsys_spark.ingest.raw import FILE, Column
from recsys_spark.store.connect import check_on_server, needed_by_both
from recsys_spark.store.files import StoragePath, Version, data_files, is_hidden
from recsys_spark.store.redaction import redact

_FILE_KEY = f"xxhash64(_metadata.file_path) AS {FILE}"  # a path on every row would outweigh the data


def reader_of(spark: SparkSession, options: ReadOptions) -> DataFrameReader:
    """A reader that never passes over a damaged or missing file, whatever the session says."""
    reader = spark.read.options(ignoreCorruptFiles=False, ignoreMissingFiles=False)
    return reader.options(**dict(pair.split("=", 1) for pair in options.source_option))


@dataclass(frozen=True)
class Listing:
    spark: SparkSession
    given: StoragePath
    label: str
    options: ReadOptions
    versions: dict[StoragePath, Version]  # of each file that is not empty

    @classmethod
    def of(cls, spark: SparkSession, given: StoragePath, label: str, options: ReadOptions) -> "Listing":
        with needed_by_both(spark, "client"):
            files = [file for root in _roots(given) for file in data_files(root)]
        for folder in _folders_above(files):
            if form := table_format(folder):
                raise InputError(
                    f"{label} has files of the {form.title()} table {folder.shown}, which also hold its deleted rows.\n"
                    f"Read that table whole, with {option('format', form)}, "
                    f"or by its name with {option('format', 'table')}."
                )
            if _exists(folder / "_spark_metadata"):  # a streaming sink, whose log lists the committed files
                committed = spark.read.schema("value string").text(folder.pattern).inputFiles()
                names = {unquote(uri.rpartition("/")[2]) for uri in committed}
                files = [f for f in files if f.name in names or not f.uri.startswith(f"{folder}/")]
        versions = {file: version for file in files if (version := file.version()).size}
        if not versions:
            raise InputError(f"{label} is empty.")
        check_on_server(spark, {file: size for file, (size, _) in versions.items()})
        return cls(spark, given, label, options, versions)

    @property
    def files(self) -> list[StoragePath]:
        return list(self.versions)

    @cached_property
    def base(self) -> StoragePath:
        """The folder above the first wildcard."""
        base = self.given
        while not base.is_dir():
            base = base.parent
        return base

    @cached_property
    def partitions(self) -> list[str]:
        """The columns that folders named like `day=1` give, from the base down."""
        folders = str(self.files[0]).removeprefix(str(self.base)).strip("/").split("/")[:-1]
        are_partitions = all("=" in name for name in folders)
        return [unquote(name.partition("=")[0]) for name in folders] if are_partitions else []

    def partition_columns(self, start: int) -> list[Column]:
        return [Column(name, at, is_partition=True) for at, name in enumerate(self.partitions, start)]

    @property
    def file_key(self) -> list[str]:
        """SQL for the column that tells the files apart, if there are several."""
        return [_FILE_KEY] * (len(self.versions) > 1)

    def reader(self) -> DataFrameReader:
        search = {"basePath": str(self.base)} if self.partitions else {"recursiveFileLookup": "true"}
        return reader_of(self.spark, self.options).options(**search)

    def names_by_key(self) -> dict[int, str]:
        if not self.file_key:
            return {0: self.files[0].shown}
        paths = [file.pattern for file in self.files]
        files = self.spark.read.load(paths, "binaryFile", recursiveFileLookup=True)
        keyed = files.selectExpr(_FILE_KEY, "path").collect()
        return {key: redact(re.sub("^file:/+", "/", path)) for key, path in keyed}

    def require_unchanged(self) -> None:
        """Tasks that read a file before and after it was replaced would give a mixture of both."""
        for file, version in self.versions.items():
            if not file.exists() or file.version() != version:
                advice = "Run the job again, or on a copy."
                raise InputError(f"{file.shown} changed while it was being read. {advice}")


def table_format(folder: StoragePath) -> str | None:
    """The format of the table that has this folder as its root, if it is one that keeps a log of its files."""
    for name, form in {"_delta_log": "delta", ".hoodie": "hudi"}.items():
        if _exists(folder / name):
            return form
    metadata = folder / "metadata"
    files = metadata.children() if _exists(metadata) and metadata.is_dir() else []
    return "iceberg" if any(".metadata.json" in file.name for file in files) else None


def _exists(path: StoragePath) -> bool:
    """A reader may have no right to look above its own folder."""
    with suppress(InputError):
        return path.exists()
    return False


def _folders_above(files: Iterable[StoragePath]) -> list[StoragePath]:
    """Those that could be a table's root, which a partition's folder is not."""
    folders: dict[StoragePath, None] = {}
    for file in files:
        while (file := file.parent) not in folders:
            folders[file] = None
    return [folder for folder in folders if "=" not in folder.name]


def _roots(given: StoragePath) -> list[StoragePath]:
    """The path itself, or what it matches as a glob."""
    if given.exists():
        if is_hidden(given.name):
            raise InputError(f"Spark does not read {given.shown}, whose name starts with . or _. Rename it.")
        return [given]
    if roots := [path for path in given.matches() if not is_hidden(path.name)]:
        return roots
    like_a_table = re.fullmatch(r"\w+(\.(?!parquet$)\w{6,})*", given.name)
    hint = f" For a table in the catalog, pass {option('format', 'table')}." if like_a_table else ""
    raise InputError(f"{given.shown}: there is no such file or folder.{hint}")
