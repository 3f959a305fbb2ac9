"""Any file system that Spark can reach, through Hadoop's API in the JVM."""

import errno
from contextlib import closing
from functools import lru_cache
from typing import Any

from py4j.protocol import Py4JError, Py4JJavaError
from pyspark.sql import SparkSession

from recsys_spark.store.failures import explained
from recsys_spark.store.files import PathLike, StoragePath, Version, expanded


class HadoopFileSystem:
    """The file system that holds `path`, with the session's settings and credentials."""

    def __init__(self, spark: SparkSession, path: str) -> None:
        jvm: Any = spark._jvm
        self._jvm, self._hadoop = jvm, jvm.org.apache.hadoop
        self._gateway: Any = spark.sparkContext._gateway
        self._is_raw_local = False
        self._path = lru_cache(self._hadoop.fs.Path)  # each call to the JVM takes time
        self._conf = spark._jsparkSession.sessionState().newHadoopConf()
        self._fs = self._path(path).getFileSystem(self._conf)
        if self._fs.getClass().getSimpleName().endswith("LocalFileSystem"):
            root = self._fs.getUri()
            if root.getScheme() == "file":
                # The usual local file system puts a .crc beside each file, and rejects one that was edited.
                self._fs = self._hadoop.fs.RawLocalFileSystem()
                self._fs.initialize(root, self._conf)
                self._is_raw_local = True

    def uri_of(self, path: str) -> str:
        return self._fs.makeQualified(self._path(path)).toString()

    def matches(self, pattern: str) -> list[str]:
        return [status.getPath().toString() for status in self._fs.globStatus(self._path(pattern)) or []]

    def exists(self, uri: str) -> bool:
        return self._fs.exists(self._path(uri))

    def is_dir(self, uri: str) -> bool:
        return self._fs.isDirectory(self._path(uri))

    def version(self, uri: str) -> Version:
        status = self._fs.getFileStatus(self._path(uri))
        return Version(status.getLen(), status.getModificationTime() / 1000)

    def children(self, uri: str) -> list[str]:
        paths = self._hadoop.fs.FileUtil.stat2Paths(self._fs.listStatus(self._path(uri)))
        # Joined in the JVM, since a folder may have many thousands.
        uris = self._jvm.scala.Predef.genericWrapArray(paths).mkString("\0")
        return [each.rpartition("/")[2] for each in uris.split("\0") if each]

    def head(self, uri: str, size: int) -> bytes:
        with closing(self._fs.open(self._path(uri))) as stream:
            codec = self._hadoop.io.compress.CompressionCodecFactory(self._conf).getCodec(self._path(uri))
            with closing(codec.createInputStream(stream) if codec else stream) as plain:
                return self._bytes_of(self._jvm.org.apache.commons.io.input.BoundedInputStream(plain, size))

    def tail(self, uri: str, size: int) -> bytes:
        with closing(self._fs.open(self._path(uri))) as stream:
            stream.seek(max(self.version(uri).size - size, 0))
            return self._bytes_of(stream)

    def read(self, uri: str) -> bytes:
        with closing(self._fs.open(self._path(uri))) as stream:
            return self._bytes_of(stream)

    def write(self, uri: str, content: bytes) -> None:
        with closing(self._fs.create(self._path(uri), True)) as stream:
            stream.write(content)

    def mkdir(self, uri: str) -> None:
        if not self._fs.mkdirs(self._path(uri)):
            raise OSError("the folder cannot be created. Check the path and its permissions.")

    def rename(self, uri: str, target: str) -> None:
        is_taken = self.exists(target)
        if is_taken and self.is_dir(target):  # Hadoop would move the file into it
            raise IsADirectoryError(errno.EISDIR, target)
        if is_taken and not self._is_raw_local:
            self._rename_over(uri, target)
        elif not self._fs.rename(self._path(uri), self._path(target)):
            if not is_taken and self.exists(target) and self.exists(uri):  # another writer came first
                raise FileExistsError(errno.EEXIST, target)
            raise OSError("the file system refused.")

    def delete(self, uri: str) -> None:
        if not self._fs.delete(self._path(uri), True) and self.exists(uri):
            raise OSError("the file system refused.")

    def _rename_over(self, uri: str, target: str) -> None:
        """The rename that overwrites is public only where it is atomic, as on HDFS."""
        rename = self._hadoop.fs.Options.Rename
        options = self._gateway.new_array(rename, 1)
        options[0] = rename.OVERWRITE
        try:
            self._fs.rename(self._path(uri), self._path(target), options)
        except Py4JError as error:
            if isinstance(error, Py4JJavaError) or "does not exist" not in str(error):
                raise
            raise FileExistsError(errno.EEXIST, target) from None

    def _bytes_of(self, stream: Any) -> bytes:
        """Java 8 has no `readAllBytes`."""
        return bytes(self._jvm.org.apache.commons.io.IOUtils.toByteArray(stream))


def hadoop_path(spark: SparkSession, path: PathLike) -> StoragePath:
    """A path as Spark understands it. One with no scheme is on the session's default file system."""
    text = expanded(path)
    with explained("open", text):
        file_system = HadoopFileSystem(spark, text)
        return StoragePath(file_system, file_system.uri_of(text))
