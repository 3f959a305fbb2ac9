"""A Spark Connect client with no Java."""

import os
import shutil
from contextlib import contextmanager

import pytest

from recsys_spark.engine.connect.session import connect, stopping


@contextmanager
def client_of(address):
    """A session, while this process is in Spark Connect's mode and has no Java on its PATH."""
    folders = [each for each in os.get_exec_path() if not shutil.which("java", path=each)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", os.pathsep.join(folders))
        patch.delenv("JAVA_HOME", raising=False)
        patch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")  # PySpark sets it too, and would leave it set
        with stopping(connect(address, "tests", {})) as session:
            yield session
