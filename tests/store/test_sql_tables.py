"""Outputs in the catalog, in PostgreSQL, and in Derby, which stands for every other database."""

import json
import secrets
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F

import recsys_spark as rs
from recsys_spark.cli.commands.recommend import Recommend
from recsys_spark.store.addresses import name_parts
from recsys_spark.store.connect import is_connect
from recsys_spark.store.sql_tables import catalog as swapping
from recsys_spark.store.sql_tables.jdbc import JdbcTable
from recsys_spark.store.sql_tables.table import SqlTable
from tests.logs import log_of, two_genres
from tests.store.postgres import PASSWORD

MOVIES = Path(__file__).parents[2] / "conf/movies/ratings.csv"
SMALL_LOG = ["--users", "20", "--items", "10", "--ratings", "50"]


class Catalog:
    """A new schema, whose folder has a name that a URI must escape."""

    def __init__(self, spark, folder):
        self.spark, self.folder, self.schema = spark, folder / "ware house 100%", f"s{secrets.token_hex(4)}"
        spark.sql(f"CREATE DATABASE {self.schema} LOCATION '{self.folder}'")

    def address(self, name):
        return f"table:{self.schema}.{name}", []

    def read(self, name="lists"):
        return self.spark.table(f"{self.schema}.{name}")

    def create(self, frame):
        frame.write.saveAsTable(f"{self.schema}.lists")

    def tables(self):
        names = [table.name for table in self.spark.catalog.listTables(self.schema) if not table.isTemporary]
        assert len(list(self.folder.iterdir())) == len(names)
        return names


class Database:
    def __init__(self, spark, url, listing, **options):
        self.spark, self.url, self.listing, self.options = spark, url, listing, options

    def address(self, name):
        return self.url, [f"dbtable={name}"]

    def read(self, name="lists"):
        return self.spark.read.jdbc(self.url, name, properties=self.options)

    def create(self, frame):
        frame.write.jdbc(self.url, "lists", properties=self.options)

    def tables(self):
        return [row[0].lower() for row in self.read(f"({self.listing}) names").collect()]


@pytest.fixture
def catalog(spark, tmp_path):
    return Catalog(spark, tmp_path)


@pytest.fixture
def postgresql(spark, postgres):
    postgres.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public AUTHORIZATION job")
    listing = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    return Database(spark, postgres.url, listing, driver="org.postgresql.Driver")


@pytest.fixture
def derby(spark, tmp_path):
    if is_connect(spark):
        pytest.skip("over Spark Connect, only PostgreSQL can be written")
    spark._jvm.System.setProperty("derby.stream.error.file", f"{tmp_path}/derby.log")
    url = f"jdbc:derby:memory:{secrets.token_hex(4)};create=true;user=app;password={PASSWORD}"
    return Database(spark, url, "SELECT tablename FROM sys.systables WHERE tabletype = 'T'")


@pytest.fixture(params=["catalog", "postgresql", "derby"])
def place(request, spark):
    return request.getfixturevalue(request.param)


def lists(spark, night, item="id"):
    """Three rows whose score is the night's number."""
    columns = "string(id) AS user", "1 AS rank", f"{item} AS item", f"double({night}) AS score"
    return spark.range(0, 3, 1, 2).selectExpr(*columns)


def write(place, frame, name="lists", overwrite=True, order=("user", "rank")):
    out, options = place.address(name)
    rs.write_table(frame, out, order=order, overwrite=overwrite, out_option=options)


def scores(place, name="lists"):
    return [row.score for row in place.read(name).collect()]


def flags(place, name="lists"):
    out, options = place.address(name)
    return ["--out", out, *(f"--out-option={each}" for each in options)]


def test_a_table_is_replaced_only_on_request_and_a_failure_leaves_its_rows(spark, place):
    write(place, lists(spark, 1), overwrite=False)
    with pytest.raises(rs.InputError, match="overwrite=True"):
        write(place, lists(spark, 2), overwrite=False)
    with pytest.raises(Exception, match="the last task"):
        write(place, lists(spark, 2, item="if(id = 2, raise_error('the last task'), id)"))
    with pytest.raises(rs.InputError, match="another kind of result"):
        write(place, spark.sql("SELECT 1 AS id, 1 AS cluster"), order=["cluster"])
    assert scores(place) == [1, 1, 1] and place.tables() == ["lists"]
    write(place, place.read().selectExpr("user", "rank", "item", "score + 2 AS score"))
    assert scores(place) == [3, 3, 3] and place.tables() == ["lists"]


def test_someone_elses_table_is_refused_before_the_work_even_with_our_columns(spark, place, command):
    place.create(lists(spark, 1))
    status, _, errors = command("recommend", "no-such-model", *flags(place), "--overwrite")
    assert status == 2 and "is not a recsys-spark output" in errors and PASSWORD not in errors
    assert scores(place) == [1, 1, 1]


def test_a_table_that_arrives_during_the_work_is_not_replaced(spark, place, monkeypatch):
    def arriving(table, *arguments):
        place.create(lists(spark, 1))
        create(table, *arguments)

    kind = swapping.CatalogTable if isinstance(place, Catalog) else JdbcTable
    create = kind._create
    monkeypatch.setattr(kind, "check", lambda *_: None)
    monkeypatch.setattr(kind, "_create", arriving)
    with pytest.raises(rs.InputError, match="is not a recsys-spark output"):
        write(place, lists(spark, 2))
    assert scores(place) == [1, 1, 1] and place.tables() == ["lists"]


def test_the_next_job_drops_what_a_killed_one_left(spark, place, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(SqlTable, "check", lambda *_: None)
        patch.setattr(SqlTable, "_tidy", lambda *_: None)
        with pytest.raises(Exception, match="killed"):
            write(place, lists(spark, 1, item="if(id = 2, raise_error('killed'), id)"))
    assert len(place.tables()) == 1 and "lists" not in place.tables()
    write(place, lists(spark, 2), overwrite=False)
    assert scores(place) == [2, 2, 2] and place.tables() == ["lists"]


@pytest.mark.parametrize("moves", [0, 1, 2])
def test_a_job_killed_as_it_swaps_folders_leaves_whole_rows(spark, catalog, monkeypatch, moves):
    def point(table, *arguments):
        if next(turns) == moves:
            raise KeyboardInterrupt
        really_point(table, *arguments)

    write(catalog, lists(spark, 1))
    turns, really_point = iter(range(3)), swapping.CatalogTable._point
    with monkeypatch.context() as patch:
        patch.setattr(swapping.CatalogTable, "_point", point)
        if moves < 2:
            patch.setattr(SqlTable, "check", lambda *_: None)
            patch.setattr(SqlTable, "_tidy", lambda *_: None)
        with pytest.raises(KeyboardInterrupt):
            write(catalog, lists(spark, 2))
    assert scores(catalog) == [2 if moves == 2 else 1] * 3
    monkeypatch.setattr(swapping, "_SECONDS_TO_SWAP", 0)
    write(catalog, lists(spark, 3))
    assert scores(catalog) == [3, 3, 3] and catalog.tables() == ["lists"]


def test_a_table_in_the_catalog_keeps_its_views_and_properties_and_gains_columns(spark, catalog):
    name = f"{catalog.schema}.lists"
    write(catalog, lists(spark, 1))
    spark.sql(f"CREATE VIEW {catalog.schema}.best AS SELECT score FROM {name}")
    spark.sql(f"ALTER TABLE {name} SET TBLPROPERTIES (team = 'shop')")
    write(catalog, lists(spark, 2).selectExpr("array(struct(item AS `an item`)) AS because", "*"))
    assert scores(catalog, "best") == [2, 2, 2]
    assert sorted(row.because[0]["an item"] for row in catalog.read().collect()) == [0, 1, 2]
    for unlike in (lists(spark, 3, item="'text'"), lists(spark, 3).selectExpr("*", "array(1) AS because")):
        with pytest.raises(rs.InputError, match=r"item|because"):
            write(catalog, unlike)
    write(catalog, lists(spark, 4))
    assert [(row.score, row.because) for row in catalog.read().collect()] == [(4, None)] * 3
    assert spark.sql(f"SHOW TBLPROPERTIES {name} (team)").first().value == "shop"


def test_what_a_dba_added_survives_and_readers_never_wait_nor_miss_a_row(spark, postgresql, postgres):
    write(postgresql, lists(spark, 1))
    postgres.sql("""
        GRANT SELECT ON lists TO shop; CREATE UNIQUE INDEX by_user ON lists ("user", rank);
        CREATE VIEW best AS SELECT score FROM lists; ALTER TABLE lists ADD note text DEFAULT 'fresh';
        CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(1.5); RETURN NULL; END';
        CREATE TRIGGER midway BEFORE INSERT ON lists EXECUTE FUNCTION pause()
    """)
    is_midway = "EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep')"
    seen = set()
    with ThreadPoolExecutor() as background:
        job = background.submit(write, postgresql, lists(spark, 2))
        while not job.done():
            seen.update(postgres.sql(f"SELECT sum(score), {is_midway} FROM best"))
    job.result()
    assert "3|t" in seen and seen <= {"3|f", "3|t", "6|f"}
    postgres.sql("DROP TRIGGER midway ON lists")
    with pytest.raises(rs.InputError, match="by_user"):  # it fails in the midst of the transaction
        write(postgresql, lists(spark, 3).union(lists(spark, 3)))
    kept = "SELECT sum(score), min(note), has_table_privilege('shop', 'lists', 'SELECT') FROM lists"
    assert postgres.sql(kept) == ["6|fresh|t"]


def test_nested_columns_arrive_as_jsonb_and_new_ones_are_added(spark, postgresql, postgres):
    write(postgresql, lists(spark, 1))
    rows = [("아\\'", 1, [("x", 0.5)], [1.5, 2.5], Vectors.sparse(2, {1: 3.0}))]
    frame = spark.createDataFrame(rows, ["user", "rank", "because", "factors", "vector"])
    write(
        postgresql,
        frame.withColumn("because", F.col("because").cast("array<struct<item:string,part:double>>")),
    )
    query = """SELECT "user", because -> 0 ->> 'item', factors -> 1, vector, score FROM lists"""
    assert postgres.sql(query) == ["아\\'|x|2.5|[0.0, 3.0]|"]


def test_elsewhere_nested_columns_are_json_text_and_a_new_one_is_refused(spark, derby):
    write(derby, lists(spark, 1, item="array(id)"))
    assert sorted(json.loads(row.item) for row in derby.read().collect()) == [[0], [1], [2]]
    with pytest.raises(rs.InputError, match="no column 'title'"):
        write(derby, lists(spark, 2).withColumn("title", F.lit("")))


def test_rows_that_a_task_sent_twice_are_never_committed(spark, postgresql, monkeypatch):
    write(postgresql, lists(spark, 1))
    create = JdbcTable._create
    monkeypatch.setattr(JdbcTable, "_create", lambda self, rows, table: create(self, rows.union(rows), table))
    with pytest.raises((OSError, rs.InputError), match="some rows twice"):
        write(postgresql, lists(spark, 2))
    assert scores(postgresql) == [1, 1, 1]


def test_a_name_with_odd_characters_stays_a_name(spark, postgresql, postgres, catalog):
    odd = "A'; DROP TABLE lists; -- \"?{b}\\"
    write(postgresql, lists(spark, 1), "Lists")
    for night in (2, 3):
        write(postgresql, lists(spark, night), f"public.{odd}")
    assert sorted(postgresql.tables()) == [odd.lower(), "lists"]
    assert postgres.sql('SELECT sum(score) FROM "{}"'.format(odd.replace('"', '""'))) == ["9"]
    with pytest.raises(rs.InputError, match="63 bytes"):
        write(postgresql, lists(spark, 1), "é" * 32)
    with pytest.raises(rs.InputError, match="only letters"):
        write(catalog, lists(spark, 1), odd)
    write(catalog, lists(spark, 1), "select")
    assert catalog.tables() == ["select"]


def test_a_name_is_split_and_folded_as_in_sql():
    assert name_parts('Shop."A.""b".`C`.My lists', str.lower) == ["shop", 'A."b', "C", "My lists"]
    for name in ("", "a.", "a..b", '"a', '"a"b', "a\nb"):
        with pytest.raises(rs.InputError, match="not a table's name"):
            name_parts(name)


def test_an_account_that_cannot_write_is_found_before_the_work(postgresql, postgres, command):
    def refusal(*out):
        status, printed, errors = command("recommend", "no-such-model", *out)
        assert status == 2 and PASSWORD not in printed + errors
        return errors

    assert "dbtable=NAME" in refusal("--out", postgres.url)
    assert "authentication failed" in refusal("--out", f"{postgres.url}3", "--out-option", "dbtable=lists")
    assert "does not exist" in refusal(*flags(postgresql, "nowhere.lists"))
    postgres.sql("CREATE TABLE lists (item text); COMMENT ON TABLE lists IS 'Nightly. recsys_spark_output'")
    postgres.sql("GRANT SELECT ON lists TO job")
    assert "permission denied" in refusal(*flags(postgresql))


@pytest.mark.parametrize("url", ["jdbc:nosuch://db;password=", "jdbc:postgresql:/?password="])
def test_no_traceback_holds_the_password(spark, url):
    with pytest.raises((rs.InputError, RuntimeError)) as caught:
        rs.write_table(lists(spark, 1), url + PASSWORD, order=[], out_option="dbtable=lists")
    assert PASSWORD not in "".join(traceback.format_exception(caught.value))


def test_over_connect_another_database_is_refused_with_the_reason(spark):
    if not is_connect(spark):
        pytest.skip("classic Spark writes to any database")
    with pytest.raises(rs.InputError, match="only on PostgreSQL"):
        rs.write_table(lists(spark, 1), "jdbc:derby:memory:shop", order=[], out_option="dbtable=lists")


@pytest.mark.parametrize("place", ["catalog", "postgresql"], indirect=True)
def test_every_job_that_writes_a_table_takes_one(place, local, command, tmp_path):
    model, pairs = tmp_path / "model", tmp_path / "pairs.csv"
    rs.ImplicitALS(rank=2).fit(log_of(local, two_genres())).save(model)
    pairs.write_text("user,item\n{},{}\n".format(*two_genres()[0]))
    calls = {
        "generate": SMALL_LOG,
        "recommend": [model, "--top", 2, "--explain"],
        "predict": [model, pairs],
        "audience": [model, "--top", 2],
        "similar": [model, "--top", 2],
        "cluster": [model, "--clusters", 2],
    }
    for job, arguments in calls.items():
        status, printed, errors = command(job, *arguments, *flags(place, f"{job}_out"))
        assert status == 0 and PASSWORD not in printed + errors, errors
    counts = {name: place.read(name).count() for name in place.tables()}
    assert len(counts) == len(calls) and all(counts.values()) and counts["generate_out"] == 50

    out, options = place.address("generate_out")
    source = (
        [out, "--source-option", *options] if options else [out.removeprefix("table:"), "--format", "table"]
    )
    status, _, errors = command("predict", model, *source, *flags(place, "generate_out"), "--overwrite")
    assert status == 2 and "would replace an input" in errors


@pytest.mark.parametrize("job", ["train", "svd", "run", "evaluate"])
def test_a_job_that_writes_a_folder_refuses_a_table(command, job):
    status, _, errors = command(job, MOVIES, "--out", f"jdbc:postgresql:shop?password={PASSWORD}")
    assert status == 2 and "writes a folder" in errors and PASSWORD not in errors


def test_the_library_never_takes_a_table_for_a_folder(local, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = log_of(local, two_genres())
    for save in (rs.Popular().fit(log).save, lambda out: rs.run(log, out)):
        with pytest.raises(rs.InputError, match=r"password=\*\*\* names a table"):
            save(f"jdbc:postgresql:shop?password={PASSWORD}")
    assert not any(tmp_path.iterdir())


def test_bad_rows_have_a_place_that_holds_no_password():
    def rejects(out, **more):
        return Recommend(model="model", out=out, **more).rejects("new")

    url = f"jdbc:postgresql://db/shop?password={PASSWORD}"
    assert rejects(url) == rejects("table:lists") == "recommend.new.bad-rows.csv"
    assert rejects(url, work_dir="hdfs:///tmp") == "hdfs:///tmp/recommend.new.bad-rows.csv"
    assert rejects("s3a://shop/lists/?region=eu") == "s3a://shop/lists.new.bad-rows.csv?region=eu"


def test_a_configuration_file_gives_a_database_as_it_is_written(postgresql, postgres, command, tmp_path):
    url = postgres.url.partition("?")[0]
    (tmp_path / "job.toml").write_text(f"""
        [generate]
        out = "{url}"
        out-option = {{ dbtable = "log", user = "job", password = "{PASSWORD}", numPartitions = 1 }}
    """)
    status, _, errors = command("generate", "--config", tmp_path / "job.toml", *SMALL_LOG)
    assert status == 0, errors
    assert postgres.sql("SELECT count(*) FROM log") == ["50"]
