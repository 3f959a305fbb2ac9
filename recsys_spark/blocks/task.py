"""What a Python worker runs: a straight list of steps over the frames of one partition."""

import gc
import socket
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from operator import itemgetter
from typing import Any
from zipimport import zipimporter

from pyspark import TaskContext
from threadpoolctl import threadpool_limits

from recsys_spark.blocks.frames import from_frames

_modules_at_last_tidy = 0


@dataclass(frozen=True)
class Program:
    """Values are named by tags. `steps` says how each is made from earlier ones, and the last is `result`."""

    sources: list[tuple[int, bool]]  # each input's tag, and whether it is a stream, in order of arrival
    steps: list[tuple[int, Callable[..., Any], tuple[int, ...]]]
    result: int
    foreign: bool  # the one input is plain byte strings, not frames

    def run(self, frames: Iterable[bytes]) -> Any:
        values = {self.sources[0][0]: frames} if self.foreign else self._read(frames)
        last_use = {source: tag for tag, _, inputs in self.steps for source in inputs}
        for tag, function, inputs in self.steps:
            values[tag] = function(*(values[source] for source in inputs))
            for source in inputs:
                if last_use[source] == tag:
                    values.pop(source, None)
        return values[self.result]

    def _read(self, frames: Iterable[bytes]) -> dict[int, Any]:
        """Hold every input in memory, except a last stream: that may be larger than memory."""
        streams = {tag for tag, is_stream in self.sources if is_stream}
        values: dict[int, Any] = {tag: iter(()) for tag in streams}
        for tag, group in groupby(from_frames(frames), itemgetter(0)):
            arriving = map(itemgetter(1), group)
            values[tag] = arriving if tag in streams else next(arriving)
            if tag == self.sources[-1][0]:
                break
            if tag in streams:
                values[tag] = iter(list(arriving))
        return values


def block_number() -> int:
    """The number of the block that this task works on."""
    task = TaskContext.get()
    assert task is not None
    return task.partitionId()


def as_task(work: Callable[[Iterable[bytes]], Iterable[Any]]) -> Callable[[Iterable[bytes]], Iterator[Any]]:
    def task(frames: Iterable[bytes]) -> Iterator[Any]:
        _acknowledge_at_once()
        _tidy_worker()
        yield from work(frames)
        for _ in frames:  # Spark discards a worker that leaves input unread
            pass
        _tidy_worker()

    return task


def _acknowledge_at_once() -> None:
    """Over TCP, the JVM holds back a task's input until its command is acknowledged, which Linux delays 40 ms."""
    for connection in _connections():
        with suppress(OSError, AttributeError):  # it is not TCP, or this is not Linux
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


@cache
def _connections() -> list[socket.socket]:
    """PySpark gives a task no other way to its worker's connection."""
    return [each for each in gc.get_objects() if type(each) is socket.socket]


def _tidy_worker() -> None:
    """After new imports, hold BLAS to the task's cores and cut what PySpark spends between tasks."""
    global _modules_at_last_tidy
    if len(sys.modules) == _modules_at_last_tidy:
        return
    task = TaskContext.get()
    threadpool_limits(task.cpus() if task else 1)
    # PySpark collects garbage after every task, which would walk all of Numba and pandas each time.
    gc.collect()
    gc.freeze()
    # Before 4.3 it also reads Spark's archives again, once for each of these importers.
    for path, importer in list(sys.path_importer_cache.items()):
        if isinstance(importer, zipimporter):
            del sys.path_importer_cache[path]
    _modules_at_last_tidy = len(sys.modules)
