import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from recsys_spark.engine.frames import backend_of
from recsys_spark.errors import InputError
from recsys_spark.ingest.ratings import read_ratings
from recsys_spark.store.models import FORMAT_VERSION, is_model, read_model, write_model
from recsys_spark.store.outputs import staged_folder
from recsys_spark.store.tables import write_table
from tests.logs import log_of


def save(backend, path, number, **options):
    tables = {
        name: log_of(getattr(backend, "spark", backend), [(number,)], "id long")
        for name in ("users", "items")
    }
    write_model(backend, path, {"number": number}, tables, **options)


def numbers(backend, path):
    """One number if the manifest and every table come from the same save."""
    manifest, tables, _ = read_model(backend, path)
    return {manifest["number"], *(table.collect()[0].id for table in tables.values())}


@pytest.fixture
def model(backend, tmp_path):
    save(backend, tmp_path / "model", 1)
    return tmp_path / "model"


def test_a_model_survives_a_move_and_is_found_in_a_run_folder(backend, model, tmp_path):
    assert json.loads((model / "model.json").read_text())["format_version"] == FORMAT_VERSION
    shutil.move(model, tmp_path / "run [1]" / "model")
    assert is_model(backend, tmp_path / "run [1]")
    assert numbers(backend, tmp_path / "run [1]") == {1}


def test_a_model_can_be_saved_over_itself_and_the_old_tables_go(backend, model):
    with pytest.raises(InputError, match="overwrite=True"):
        save(backend, model, 2)
    write_model(backend, model, {"number": 1}, read_model(backend, model)[1], overwrite=True)
    assert numbers(backend, model) == {1}
    assert len(list(model.iterdir())) == 2


def test_a_failed_save_leaves_the_earlier_model(spark, tmp_path):
    backend, model = backend_of(spark), tmp_path / "model"
    save(backend, model, 1)
    broken = spark.range(1).selectExpr("string(raise_error('no luck')) AS id")
    with pytest.raises(Exception, match="no luck"):
        write_model(backend, model, {"number": 2}, {"users": broken}, overwrite=True)
    assert numbers(backend, model) == {1}
    assert len(list(model.iterdir())) == 2


def test_a_save_that_never_committed_is_no_model_and_no_obstacle(backend, model):
    (model / "model.json").unlink()
    assert not is_model(backend, model)
    save(backend, model, 2)
    assert numbers(backend, model) == {2}


def test_writers_to_one_path_never_mix_their_files(backend, model):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda number: save(backend, model, number, overwrite=True), [2, 3, 4]))
    assert numbers(backend, model) in ({2}, {3}, {4})


def test_a_model_that_an_earlier_version_set_aside_is_read_where_it_is(backend, model):
    model.rename(model.with_name(".model.replaced"))
    assert numbers(backend, model) == {1} and not model.exists()


def test_everything_works_on_a_file_system_that_is_not_the_local_one(spark, tmp_path, rows):
    spark._jsc.hadoopConfiguration().set("fs.viewfs.mounttable.store.link./bucket", tmp_path.as_uri())
    backend, out = backend_of(spark), "viewfs://store/bucket/run"
    for number in (1, 2):
        with staged_folder(spark, out, overwrite=True) as folder:
            save(backend, folder / "model", number)
            write_table(spark.sql(f"SELECT 1 user, {number} item"), folder / "log.csv", order=["user"])
    save(backend, f"{out}/model", 3, overwrite=True)
    assert numbers(backend, out) == {3}
    assert rows(read_ratings(spark, f"{out}/log.csv")) == [(1, 2, 1.0)]


DAMAGE = {
    "lost file": (lambda model: next(model.rglob("*.parquet")).unlink(), "damaged"),
    "cut file": (lambda model: next(model.rglob("*.parquet")).write_bytes(b"PAR1"), "damaged"),
    "cut manifest": (lambda model: (model / "model.json").write_text('{"form'), "damaged"),
    "no pointer": (lambda model: (model / "model.json").write_text('{"format_version": 1}'), "damaged"),
    "newer": (lambda model: (model / "model.json").write_text('{"format_version": 99}'), "newer"),
    "gone": (shutil.rmtree, "does not exist"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_model_that_cannot_be_trusted_is_refused(backend, model, name):
    damage, message = DAMAGE[name]
    damage(model)
    with pytest.raises(InputError, match=message):
        read_model(backend, model)


def test_a_log_is_not_a_model(backend, saved):
    assert not is_model(backend, saved("1,2\n"))
    with pytest.raises(InputError, match="not a model"):
        read_model(backend, saved("1,2\n"))
