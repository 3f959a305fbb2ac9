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
from benchmarks.tables import MARKED, PAGE
from recsys_spark.cli.reference import reference
from tests import shop
from tests.logs import DAY
from tools.api_reference import api_reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SHOP = ROOT / "docs/production.md"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "conf", tmp_path / "conf")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_reference_is_that_of_the_code():
    assert (ROOT / "docs/reference.md").read_text() == reference()


def test_the_python_reference_is_that_of_the_code():
    assert (ROOT / "docs/api.md").read_text() == api_reference()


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
    users = pd.DataFrame({"user": range(1, 311), "age": np.arange(310) % 50 + 18})
    for name, table in (tables | {"users": users[:300], "signups": users[300:]}).items():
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
    examples = (
        line for page in PAGES if page != SHOP for block in blocks(page, "sh") for line in block.splitlines()
    )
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
        "docs/production.md",
    }


def test_a_shop_gets_from_its_export_to_a_table_and_a_live_answer(command, spark, checkout):
    log, items, _ = shop.tables()
    products = items.assign(item=items.item.str.replace("i", "P")).rename(
        columns={"item": "StockCode", "title": "name"}
    )
    invoices = pd.DataFrame(
        {
            "InvoiceNo": log.user + "-" + (log.time // (10 * DAY)).astype(str),
            "CustomerID": log.user.str.replace("u", "C"),
            "StockCode": log.item.str.replace("i", "P"),
            "Quantity": log.quantity.astype(int),
            "InvoiceDate": pd.to_datetime(log.time + 1_700_000_000, unit="s"),
        }
    )
    is_new, sold_out = log.time >= 58 * DAY, pd.DataFrame({"StockCode": ["P0", "P1"], "stock": 0})
    files = {
        "invoices": invoices[~is_new],
        "new_invoices": invoices[is_new],
        "products": products,
        "stock": sold_out,
    }
    for name, table in files.items():
        table.to_csv(f"{name}.csv", index=False)

    def with_full_paths(text):
        return re.sub(r'(?<=[ "])(?=out/|\w+\.csv)', f"{checkout}/", text)

    for call in "".join(blocks(SHOP, "sh")).splitlines():
        status, _, errors = command(*shlex.split(with_full_paths(call), comments=True)[1:])
        assert status == 0, f"{call}\n{errors}"
    names = {"__name__": "shop"}
    for example in blocks(SHOP, "python"):
        exec(with_full_paths(example), names)

    nightly = spark.table("shop_lists").toPandas().merge(products, left_on="item", right_on="StockCode")
    assert len(nightly) == 10 * shop.USERS and nightly.groupby(["user", "category"]).size().max() == 3
    assert (nightly.stock != "0").all() and not nightly.item.isin(sold_out.StockCode).any()
    live = names["shop"].recommend("C12", where="stock > 0", most_per="category=3")
    assert [each.item for each in live] == list(nightly[nightly.user == "C12"].sort_values("rank").item)
    answer = names["app"].test_client().get(f"/for/C12?not={live[0].item}").json
    assert len(answer) == 10 and answer[0]["item"] == live[1].item


def test_every_benchmark_has_one_place_in_the_manual():
    marks = [mark[1] for mark in MARKED.findall(PAGE.read_text())]
    assert sorted(name for mark in marks for name in matching(mark.split())) == sorted(CASES)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], path
