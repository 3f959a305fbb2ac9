"""An update adds rows and items to a model, and does no harm if it is repeated."""

import tarfile

import pandas as pd
import pytest

import recsys_spark as rs
from recsys_spark.engine.frames import backend_of
from recsys_spark.fitting.specs import methods
from recsys_spark.ingest.frames import items_frame, ratings_frame
from tests import shop
from tests.fixtures.add_models import FOLDER
from tests.logs import DAY, lists_of

LOG, ITEMS, _ = shop.tables()
PAST = LOG[LOG.time < 56 * DAY]
# Twelve buyers of hats take to a new one, and one more comes for the first time.
LAUNCH = [(f"u{user}", "new hat", 2.0, 60 * DAY + user) for user in [*range(1, 60, 5), 501]]
TODAY = pd.concat([LOG[LOG.time >= 56 * DAY], pd.DataFrame(LAUNCH, columns=LOG.columns)])
NEW_ITEM = pd.DataFrame({"item": ["new hat"], "title": ["Fedora"], "category": ["hats"]})


def fit(method, backend, log=PAST):
    return method.fit(ratings_frame(log, backend), items_frame(ITEMS, backend))


def rows_of(model):
    return sorted(map(tuple, model.ratings.to_frame(events=True).collect()))


@pytest.mark.parametrize("name", methods())
def test_every_method_learns_the_new_rows_and_items_as_a_refit_would(local, configure, name):
    configure(blocks=2)
    method = methods()[name]()
    with fit(method, local) as before:
        after = before.update(TODAY, NEW_ITEM)
    whole = method.fit(
        ratings_frame(pd.concat([PAST, TODAY]), local), items_frame(pd.concat([ITEMS, NEW_ITEM]), local)
    )
    assert rows_of(after) == rows_of(whole) and after.trained_on == whole.trained_on
    found, expected = (model.recommend(top=10, keep_seen=True).toPandas() for model in (after, whole))
    assert set(found.user) == set(expected.user) and "u501" in set(found.user)
    assert len(found.merge(expected, on=["user", "item"])) > 0.6 * len(expected)
    assert set(after.recommend(allow=["new hat", "i1"]).toPandas().title) == {"Fedora", "No. 1"}


@pytest.mark.parametrize("columns", [["user", "item", "quantity", "time"], ["user", "item", "quantity"]])
def test_a_batch_that_comes_again_is_not_counted_again(either, tmp_path, columns):
    backend, path = backend_of(either), tmp_path / "model"
    fit(rs.Popular(), backend, PAST[columns]).save(path)
    for batch in (TODAY, TODAY[:3].assign(user="other"), TODAY[::-1]):
        with rs.load(either, path) as model:
            model.update(batch[columns]).save(path, overwrite=True)
    total = sum(row[2] for row in rows_of(rs.load(either, path)))
    assert total == PAST.quantity.sum() + TODAY.quantity.sum() + TODAY[:3].quantity.sum()


def test_rows_with_times_are_recognised_in_batches_that_overlap(local):
    twice = pd.concat([TODAY[-1:]] * 2)  # two lines of one invoice
    model = fit(rs.Popular(), local).update(TODAY[:-1]).update(pd.concat([PAST[-20:], TODAY[:-1], twice]))
    assert model.ratings.rows == len(PAST) + len(TODAY) + 1
    assert model.update(pd.concat([twice, TODAY[:1]])).ratings.rows == model.ratings.rows


def test_a_rating_that_arrives_late_does_not_replace_a_later_one(local):
    def rated(*rows):
        return ratings_frame(pd.DataFrame(rows, columns=["user", "item", "rating", "time"]), local)

    model = rs.Baseline().fit(rated(("a", "x", 5.0, 20), ("a", "y", 1.0, 20), ("b", "x", 3.0, 5)))
    after = model.update(rated(("a", "x", 1.0, 10), ("a", "y", 4.0, 30)))
    assert sorted(row[:3] for row in after.ratings.to_frame().collect()) == [
        ("a", "x", 5),
        ("a", "y", 4),
        ("b", "x", 3),
    ]


def test_a_file_of_todays_stock_changes_that_column_of_those_items_alone(local):
    model = fit(rs.Popular(), local).update(TODAY[:0], pd.DataFrame({"item": ["i0", "i5"], "Stock": [70, 0]}))
    lists = model.recommend(users=["stranger"], where="stock > 5 and category = 'boots'")
    assert lists_of(lists, "title") == {"stranger": ["No. 0"]}


def test_a_partial_user_file_changes_that_attribute_alone(local):
    users = shop.tables()[2].assign(plan=lambda rows: ["free", "paid"] * 62 + ["free"])
    model = rs.Popular().fit(ratings_frame(PAST, local), user_info=users)
    after = model.update(None, user_info=pd.DataFrame({"user": ["u121"], "plan": ["free"]}))
    segments = [
        {row.id: row.segments for row in each.inputs.user_file.frame().collect()} for each in (model, after)
    ]
    (country, paid), (_, free) = segments[0]["u121"], segments[0]["u120"]
    assert paid != free and segments[1] == segments[0] | {"u121": [country, free]}


def test_stock_says_nothing_of_what_an_item_is_like(local):
    model = fit(rs.Popular(), local)
    after = model.update(None, pd.DataFrame({"item": ["i62"], "stock": [900]}))
    assert after.similar_items(to="i62").collect() == model.similar_items(to="i62").collect()


def test_ids_that_lost_their_leading_zeros_do_not_join_the_model(local):
    def numbered(table, width):
        return table.assign(item=table.item.str[1:].str.zfill(width))

    model = rs.Popular().fit(ratings_frame(numbered(PAST, 5), local), numbered(ITEMS, 5))
    for files in ((numbered(TODAY[:9], 1), None), (None, numbered(ITEMS, 1))):
        with pytest.raises(rs.InputError, match="only by leading zeros"):
            model.update(*files)


def test_a_model_of_the_first_format_needs_its_whole_item_file_once(local, tmp_path):
    with tarfile.open(FOLDER / "format-1/als.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    model = rs.load(local, tmp_path / "model")
    whole = model.items.toPandas()[["id", "title"]].assign(tags="x", stock=1)
    for part in (whole[:2], whole[["id", "stock"]], whole.drop(columns="tags")):
        with pytest.raises(rs.InputError, match="Give the whole file"):
            model.update(None, part)
    after = model.update(None, whole).update(None, whole[:2].assign(stock=0))
    assert (
        len(lists_of(after.recommend(20, users=["stranger"], where="stock > 0"))["stranger"])
        == len(whole) - 2
    )


@pytest.mark.parametrize("first", [TODAY[-1:], TODAY[:5]], ids=["new", "retried"])
def test_an_update_does_not_undo_one_that_finished_meanwhile(local, tmp_path, first):
    fit(rs.Popular(), local).update(first).save(tmp_path / "model")
    slow, quick = (rs.load(local, tmp_path / "model").update(rows) for rows in (TODAY[:5], TODAY[5:]))
    for _ in range(2):
        quick.save(tmp_path / "model", overwrite=True)
    with pytest.raises(rs.InputError, match="Another job replaced"):
        slow.save(tmp_path / "model", overwrite=True)
    assert rows_of(rs.load(local, tmp_path / "model")) == rows_of(quick)


def test_a_warm_start_that_would_lose_most_users_points_to_update(local):
    earlier = fit(rs.ImplicitALS(rank=4), local)
    with pytest.raises(rs.InputError, match=r"(?s)only 12 of the earlier model's 120 users.*`update`"):
        earlier.recommender.fit(ratings_frame(TODAY[-13:], local), warm_start=earlier)


def test_the_ranker_of_a_large_log_keeps_its_item_matrices_unless_an_item_has_taken_off(local, monkeypatch):
    def matrices(model):
        return {row.id: row.part1_sources for row in model.items.collect() if row.part1_sources}

    before = fit(rs.Ranker(), local)
    monkeypatch.setattr("recsys_spark.models.ranker._PAIRS_TO_LEARN_FROM", 100)
    kept = before.update(TODAY[:20])
    assert matrices(kept) == matrices(before)
    launched = kept.update(TODAY[-13:])
    assert "new hat" in matrices(launched) and "new hat" in lists_of(launched.recommend())["u61"]
    monkeypatch.setattr("recsys_spark.models.ranker._REFIT_GROWTH", 1.01)
    assert matrices(before.update(TODAY[:20])) != matrices(before)


def test_the_command_updates_a_run_in_place_and_can_be_retried(command, spark, tmp_path):
    for name, table in {"past": PAST, "today": TODAY}.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    out = tmp_path / "nightly"
    assert command("run", tmp_path / "past.csv", "--model", "popular", "--out", out)[0] == 0
    assert command("update", out, tmp_path / "today.csv")[:2] == (0, f"Wrote {out}\n")
    assert command("update", out, tmp_path / "today.csv")[:2] == (0, f"Wrote {out}\n")
    TODAY[:0].to_csv(tmp_path / "none.csv", index=False)
    assert command("update", out, tmp_path / "none.csv")[0] == 0
    assert rs.load(spark, out).ratings.rows == len(PAST) + len(TODAY)
    assert command("update", out, tmp_path / "today.csv", "--out", tmp_path / "past.csv")[0] == 2
    assert command("run", tmp_path / "past.csv", "--model", "popular", "--out", out, "--overwrite")[0] == 0
