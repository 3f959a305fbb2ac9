"""Committing a model by moving its model.json into place, and removing the tables that are then unused."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from recsys_spark.store import leases
from recsys_spark.store.files import StoragePath
from recsys_spark.store.leases import Lease, tidying
from recsys_spark.store.ownership import (
    MODEL_FILE,
    MODEL_TABLES,
    PENDING_FILE,
    manifest_file,
    read_json,
    table_folders,
)


@contextmanager
def new_tables(root: StoragePath) -> Iterator[Lease]:
    """A folder for a model's tables, which stays after the block only if it is then the one in use."""
    tables = Lease(root, "tables-")
    try:
        _sweep(tables)
        yield tables
    finally:
        _sweep(tables)
        end = tables.release  # where it is not clear, a later job decides
        with tidying(root):
            if tables_in_use(root) != tables.folder:
                end = tables.discard
            elif _was_committed(tables.folder):
                end = tables.keep
        end()


def commit(tables: Lease, manifest: str, files: Mapping[str, bytes]) -> None:
    """The `files` go beside model.json. They may be missing for a moment, but are never another model's."""
    folder, root = tables.folder, tables.folder.parent
    for name, content in files.items():
        (folder / "files" / name).write_bytes(content)
    tables.renew()
    (folder / PENDING_FILE).write_text(manifest)
    (folder / MODEL_FILE).write_text(manifest)  # the spare copy
    earlier_files = _storage(root).get("files", ())
    for child in root.children():
        if child.name in earlier_files:
            child.delete()
    (folder / PENDING_FILE).rename(root / MODEL_FILE)
    for name in files:
        (root / name).parent.mkdir()
        (folder / "files" / name).rename(root / name)
    (folder / "files").delete()


def _sweep(own: Lease) -> None:
    """Remove the tables of earlier models, and those that killed jobs left."""
    with tidying(own.folder.parent):
        for folder in table_folders(own.folder.parent):
            with tidying(folder):
                # model.json is read second: until a folder's job is over, it may yet commit it.
                if folder != own.folder and _is_over(folder, own.now()) and _is_unused(folder):
                    leases.remove(folder)


def _is_over(folder: StoragePath, now: float) -> bool:
    return not leases.is_held(folder, now) if _was_committed(folder) else leases.is_abandoned(folder, now)


def _was_committed(folder: StoragePath) -> bool:
    return (folder / MODEL_FILE).exists() and not (folder / PENDING_FILE).exists()


def _is_unused(folder: StoragePath) -> bool:
    in_use = tables_in_use(folder.parent)
    # With model.json damaged or gone, tables that have a spare copy may be all that is left of the model.
    return folder != in_use if in_use else not (folder / MODEL_FILE).exists()


def tables_in_use(root: StoragePath) -> StoragePath | None:
    name = str(_storage(root).get("folder"))
    return root / name if MODEL_TABLES.fullmatch(name) else None


def _storage(root: StoragePath) -> dict[str, Any]:
    storage = read_json(manifest_file(root)).get("storage")
    return storage if isinstance(storage, dict) else {}
