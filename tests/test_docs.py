"""The manual says what the product does."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recsys_spark as rs
from benchmarks.catalogue import CASES, matching
from benchmarks.tables import MARKED
from recsys_spark.cli.reference import reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "conf", tmp_path / "conf")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_reference_is_that_of_the_code():
    assert (ROOT / "docs/reference.md").read_text() == reference()


def test_no_page_promises_spark_submits_exit_status_in_cluster_mode():
    for text in map(
        str.lower, [reference(), *(page.read_text() for page in PAGES if page.stem != "reference")]
    ):
        if "exit status" in text and "spark-submit" in text:
            assert "in cluster mode" in text


def test_the_movie_walk_through_shows_real_output(command, checkout):
    examples = blocks("docs/movie-example.md", "console")
    assert examples
    for example in examples:
        typed, _, shown = example.partition("\n")
        # The suite's JVM has its own working folder.
        words = [
            str(checkout / word) if word.startswith(("conf/", "out/")) else word
            for word in shlex.split(typed)
        ]
        status, printed, _ = command(*words[2:])
        assert (status, printed.replace(f"{checkout}/", "").strip()) == (0, shown.strip())


@pytest.fixture
def own_files(checkout, spark):
    """The files that the examples speak of, and a function that gives their full paths in an example."""
    log = rs.generate(spark, 300, 200, 6000).toPandas()
    vectors = pd.DataFrame({"id": range(20), "vector": np.random.default_rng(0).random((20, 4)).tolist()})
    movies = pd.DataFrame({"item": range(1, 201), "title": [f"Amélie {n}" for n in range(1, 201)]})
    tables = {"ratings": log, "train": log[::2], "test": log[1::2], "today": log[:5], "movies": movies}
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)
    movies.to_csv("movies.dat", sep="|", index=False, encoding="latin-1")
    log[["user", "item", "rating"]].to_parquet("theirs.parquet")
    vectors.to_parquet("embeddings")
    vectors[:3].to_parquet("new")
    Path("events").mkdir()
    log.drop(columns="rating").assign(event="view").to_csv("events/day.csv.gz", index=False)
    rs.ImplicitALS(rank=4).fit(rs.read_ratings(spark, checkout / "ratings.csv")).save(checkout / "model")
    path = r"(?:conf|out|events)/|\w+\.(?:csv|dat|parquet)\b|(?:model|embeddings|new|matches)(?!\S)"
    return lambda text, after: re.sub(rf"(?<={after})(?={path})", f"{checkout}/", text)


def test_the_commands_in_the_examples_run(command, own_files):
    examples = (line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines())
    calls = [line for line in examples if line.startswith("recsys-spark ")]
    assert len(calls) > 10
    for call in calls:
        status, _, errors = command(*shlex.split(own_files(call, after=" "), comments=True)[1:])
        assert status == 0, f"{call}\n{errors}"


def test_the_python_examples_run(spark, own_files, checkout):
    vectors = {name: spark.read.parquet(str(checkout / name)) for name in ("embeddings", "new")}
    names = {"spark": spark, **vectors}
    # In the order of reading. The one example on clusters is for Databricks.
    pages = [f"docs/{name}.md" for name in ("models", "lists", "input", "neighbors", "evaluation")]
    for page in ("README.md", *pages):
        for example in blocks(page, "python"):
            exec(own_files(example, after='"'), names)
    assert names["fresh"].recommend().count() > 0
    assert {f"docs/{page.name}" for page in PAGES[1:] if blocks(page, "python")} == {
        *pages,
        "docs/clusters.md",
    }


def test_every_benchmark_has_one_place_in_the_manual():
    marks = [mark[1] for page in PAGES for mark in MARKED.findall(page.read_text())]
    assert sorted(name for mark in marks for name in matching(mark.split())) == sorted(CASES)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
