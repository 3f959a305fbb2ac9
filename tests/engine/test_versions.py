"""A pairing that cannot work gets one line."""

import sys
from pathlib import Path

import pyarrow
import pyspark
import pytest
import tomli
from packaging.requirements import Requirement

from recsys_spark.engine.classic import session, versions
from recsys_spark.errors import InputError


@pytest.mark.parametrize(
    ("spark", "works", "fails", "needed"),
    [
        ("3.5.0", ["1.8.0_402", "11.0.2", "17"], ["21.0.1", "25"], "8, 11 or 17"),
        ("4.0.1", ["17.0.15", "21"], ["1.8.0_402", "11.0.2", "25"], "17 or 21"),
        ("4.3.0", ["17.0.15", "21", "25.0.2", "26-ea"], ["11.0.2"], "17, 21 or 25"),
    ],
)
def test_each_spark_has_its_javas(monkeypatch, spark, works, fails, needed):
    monkeypatch.setattr(pyspark, "__version__", spark)
    for java in works:
        versions.check_java(java)
    for java in fails:
        with pytest.raises(
            InputError, match=rf"\ASpark {spark} needs Java {needed}, and this is Java \d+\..*\Z"
        ):
            versions.check_java(java)


def test_a_java_that_is_too_old_to_start_is_named(monkeypatch, tmp_path):
    java = tmp_path / "bin/java"
    java.parent.mkdir()
    java.write_text("#!/bin/sh\necho 'openjdk version \"1.7.0_80\"' >&2\nexit 1\n")
    java.chmod(0o755)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    with pytest.raises(InputError, match="and this is Java 7"):
        session._launch_jvm({"spark.master": "local"}, verbose=False)


@pytest.mark.parametrize(
    ("spark", "python", "said"), [("3.4.4", (3, 10), "Spark 3.5 or later"), ("3.5.0", (3, 14), "Python 3.13")]
)
def test_a_spark_that_is_too_old_is_named(monkeypatch, spark, python, said):
    monkeypatch.setattr(pyspark, "__version__", spark)
    monkeypatch.setattr(versions, "sys", type("sys", (), {"version_info": python}))
    with pytest.raises(InputError, match=said):
        versions.check_python()


def test_a_pyarrow_that_is_too_old_for_this_spark_is_named(monkeypatch):
    monkeypatch.setattr(pyarrow, "__version__", "3.0.0")
    with pytest.raises(InputError, match=r"\ASpark .* PyArrow >= \d+.*3\.0\.0.*\Z"):
        versions.check_libraries()


@pytest.mark.parametrize(("python", "is_needed"), [("3.11", False), ("3.12", True), ("3.13", True)])
def test_setuptools_is_installed_where_spark_3_5_would_miss_distutils(python, is_needed):
    project = tomli.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (setuptools,) = (each for each in map(Requirement, project["dependencies"]) if each.name == "setuptools")
    assert setuptools.marker.evaluate({"python_version": python}) == is_needed
