"""What a file system must do, and the one path class that works on any of them."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from recsys_spark.errors import InputError
from recsys_spark.store.addresses import names_table
from recsys_spark.store.failures import explained
from recsys_spark.store.redaction import redact

# The flag that a folder holds while it is being replaced. Readers of Parquet fail on it, and show its name.
FLAG_NAME = re.compile(r"part-INCOMPLETE-being-replaced-([0-9a-f]{16})\.parquet")


class Version(NamedTuple):
    """What tells a file from an earlier or a later one of the same name."""

    size: int
    modified: float  # in seconds since 1970, or 0 where the store keeps no time


class FileSystem(Protocol):
    """Files by their full URI, which is written as Hadoop writes it: `file:/a b`, with nothing escaped."""

    def exists(self, uri: str) -> bool: ...

    def is_dir(self, uri: str) -> bool: ...

    def version(self, uri: str) -> Version: ...

    def matches(self, pattern: str) -> list[str]:
        """The URIs that a glob matches, by the rules of Spark's readers."""

    def children(self, uri: str) -> list[str]:
        """The names of a folder's files and folders."""

    def head(self, uri: str, size: int) -> bytes:
        """The first bytes of a file, decompressed if its ending names a compression."""

    def tail(self, uri: str, size: int) -> bytes:
        """The last bytes of a file, as they are stored."""

    def read(self, uri: str) -> bytes: ...

    def write(self, uri: str, content: bytes) -> None:
        """Create or replace a file, and create the folders above it."""

    def mkdir(self, uri: str) -> None:
        """Create a folder, and those above it, unless it is there."""

    def rename(self, uri: str, target: str) -> None:
        """Move a file. Replace any file at `target` in one step, or else raise FileExistsError and do nothing."""

    def delete(self, uri: str) -> None:
        """Remove a file or a whole folder, if it is there."""


@dataclass(frozen=True, repr=False)
class StoragePath:
    """A little of `pathlib.Path`, for file:, hdfs:, s3a: and the rest. `str()` gives the full URI.

    A failure that the user can correct, such as a missing permission, raises InputError.
    """

    file_system: FileSystem = field(compare=False)
    uri: str

    def __truediv__(self, name: str) -> "StoragePath":
        return StoragePath(self.file_system, f"{self.uri.rstrip('/')}/{name}")

    def __str__(self) -> str:
        return self.uri

    def __repr__(self) -> str:
        return f"StoragePath({redact(self.uri)!r})"

    @property
    def shown(self) -> str:
        """The path as a message gives it."""
        return redact(self.uri.removeprefix("file:"))

    @property
    def pattern(self) -> str:
        """The path for Spark's readers, which take every path for a glob."""
        return re.sub(r"([\\*?\[\]{}])", r"\\\1", self.uri)

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def parent(self) -> "StoragePath":
        origin, path = split_uri(self.uri)
        return StoragePath(self.file_system, origin + posixpath.dirname(path))

    def holds(self, other: "StoragePath") -> bool:
        """Whether `other` is this path or lies below it."""
        outer, inner = (
            os.path.realpath(uri.removeprefix("file:")) if uri.startswith("file:") else uri
            for uri in (self.uri, other.uri)
        )
        return f"{inner}/".startswith(outer.rstrip("/") + "/")

    def exists(self) -> bool:
        with explained("open", self.shown):
            return self.file_system.exists(self.uri)

    def is_dir(self) -> bool:
        with explained("open", self.shown):
            return self.file_system.is_dir(self.uri)

    def size(self) -> int:
        return self.version().size

    def modified(self) -> float:
        return self.version().modified

    def version(self) -> Version:
        with explained("open", self.shown):
            return self.file_system.version(self.uri)

    def matches(self) -> list["StoragePath"]:
        """What this path matches as a glob, by the rules of Spark's readers."""
        with explained("list", self.shown):
            return [StoragePath(self.file_system, uri) for uri in sorted(self.file_system.matches(self.uri))]

    def children(self) -> list["StoragePath"]:
        with explained("list", self.shown):
            return [self / name for name in sorted(self.file_system.children(self.uri))]

    def head(self, size: int) -> bytes:
        """The first bytes, decompressed as Spark would by the file's ending."""
        with explained("read", self.shown):
            return self.file_system.head(self.uri, size)

    def tail(self, size: int) -> bytes:
        with explained("read", self.shown):
            return self.file_system.tail(self.uri, size)

    def read_bytes(self) -> bytes:
        with explained("read", self.shown):
            return self.file_system.read(self.uri)

    def read_text(self) -> str:
        return self.read_bytes().decode()

    def write_bytes(self, content: bytes) -> None:
        with explained("write", self.shown):
            self.file_system.write(self.uri, content)

    def write_text(self, text: str) -> None:
        self.write_bytes(text.encode())

    def mkdir(self) -> None:
        with explained("write in", self.parent.shown):
            self.file_system.mkdir(self.uri)

    def rename(self, target: "StoragePath") -> None:
        """Move a file in place of any at `target`, which on an object store is missing for a moment."""
        with explained(f"move {self.shown} to", target.shown):
            try:
                self.file_system.rename(self.uri, target.uri)
            except FileExistsError:
                self.file_system.version(self.uri)  # fails, with the target intact, if the file is gone
                self.file_system.delete(target.uri)
                self.file_system.rename(self.uri, target.uri)

    def delete(self) -> None:
        """Remove the file or the whole folder, if it is there."""
        with explained("remove", self.shown):
            self.file_system.delete(self.uri)


PathLike = str | os.PathLike[str] | StoragePath


def expanded(path: PathLike) -> str:
    """A path that the user gave, as text, with `~` replaced by their home folder."""
    if not str(path):
        raise InputError("The path is empty.")
    if names_table(path):
        raise InputError(f"{redact(str(path))} names a table, and this needs a file or a folder.")
    return os.path.expanduser(str(path))


def split_uri(uri: str) -> tuple[str, str]:
    """A URI's origin (its scheme and any host) and its path. A plain path has no origin."""
    found = re.match(r"[A-Za-z][\w+.-]*:(//[^/]*|(?=/))", uri)
    return (found[0], uri[found.end() :]) if found else ("", uri)


def is_hidden(name: str) -> bool:
    """Whether Spark's readers pass over a file or folder of this name."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def data_files(path: StoragePath) -> Iterator[StoragePath]:
    """The file itself, or the files that Spark would read at any depth of the folder."""
    if not path.is_dir():
        yield path
        return
    children = path.children()
    if any(FLAG_NAME.fullmatch(child.name) for child in children):
        raise incomplete(path)
    for child in children:
        if not is_hidden(child.name):
            yield from data_files(child)


def walk(folder: StoragePath, skip: Callable[[str], bool] = lambda name: False) -> dict[str, StoragePath]:
    """The files at any depth of the folder, hidden ones too, by their relative names."""
    files: dict[str, StoragePath] = {}
    for child in folder.children():
        if skip(child.name):
            continue
        if child.is_dir():
            files |= {f"{child.name}/{name}": file for name, file in walk(child, skip).items()}
        else:
            files[child.name] = child
    return files


def read_if_present(file: StoragePath) -> bytes | None:
    """None if there is no such file, even where another job has only just removed it."""
    if not file.exists():
        return None
    try:
        return file.read_bytes()
    except InputError:
        return file.read_bytes() if file.exists() else None


def flag_name(token: str) -> str:
    return f"part-INCOMPLETE-being-replaced-{token}.parquet"


def flags_in(path: StoragePath) -> list[StoragePath]:
    return [child for child in path.children() if FLAG_NAME.fullmatch(child.name)] if path.is_dir() else []


def incomplete(folder: StoragePath) -> InputError:
    return InputError(
        f"{folder.shown} is incomplete: a job is replacing it, or was cut off. The next job to write it mends it."
    )
