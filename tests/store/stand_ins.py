"""File systems in memory that follow the rules of S3A and of HDFS, and fail when they are told to."""

import errno
import posixpath
from contextlib import contextmanager
from dataclasses import dataclass, field

from recsys_spark.engine.in_process import InProcess
from recsys_spark.store.files import StoragePath, Version, split_uri


@dataclass
class Store:
    """Each call is one or more steps, and `before_step` may raise before any of them."""

    files: dict[str, bytes] = field(default_factory=dict)
    folders: set[str] = field(default_factory=lambda: {"/"})
    times: dict[str, float] = field(default_factory=dict)
    clock: float = 1e9
    is_reliable: bool = False

    def before_step(self, changes):
        pass

    @contextmanager
    def reliable(self):
        self.is_reliable = True
        yield
        self.is_reliable = False

    def copy(self):
        return type(self)(dict(self.files), set(self.folders), dict(self.times), self.clock)

    def exists(self, uri):
        return (path := self._looked_up(uri)) in self.files or path in self.folders

    def is_dir(self, uri):
        return self._looked_up(uri) in self.folders

    def version(self, uri):
        if not self.exists(uri):
            raise FileNotFoundError(errno.ENOENT, uri)
        path = split_uri(uri)[1]
        return Version(len(self.files.get(path, b"")), self.times.get(path, 0))

    def children(self, uri):
        if (path := self._looked_up(uri)) not in self.folders:
            raise FileNotFoundError(errno.ENOENT, uri)
        parts = (each.rpartition("/") for each in [*self.files, *self.folders])
        return [name for folder, _, name in parts if name and (folder or "/") == path]

    def head(self, uri, size):
        return self.read(uri)[:size]

    def tail(self, uri, size):
        return self.read(uri)[-size:]

    def read(self, uri):
        if (path := self._looked_up(uri)) not in self.files:
            raise FileNotFoundError(errno.ENOENT, uri)
        return self.files[path]

    def mkdir(self, uri):
        self.before_step(changes=True)
        self._make_folders(split_uri(uri)[1])

    def _looked_up(self, uri):
        self.before_step(changes=False)
        return split_uri(uri)[1]

    def _make_folders(self, path):
        while path not in self.folders:
            if path in self.files:
                raise NotADirectoryError(errno.ENOTDIR, path)
            self.folders.add(path)
            path = posixpath.dirname(path)

    def _put(self, path, content):
        self.before_step(changes=True)
        self._make_folders(posixpath.dirname(path))
        self.clock += 0.001
        self.files[path], self.times[path] = content, self.clock

    def _below(self, path):
        return sorted(each for each in [*self.files, *self.folders] if f"{each}/".startswith(f"{path}/"))

    def _drop(self, *paths):
        self.before_step(changes=True)
        for path in paths:
            self.files.pop(path, None)
            self.folders.discard(path)


class S3A(Store):
    """A write is whole or absent. A rename copies and then deletes, a delete goes key by key, and none rolls back."""

    def write(self, uri, content):
        self._put(split_uri(uri)[1], content)
        self.before_step(changes=False)  # the reply may be lost

    def rename(self, uri, target):
        content = self.read(uri)  # so a folder cannot be moved at all
        if self.exists(target):
            raise FileExistsError(errno.EEXIST, target)
        self._put(split_uri(target)[1], content)
        self._drop(split_uri(uri)[1])

    def delete(self, uri):
        below = self._below(split_uri(uri)[1])
        for path in below:
            if path in self.files:
                self._drop(path)
        self._drop(*below)


class HDFS(Store):
    """A write empties the file first. A rename or a delete is atomic, but a rename needs its target's folder."""

    def write(self, uri, content):
        for part in (b"", content[: len(content) // 2], content):
            self._put(split_uri(uri)[1], part)

    def rename(self, uri, target):
        source, destination = split_uri(uri)[1], split_uri(target)[1]
        if source not in self.files or posixpath.dirname(destination) not in self.folders:
            raise OSError("the file system refused.")
        self._put(destination, self.files[source])
        del self.files[source]
        self.before_step(changes=False)  # the reply may be lost

    def delete(self, uri):
        self._drop(*self._below(split_uri(uri)[1]))


class ViewOfHDFS(HDFS):
    """As Hadoop's wrappers show it: with no rename that overwrites."""

    def rename(self, uri, target):
        if self.exists(target):
            raise FileExistsError(errno.EEXIST, target)
        super().rename(uri, target)


class OnStore(InProcess):
    """The in-process back end, with every path on one store."""

    def __init__(self, store):
        super().__init__()
        self.store = store

    def path(self, path):
        return path if isinstance(path, StoragePath) else StoragePath(self.store, f"store://host{path}")
