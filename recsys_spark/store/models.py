"""A saved model: Parquet tables under a fresh name, and the model.json that points to them.

Writing model.json is the commit. Until then a reader sees the earlier model, and no two writers share a file.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from pyspark.sql import SparkSession

from recsys_spark.errors import InputError
from recsys_spark.store import commits
from recsys_spark.store.addresses import names_table
from recsys_spark.store.failures import is_corrupt_parquet, reporting_full_disk
from recsys_spark.store.files import PathLike, StoragePath, data_files, flags_in, incomplete
from recsys_spark.store.outputs import check_output
from recsys_spark.store.ownership import MODEL_FILE, is_model_folder, is_vacant, manifest_file, read_json
from recsys_spark.store.redaction import redact
from recsys_spark.store.replacing import set_aside
from recsys_spark.store.storage import Storage, check_reached, locate

FORMAT_VERSION = 2
_FOOTER_BYTES = 1 << 15


class Revision(NamedTuple):
    """One state of a saved model."""

    root: str
    tables: str  # the name of their folder, which is new at every save


def check_model_output(where: Storage | SparkSession, path: PathLike, overwrite: bool) -> None:
    """As `check_output`; and a model replaces only a model."""
    root = locate(where, path)
    check_output(where, root, overwrite)
    if not is_vacant(root) and not is_model_folder(root):
        raise InputError(f"{root.shown} holds an output that is not a model. Write somewhere else.")


def write_model(
    backend: Storage,
    path: PathLike,
    manifest: dict[str, Any],
    tables: Mapping[str, Any],
    *,
    overwrite: bool = False,
    files: Mapping[str, bytes] | None = None,
    based_on: Revision | None = None,
) -> Revision:
    """Save a model. The manifest must be plain JSON, without the keys `format_version` and `storage`.

    `files`, such as plots, go beside model.json. The model opens without them. A model that is `based_on`
    the one in this place replaces only that revision of it, so that another job's update is never lost.
    """
    root = backend.path(path)
    check_model_output(backend, root, overwrite)
    with commits.new_tables(root) as lease:
        folder = lease.folder
        check_reached(backend, folder)
        written = {name: _write_table(backend, frame, folder / name) for name, frame in tables.items()}
        storage = {"folder": folder.name, "tables": written, **({"files": list(files)} if files else {})}
        text = json.dumps({"format_version": FORMAT_VERSION, **manifest, "storage": storage}, indent=2) + "\n"
        if not overwrite:
            check_output(backend, root, overwrite)  # another writer may have finished first
        if (
            based_on
            and based_on.root == str(root)
            and commits.tables_in_use(root) not in (None, root / based_on.tables)
        ):
            raise InputError(
                f"Another job replaced {root.shown} during this update, so nothing was written. Run it again."
            )
        commits.commit(lease, text, files or {})
    return Revision(str(root), folder.name)


def read_model(backend: Storage, path: PathLike) -> tuple[dict[str, Any], dict[str, Any], Revision]:
    """The manifest, with its `format_version`, and the tables and the revision of a model or of a `run`'s."""
    given = backend.path(path)
    root = _model_root(given)
    if root is None and flags_in(given):
        raise incomplete(given)
    if root is None:
        reason = f"it has no {MODEL_FILE} of ours" if given.exists() else "it does not exist"
        raise InputError(f"{given.shown} is not a model: {reason}. `train` and `run` write one.")
    manifest = read_json(manifest_file(root))
    version = manifest.get("format_version")
    if not isinstance(version, int):
        raise _damaged(root, f"{MODEL_FILE} cannot be read (its tables-* folder holds a spare copy)")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{root.shown} has model format {version}, from a newer recsys-spark. "
            f"This one reads up to format {FORMAT_VERSION}: upgrade it."
        )
    try:
        storage = manifest.pop("storage")
        folder = root / storage["folder"]
        tables = {
            name: _read_table(backend, root, folder / name, **table)
            for name, table in storage["tables"].items()
        }
    except InputError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError):
        raise _damaged(root, f"{MODEL_FILE} does not describe its tables") from None
    return manifest, tables, Revision(str(root), folder.name)


@contextmanager
def reading_tables(model: PathLike) -> Iterator[None]:
    """Raise InputError where a table of this model proves corrupt. Spark finds that only as it reads the rows."""
    try:
        yield
    except Exception as error:
        if is_corrupt_parquet(error):
            raise _damaged(model, "one of its Parquet files is corrupt") from None
        raise


def model_folder(where: Storage | SparkSession, path: PathLike) -> StoragePath:
    """The place of the model that `path` opens: itself, or the folder `model` of a `run`."""
    given = locate(where, path)
    return given / "model" if _model_root(given) == given / "model" else given


def is_model(where: Storage | SparkSession, path: PathLike) -> bool:
    """Whether `path` is a model, whole or damaged, or a `run` folder."""
    return not names_table(path) and _model_root(locate(where, path)) is not None


def _model_root(path: StoragePath) -> StoragePath | None:
    if set_aside(path).exists() and is_vacant(path):
        path = set_aside(path)
    for root in (path, path / "model"):
        file = manifest_file(root)
        if file.exists() and (is_model_folder(root) or "format_version" in read_json(file)):
            return root
    return None


def _write_table(backend: Storage, frame: Any, folder: StoragePath) -> dict[str, Any]:
    with reporting_full_disk(folder.parent.parent.shown):
        schema = backend.write_parquet(frame, folder)
    files = list(data_files(folder))
    return {"schema": schema, "size": _size(files), "footers_sha256": _footers_digest(files)}


def _read_table(
    backend: Storage, root: StoragePath, folder: StoragePath, schema: str, size: int, footers_sha256: str = ""
) -> Any:
    # Spark would read a folder that lost a file without a word, and a garbled column name as nulls.
    files = list(data_files(folder)) if folder.exists() else None
    if files is None or _size(files) != size or (footers_sha256 and footers_sha256 != _footers_digest(files)):
        raise _damaged(root, f"files of its table '{folder.name}' are missing or changed")
    with reading_tables(root):
        return backend.read_parquet(folder, schema)


def _size(files: list[StoragePath]) -> int:
    return sum(file.size() for file in files)


def _footers_digest(files: list[StoragePath]) -> str:
    """Parquet has a checksum for each page of data, but none for the footer that describes the pages."""
    digest = hashlib.sha256()
    for file in files:
        digest.update(file.tail(_FOOTER_BYTES))
    return digest.hexdigest()


def _damaged(model: PathLike, reason: str) -> InputError:
    shown = model.shown if isinstance(model, StoragePath) else redact(str(model))
    return InputError(f"The model at {shown} is damaged: {reason}. Copy it again, or train it again.")
