"""Replacing an output: only on request, only one of ours, and only once the new one is whole."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from pyspark.sql import SparkSession

from recsys_spark.errors import InputError, option
from recsys_spark.store import ownership, replacing
from recsys_spark.store.addresses import names_table
from recsys_spark.store.files import PathLike, StoragePath
from recsys_spark.store.redaction import redact
from recsys_spark.store.storage import Storage, check_reached, locate


def check_output(
    where: Storage | SparkSession, path: PathLike, overwrite: bool, inputs: Iterable[PathLike | None] = ()
) -> None:
    """Refuse, before any work, an output that would cost the user a file or one of the job's `inputs`."""
    target = locate(where, path)
    replacing.recover(target)
    _check(where, target, overwrite, inputs)


def _check(
    where: Storage | SparkSession,
    target: StoragePath,
    overwrite: bool,
    inputs: Iterable[PathLike | None] = (),
) -> None:
    if ownership.is_vacant(target):
        _check_parents(target)
        return
    for source in inputs:
        if source and not names_table(source) and target.holds(locate(where, source)):
            raise InputError(
                f"Writing {target.shown} would replace the input {redact(str(source))}. Write somewhere else."
            )
    if not ownership.is_ours(target):
        raise InputError(
            f"{target.shown} exists and is not a recsys-spark output, so it is never replaced.\n"
            f"Remove it yourself, or write somewhere else."
        )
    if not overwrite:
        raise InputError(
            f"{target.shown} exists. Pass {option('overwrite', True)} to replace it, or write somewhere else."
        )
    if target.is_dir() and (stray := next(ownership.strays(target), None)):
        raise InputError(
            f"Replacing {target.shown} would delete {stray.shown}, which is not part of that output.\n"
            f"Move it away, or write somewhere else."
        )


def check_writable(folder: StoragePath) -> None:
    """Write a file in the folder, and remove it, so that a job does not fail only after its work."""
    # On a disk, the nearest folder that exists answers for it. A bucket may permit only the folder itself.
    while folder.uri.startswith("file:") and not folder.exists():
        folder = folder.parent
    with replacing.scratch_beside(folder / "probe"):
        pass


@contextmanager
def staged(where: Storage | SparkSession, path: PathLike, overwrite: bool) -> Iterator[StoragePath]:
    """Yield a free path, in a scratch folder, that takes the place of `path` if the block ends well."""
    check_output(where, path, overwrite)
    target = locate(where, path)
    with replacing.scratch_beside(target) as scratch:
        check_reached(where, scratch.folder)
        yield scratch.folder / replacing.NEW
        # The work took time: something may have arrived since.
        replacing.replace(target, scratch, check=lambda: _check(where, target, overwrite))


@contextmanager
def staged_folder(where: Storage | SparkSession, path: PathLike, overwrite: bool) -> Iterator[StoragePath]:
    """Yield an empty folder that takes the place of `path` if the block ends well."""
    with staged(where, path, overwrite) as folder:
        replacing.check_kind(locate(where, path), is_folder=True)
        folder.mkdir()
        yield folder
        ownership.mark_folder(folder)


def _check_parents(path: StoragePath) -> None:
    while not path.exists() and str(path.parent) != str(path):
        path = path.parent
    if path.exists() and not path.is_dir():
        raise InputError(f"{path.shown} is a file, so nothing can be written below it. Write somewhere else.")
