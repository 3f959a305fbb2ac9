"""Distributed values, one per block, and the exchange of messages between blocks.

`map`, `exchange` and `broadcast` only build a plan. All the steps between two exchanges run in one Python
call, and a single block sends to itself with no exchange at all.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, Generic, TypeVar

from recsys_spark.engine.backend import BLOCK_NUMBER, Backend, Program, Stage, Stored, new_tag, no_report
from recsys_spark.engine.scope import adopt

T = TypeVar("T", covariant=True)
U = TypeVar("U")
V = TypeVar("V")


@dataclass(frozen=True, eq=False, repr=False)
class Sharded(Generic[T]):
    """One value of type T in each of `blocks` blocks."""

    backend: Backend
    blocks: int
    # A frame's partitions are not aligned: they line up with no other value until after an exchange.
    _aligned: bool = True
    _tag: int = BLOCK_NUMBER
    # The value is stored, or is a function of other values, or else is the block's number.
    _stored: Stored | None = None
    _function: Callable[..., T] | None = None
    _inputs: tuple["Sharded[Any]", ...] = ()

    @staticmethod
    def of_stored(backend: Backend, stored: Stored, blocks: int, aligned: bool = True) -> "Sharded[Any]":
        return Sharded(backend, blocks, aligned, stored.tag, stored)

    @staticmethod
    def single(backend: Backend, value: U) -> "Sharded[U]":
        """One block, which holds a value from the driver."""
        return Sharded(backend, 1).map(lambda _: value)

    @property
    def numbers(self) -> "Sharded[int]":
        """Each block's own number, as an input for a step."""
        return Sharded(self.backend, self.blocks)

    @property
    def is_checkpoint(self) -> bool:
        return self._stored is not None and not self._stored.is_stream

    def map(self, function: Callable[..., U], *others: "Sharded[Any]") -> "Sharded[U]":
        """`function(own value, *the others' values)` in each block."""
        assert all(self._aligned and other._aligned and other.blocks == self.blocks for other in others)
        return Sharded(self.backend, self.blocks, self._aligned, new_tag(), None, function, (self, *others))

    def exchange(
        self, function: Callable[..., Iterable[tuple[int, U]]], *others: "Sharded[Any]", to: int | None = None
    ) -> "Sharded[Iterator[U]]":
        """Deliver the (block, message) pairs that `function` yields, among `to` blocks.

        Each block gets its messages as a stream, in no fixed order, for one step to read.
        """
        blocks, outgoing = to or self.blocks, self.map(function, *others)
        if blocks == self.blocks == 1 and self._aligned:
            return outgoing.map(lambda pairs: (message for _, message in pairs))
        return Sharded.of_stored(self.backend, self.backend.exchange(outgoing.stage(), blocks), blocks)

    def broadcast(
        self, function: Callable[..., Iterable[U]], *others: "Sharded[Any]"
    ) -> "Sharded[Iterator[U]]":
        """Deliver every message that `function` yields to every block, as `exchange` does."""
        outgoing = self.map(function, *others)
        if self.blocks == 1 and self._aligned:
            return outgoing.map(iter)
        return Sharded.of_stored(self.backend, self.backend.broadcast(outgoing.stage()), self.blocks)

    def checkpoint(self) -> "Sharded[T]":
        """Compute the values now and store them, so that nothing before them is ever run again.

        The storage is freed when the active `Scope` is, or once no plan leads back to it.
        """
        return self.checkpoint_and_report(no_report)[0]

    def checkpoint_and_report(self, report: Callable[[T], U]) -> tuple["Sharded[T]", list[U]]:
        """`checkpoint`, and in the same job bring a small report on each value to the driver."""
        stored, reports = self.backend.checkpoint(self.stage(), report)
        adopt(stored)
        return Sharded.of_stored(self.backend, stored, len(reports), self._aligned), reports

    def release(self) -> None:
        """Free a checkpoint now."""
        if self._stored:
            self._stored.release()

    def collect(self) -> list[T]:
        """Every block's value, on the driver. It is for summaries and bounded samples only."""
        return self.backend.collect(self.stage())

    def total(self) -> Any:
        """The sum of every block's value, which must be small."""
        return reduce(add, self.collect())

    def stage(self) -> Stage:
        """The steps that compute this value from stored data, inputs first."""
        ordered: dict[int, Sharded[Any]] = {}
        pending: list[Sharded[Any]] = [self]
        while pending:
            waiting = [node for node in pending[-1]._inputs if node._tag not in ordered]
            if waiting:
                pending.extend(reversed(waiting))
            else:
                node = pending.pop()
                ordered[node._tag] = node
        nodes = ordered.values()
        steps = tuple((n._tag, n._function, tuple(i._tag for i in n._inputs)) for n in nodes if n._function)
        return Stage(tuple(n._stored for n in nodes if n._stored), Program(steps, self._tag), self.blocks)


@contextmanager
def meanwhile(work: Callable[[], U]) -> Iterator["Future[U]"]:
    """Run `work` during a `with` block, so that the executors have tasks while one of the two is on the driver."""
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit(copy_context().run, work)


def side_by_side(work: Callable[[V], U], inputs: Sequence[V], like: Sharded[Any]) -> list[U]:
    """`work` of each input, as many at once as there are slots for plans with the blocks of `like`."""
    with ThreadPoolExecutor(max(like.backend.slots // like.blocks, 1)) as pool:
        started = [pool.submit(copy_context().run, work, each) for each in inputs]
        try:
            return [each.result() for each in started]
        finally:
            pool.shutdown(cancel_futures=True)
