"""An open model gives the lists of the batch job, with no JVM."""

import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import recsys_spark as rs
from recsys_spark.engine.frames import backend_of
from recsys_spark.engine.in_process import InProcess
from recsys_spark.fitting.specs import methods
from tests import shop
from tests.fixtures.add_models import FOLDER

USERS = ["u0", "u1", "u7", "u33", "u121", "stranger"]
RULES = [
    {},
    {"keep_seen": True},
    {"where": "stock > 0", "most_per": "category=2", "deny": ["i0", "i1"]},
    {"most_per": "category=1", "pin": ["i9"], "fallback": ["i30", "i31"]},
    {"allow": ["i2", "i60", "i61", "i62", "i63", "i64"]},
    {"diversity": 0.5},
]


@pytest.fixture(scope="module", params=methods())
def batch(request):
    with shop.fit(methods()[request.param](), InProcess(fixed_blocks=2), with_users=True) as model:
        yield model


@pytest.fixture(scope="module")
def served(batch, tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "model"
    batch.save(path)
    return rs.open_model(path)


def assert_same(records, rows, item="item", score="score"):
    """Items may change places only where their scores differ by rounding."""
    rows = sorted(rows, key=lambda row: row.rank)
    assert [each.score for each in records] == pytest.approx([row[score] for row in rows], abs=2e-4, rel=2e-4)
    for each, row in zip(records, rows, strict=True):
        is_tied = (
            each.score != row[score] and sum(abs(other.score - each.score) < 1e-5 for other in records) > 1
        )
        assert is_tied or (each.item, each.title) == (row[item], row.title)
        assert getattr(each, "source", None) == getattr(row, "source", None)


@pytest.mark.parametrize("rules", RULES, ids=lambda rules: "+".join(rules))
def test_a_user_gets_the_list_of_the_batch_job(batch, served, rules):
    rows = batch.recommend(top=7, users=USERS, **rules).collect()
    assert len(rows) >= 5 * len(USERS)
    for user in USERS:
        assert_same(served.recommend(user, 7, **rules), [row for row in rows if row.user == user])


@pytest.mark.parametrize(
    "history", [["i3", "i8", "unheard of", "i3", "i21"], ["i62"], ["unheard of"]], ids=len
)
def test_a_visitor_gets_the_list_of_the_batch_job(batch, served, history):
    for rules in RULES[1:3]:
        assert_same(
            served.recommend(history=history, **rules), batch.recommend(liked=history, **rules).collect()
        )


def test_candidates_are_put_in_the_order_of_the_batch_job(batch, served):
    offered = ["i4", "i11", "i12", "i40", "i65", "unheard of"]
    for rules in ({}, {"allow": ["i4", "unheard of"]}):
        rows = batch.recommend(candidates=pd.DataFrame({"user": "u1", "item": offered}), **rules).collect()
        assert_same(served.recommend("u1", candidates=offered, **rules), rows)


@pytest.mark.parametrize("to", ["i3", "i61", ["i3", "i14"]], ids=str)
def test_similar_items_are_those_of_the_batch_job(batch, served, to):
    for rules in ({}, {"where": "stock > 0", "metric": "pearson"}):
        rows = batch.similar_items(top=5, to=to, **rules).collect()
        assert len(rows) == 5
        assert_same(served.similar_items(to, 5, **rules), rows, "neighbor", "similarity")


def test_threads_get_what_one_would(served):
    def answers(number):
        rules = RULES[number % len(RULES)]
        visit = served.recommend(history=[f"i{number}", "i2"], **rules)
        return served.recommend(f"u{number}", **rules), visit, served.similar_items(f"i{number % 20}")

    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(answers, range(32)))
    assert together == list(map(answers, range(32)))


@pytest.fixture(scope="module")
def default(either, tmp_path_factory):
    path = tmp_path_factory.mktemp("default") / "model"
    with shop.fit(rs.Ranker(), backend_of(either), with_users=True) as model:
        model.save(path)
        return path, model.recommend(users=["u1"]).collect()


def test_it_answers_in_a_process_that_can_start_no_program(default):
    path, rows = default
    program = (
        "import subprocess, sys; import pandas, recsys_spark.serving.open_model; subprocess.Popen = None; "
        "import recsys_spark as rs; print(*(each.item for each in rs.open_model(sys.argv[1]).recommend('u1')))"
    )
    printed = subprocess.run(
        [sys.executable, "-c", program, path], capture_output=True, text=True, check=True
    )
    assert printed.stdout.split() == [row.item for row in sorted(rows, key=lambda row: row.rank)]


def test_attributes_order_a_strangers_list(default):
    model, category = rs.open_model(default[0]), shop.column("category")
    for number, wanted in enumerate(shop.CATEGORIES):
        assert category[model.recommend(user_info={"Country": f"c{number}"})[0].item] == wanted
    assert model.recommend(user_info={"country": "elsewhere"}) == model.recommend()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.recommend("u1", history=["i1"]), "not both"),
        (lambda model: model.recommend("u1", top=0), "`top` must be"),
        (lambda model: model.recommend("u1", pin=["nothing"]), "no item nothing"),
        (
            lambda model: model.recommend("u1", where="exists (select * from read_csv('users.csv'))"),
            "cannot be applied",
        ),
        (lambda model: model.recommend("u1", deny=pd.DataFrame({"item": ["i1"]})), "not a table"),
        (lambda model: model.similar_items("nothing"), "no id 'nothing'"),
    ],
)
def test_a_wrong_request_is_refused(default, call, message):
    with pytest.raises(rs.InputError, match=message):
        call(rs.open_model(default[0]))


@pytest.mark.parametrize("archive", sorted(FOLDER.glob("format-1/*.tar.gz")), ids=lambda file: file.name)
def test_a_model_of_the_first_format_opens(local, archive, tmp_path):
    with tarfile.open(archive) as content:
        content.extractall(tmp_path, filter="data")
    rows = rs.load(local, tmp_path / "model").recommend(top=3, users=["critic"]).collect()
    assert_same(rs.open_model(tmp_path / "model").recommend("critic", 3), rows)
