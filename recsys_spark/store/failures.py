"""Turning the complaints of the JVM and of PyArrow about a path or a source into a few plain lines."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from py4j.protocol import Py4JJavaError
from pyarrow import ArrowException
from pyspark.errors import AnalysisException, IllegalArgumentException, PySparkException

from recsys_spark.errors import InputError
from recsys_spark.store.redaction import redact

# Anything else, such as a lost executor or a full heap, is not the user's to correct.
_ABOUT_THE_SOURCE = re.compile(
    r"\b(IO|EOF|Zip|SQL\w*|PSQL|FileNotFound|ClassNotFound|FileFormat|FileSystem|AccessControl|AccessDenied"
    r"|Checksum|URISyntax|ParentNotDirectory|FileAlreadyExists)Exception|UnsupportedFileSystem"
    r"|FAILED_READ_FILE|CANNOT_READ_FILE|CANNOT_MERGE|DATA_SOURCE_NOT_FOUND|FAILED_JDBC"
    r"|[Pp]arquet|native \w+ library"
)
_ADD_DRIVER = "Add the database's JDBC driver with spark-submit's --jars or --packages, or with spark.jars."
_ADVICE = {
    "TIMESTAMP(NANOS": "For nanosecond times, set spark.sql.legacy.parquet.nanosAsLong=true in Spark.",
    "DATA_SOURCE_NOT_FOUND": "Spark has no such format. Check its name, or add its jar with --packages.",
    "No suitable driver": f"{_ADD_DRIVER} Name its class with the option driver=CLASS.",
    "org.postgresql.Driver": _ADD_DRIVER,
}


_CORRUPT = re.compile(
    r"FAILED_READ_FILE\.(?!FILE_NOT_EXIST)|CANNOT_READ_FILE_FOOTER"
    r"|error while reading file|Checksum|[Pp]arquet\w*Exception"
)
_FULL_DISK = re.compile(
    r"No space left on device|Disk quota exceeded|File too large|DiskSpace quota .* exceeded"
)


class FullDiskError(OSError):
    """A write ran out of space. It is no InputError, since the same call may succeed later."""


@contextmanager
def reporting_full_disk(written: str) -> Iterator[None]:
    """Raise FullDiskError where that is the cause, however deep in a Spark job's failure it lies."""
    try:
        yield
    except FullDiskError:
        raise
    except (Py4JJavaError, PySparkException, OSError) as error:
        if found := _FULL_DISK.search("\n".join(_causes(error))):
            raise FullDiskError(redact(f"Cannot write {written}: {found[0]}. Free some space.")) from None
        raise


@contextmanager
def explained(action: str, path: str, options: Sequence[str] = ()) -> Iterator[None]:
    """Raise InputError where it is not possible to `action` the path. No password in `options` gets out."""

    def problem(cause: str) -> str:
        return redact(f"Cannot {action} {path}: {cause}", [path, *options])[:600]

    try:
        with reporting_full_disk(path):
            yield
    except (Py4JJavaError, PySparkException) as error:
        story = "\n".join(_causes(error))
        refused = isinstance(error, AnalysisException | IllegalArgumentException)
        if not refused and not _ABOUT_THE_SOURCE.search(story):
            raise
        advice = [line for sign, line in _ADVICE.items() if sign in story]
        raise InputError("\n".join([problem(root_cause(error)), *advice])) from None
    except (ConnectionError, MemoryError, FullDiskError):  # the call is not at fault
        raise
    except (OSError, ArrowException) as error:
        number = getattr(error, "errno", None)
        raise InputError(problem(os.strerror(number) if number else _causes(error)[0])) from None


def is_corrupt_parquet(error: Exception) -> bool:
    """Whether Spark or PyArrow failed on what a Parquet file holds."""
    if isinstance(error, Py4JJavaError | PySparkException):
        return bool(_CORRUPT.search("\n".join(_causes(error))))
    return isinstance(error, OSError | ArrowException) and not isinstance(
        error, ConnectionError | MemoryError
    )


def root_cause(error: Exception) -> str:
    return re.sub(r"^([\w.$]+(Exception|Error): )+", "", _causes(error)[-1])


def _causes(error: Exception) -> list[str]:
    """The first line of the error and of each of its causes, the root last."""
    if trace := getattr(error, "getStackTrace", str)():  # Spark Connect sends the JVM's as text
        return [str(error).strip().partition("\n")[0], *re.findall(r"(?m)^Caused by: (.*)", trace)]
    # PySpark raises its own errors while it handles Py4J's, whose text is the JVM's whole stack trace.
    java = error.__context__ if isinstance(error, PySparkException) else error
    causes = re.findall(r"(?m)^(?:: |Caused by: )(.*)", str(java)) if isinstance(java, Py4JJavaError) else []
    return causes or [str(error).strip().partition("\n")[0]]
