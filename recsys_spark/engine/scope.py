"""Who frees a checkpoint, and when."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol
from weakref import WeakSet


class Releasable(Protocol):
    def release(self) -> None: ...


_active: ContextVar["Scope | None"] = ContextVar("scope", default=None)


def adopt(resource: Releasable) -> None:
    """Give a new resource to the active scope, if there is one."""
    if scope := _active.get():
        scope.add(resource)


class Scope:
    """Owns the checkpoints that are made while it is active, and frees them together.

    A scope that was made inside another is freed with it. A scope keeps nothing alive: a checkpoint that no
    plan leads back to is freed without waiting for it.
    """

    def __init__(self) -> None:
        self._owned: WeakSet[Releasable] = WeakSet()
        self._parent = _active.get()

    def add(self, resource: Releasable) -> None:
        self._owned.add(resource)
        if self._parent:
            self._parent.add(resource)

    @contextmanager
    def active(self) -> Iterator["Scope"]:
        token = _active.set(self)
        try:
            yield self
        finally:
            _active.reset(token)

    def release(self) -> None:
        for resource in list(self._owned):
            resource.release()
        self._owned.clear()


@contextmanager
def kept_unless_failing() -> Iterator[Scope]:
    """A new, active scope, which outlives a `with` block that ends well."""
    with Scope().active() as scope:
        try:
            yield scope
        except BaseException:
            scope.release()
            raise


@contextmanager
def temporary() -> Iterator[Scope]:
    """Free the checkpoints of a `with` block at its end, except those made in the scope that it yields."""
    results, intermediates = Scope(), Scope()
    try:
        with intermediates.active():
            yield results
    except BaseException:
        results.release()
        raise
    finally:
        intermediates.release()
