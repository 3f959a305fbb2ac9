"""The rules for replacing a table's rows: only on request, only ours, and only once the new ones are whole.

The new rows wait in a staging table beside the table. The table itself is never dropped, so its grants, its indexes
and the views on it stay.
"""

import hashlib
import logging
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession

from recsys_spark.errors import InputError, option
from recsys_spark.store.failures import explained
from recsys_spark.store.redaction import redact

log = logging.getLogger(__name__)

MARK = "recsys_spark_output"  # a table of ours has this as a property, in its comment, or as a column


@dataclass(frozen=True)
class Found:
    """A table that exists."""

    columns: list[str]
    is_ours: bool


Check = Callable[[], Found | None]  # gives the table as it is now, or refuses to replace it


class SqlTable(ABC):
    """A table that may not exist yet. Its `parts` are those of its qualified name, with no quotes."""

    parts: list[str]
    quote = '"'

    def __init__(self, spark: SparkSession, label: str, options: dict[str, str]) -> None:
        self.spark = spark
        self._secrets = [label, *(f"{key}={value}" for key, value in options.items())]
        self.shown = redact(label)

    def check(self, overwrite: bool) -> None:
        """Refuse, before any work, a table that may not be replaced or cannot be written."""
        with self._explained():
            found = self._replaceable(overwrite)
            with self._staging() as staging:
                self._probe(found, staging)

    def write(self, frame: DataFrame, order: Sequence[str], overwrite: bool) -> None:
        def check() -> Found | None:
            found = self._replaceable(overwrite)
            if found and (keys := [name for name in order if name not in found.columns]):
                raise self._unlike(f"it holds another kind of result, with no column '{keys[0]}'")
            return found

        with self._explained():
            check()
            for name in self._names_from(self._staging_prefix):
                if re.fullmatch(rf"{self._staging_prefix}[0-9a-f]{{8}}", name):  # a killed job left it
                    self._tidy(self._beside(name))
            with self._staging() as staging:
                self._replace(frame, order, staging, check)

    @abstractmethod
    def is_input(self, path: str, form: str | None, options: Sequence[str]) -> bool:
        """Whether a job that reads `path`, in this format and with these KEY=VALUE options, reads this table."""

    @abstractmethod
    def _find(self) -> Found | None: ...

    @abstractmethod
    def _is_empty(self) -> bool: ...

    @abstractmethod
    def _names_from(self, prefix: str) -> list[str]:
        """The names of at least those tables beside this one that start with `prefix`."""

    @abstractmethod
    def _probe(self, found: Found | None, staging: str) -> None:
        """Do what needs the same rights as `_replace`, and change nothing but `staging`."""

    @abstractmethod
    def _replace(self, frame: DataFrame, order: Sequence[str], staging: str, check: Check) -> None:
        """`check` comes between the work and the commit, since the table may have changed meanwhile."""

    @abstractmethod
    def _discard(self, staging: str) -> None:
        """Drop a staging table, if it exists."""

    @property
    def _name(self) -> str:
        return self._beside(self.parts[-1])

    def _beside(self, name: str) -> str:
        """SQL for the table of this name in the same schema."""
        return ".".join(map(self._quoted, [*self.parts[:-1], name]))

    def _quoted(self, name: str) -> str:
        return self.quote + name.replace(self.quote, self.quote * 2) + self.quote

    @property
    def _staging_prefix(self) -> str:
        """It is plain and short, so that any database takes it."""
        name = self.parts[-1]
        stem = re.sub(r"[^a-z0-9]", "_", name.lower())[:24]
        return f"recsys_spark_{stem}_{hashlib.sha256(name.encode()).hexdigest()[:8]}_"

    @contextmanager
    def _staging(self) -> Iterator[str]:
        """A free name, whose table is dropped after the block."""
        staging = self._beside(self._staging_prefix + secrets.token_hex(4))
        try:
            yield staging
        finally:
            self._tidy(staging)

    def _tidy(self, staging: str) -> None:
        """Tidying up never fails a job, nor hides why it failed. A later job tries again."""
        try:
            self._discard(staging)
        except Exception as error:
            log.debug("Could not drop %s: %s", staging, redact(str(error), self._secrets))

    def _replaceable(self, overwrite: bool) -> Found | None:
        found = self._find()
        if found and not found.is_ours:
            raise InputError(
                f"{self.shown} exists and is not a recsys-spark output, so it is never replaced.\n"
                "Drop it yourself, or write somewhere else."
            )
        if found and not overwrite and not self._is_empty():
            raise InputError(
                f"{self.shown} exists. Pass {option('overwrite', True)} to replace it, or write somewhere else."
            )
        return found

    def _unlike(self, reason: str) -> InputError:
        return InputError(
            f"{self.shown} cannot take these rows: {reason}.\nAlter or drop it yourself, or write somewhere else."
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with explained("write", self.shown, self._secrets):
                yield
        except InputError:
            raise
        except Exception as error:
            if (safe := redact(str(error), self._secrets)) != str(error):
                raise RuntimeError(safe) from None
            raise
