"""Local disks and the URIs that PyArrow knows, such as s3: and gs:, with no JVM."""

import errno
import os
import posixpath
import re
import shutil
from contextlib import suppress

from pyarrow import fs

from recsys_spark.store.addresses import split_query
from recsys_spark.store.failures import explained
from recsys_spark.store.files import PathLike, StoragePath, Version, expanded, split_uri
from recsys_spark.store.globs import matching_paths


class ArrowFileSystem:
    """One of PyArrow's file systems. `root` is what its paths have in place of a URI's origin: a bucket."""

    def __init__(self, file_system: fs.FileSystem, root: str = "") -> None:
        self._fs, self._root = file_system, root

    def _path(self, uri: str) -> str:
        path = self._root + split_uri(uri)[1]
        return path if self._fs.type_name in ("local", "hdfs") else path.strip("/")

    def _type(self, uri: str) -> fs.FileType:
        return self._fs.get_file_info(self._path(uri)).type

    def exists(self, uri: str) -> bool:
        return self._type(uri) != fs.FileType.NotFound

    def is_dir(self, uri: str) -> bool:
        return self._type(uri) == fs.FileType.Directory

    def version(self, uri: str) -> Version:
        info = self._fs.get_file_info(self._path(uri))
        if info.type == fs.FileType.NotFound:
            raise FileNotFoundError(errno.ENOENT, uri)
        return Version(info.size or 0, (info.mtime_ns or 0) / 1e9)

    def matches(self, pattern: str) -> list[str]:
        origin, path = split_uri(pattern)

        def names(folder: str) -> list[str]:
            return self.children(origin + folder) if self.is_dir(origin + folder) else []

        return [origin + each for each in set(matching_paths(path, names)) if self.exists(origin + each)]

    def children(self, uri: str) -> list[str]:
        return [info.base_name for info in self._fs.get_file_info(fs.FileSelector(self._path(uri)))]

    def head(self, uri: str, size: int) -> bytes:
        with self._fs.open_input_stream(self._path(uri), compression="detect") as stream:
            return stream.read(size)

    def tail(self, uri: str, size: int) -> bytes:
        with self._fs.open_input_file(self._path(uri)) as file:
            file.seek(max(file.size() - size, 0))
            return file.read()

    def read(self, uri: str) -> bytes:
        with self._fs.open_input_file(self._path(uri)) as file:
            return file.read()

    def write(self, uri: str, content: bytes) -> None:
        self._fs.create_dir(posixpath.dirname(self._path(uri)))
        with self._fs.open_output_stream(self._path(uri), compression=None) as stream:
            stream.write(content)

    def mkdir(self, uri: str) -> None:
        self._fs.create_dir(self._path(uri))

    def rename(self, uri: str, target: str) -> None:
        if self.is_dir(target):
            raise IsADirectoryError(errno.EISDIR, target)
        if self._fs.type_name == "hdfs" and self.exists(target):
            raise FileExistsError(errno.EEXIST, target)
        try:
            self._fs.move(self._path(uri), self._path(target))
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            shutil.move(self._path(uri), self._path(target))  # into a folder that is a mount point

    def delete(self, uri: str) -> None:
        if not self.exists(uri):
            return
        with suppress(FileNotFoundError):  # another writer may be removing it too
            (self._fs.delete_dir if self.is_dir(uri) else self._fs.delete_file)(self._path(uri))


def arrow_path(path: PathLike) -> StoragePath:
    """A local path, or a URI, whose query holds PyArrow's options. Hadoop's s3a: is read as s3:."""
    if isinstance(path, StoragePath) and isinstance(path.file_system, ArrowFileSystem):
        return path
    text = expanded(path)
    origin, below = split_uri(text)
    if origin in ("", "file:", "file://"):
        return StoragePath(ArrowFileSystem(fs.LocalFileSystem()), f"file:{os.path.abspath(below)}")
    address, options = split_query(text)
    origin, below = split_uri(address)
    with explained("open", text):
        file_system, root = fs.FileSystem.from_uri(f"{re.sub('^s3[an]:', 's3:', origin)}/{options}")
    return StoragePath(
        ArrowFileSystem(file_system, root.rstrip("/")), origin + posixpath.normpath(below or "/")
    )
