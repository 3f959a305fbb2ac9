"""Reading ids with no ratings: pairs to predict, lists of users or items, and top-N lists from elsewhere."""

from typing import Literal

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from typing_extensions import Unpack

from recsys_spark.engine.frames import backend_of, frame_of
from recsys_spark.errors import InputError
from recsys_spark.ingest.batch import Findings
from recsys_spark.ingest.columns import ColumnMapping, find_column, take_unnamed_time, take_user_and_item
from recsys_spark.ingest.faults import Outcome
from recsys_spark.ingest.options import ReadKeywords, ReadOptions
from recsys_spark.ingest.raw import RawTable
from recsys_spark.ingest.scan import Plan, scan
from recsys_spark.ingest.times import TimeReader, session_zone
from recsys_spark.ingest.values import RatingReader
from recsys_spark.ingest.vocabulary import Role, id_spellings
from recsys_spark.store.files import PathLike
from recsys_spark.store.storage import locate

_ORDERS = ("rank", "score", "prediction", "rating")


def read_pairs(
    spark: SparkSession,
    path: PathLike,
    *,
    timed: bool = False,
    rejects: PathLike | None = None,
    **options: Unpack[ReadKeywords],
) -> DataFrame:
    """Read the pairs of a user and an item that a model is to predict.

    Args:
        spark: The session that reads them.
        path: A file, folder, glob, table name or JDBC address.
        timed: Whether to read a `time` too, if there is one. `bayesian-mf` and `hybrid` predict better with it.
        rejects: Where `bad_rows="skip"` writes the bad rows.
        **options: As for `read_ratings`.

    Returns:
        `user` and `item` for every row, whatever its other cells hold or lack.

    Example:
        >>> predictions = model.predict(rs.read_pairs(spark, "pairs.csv"))
    """
    how = ReadOptions.of(options | {"wide": False, "since": None, "until": None})
    timed = timed and str(how.time or "").lower() != "none"

    def plan(table: RawTable, found: Findings | None) -> Plan:
        mapping = _as_in_log(table, how, "user", "item", *(("time",) if timed else ()))
        take_user_and_item(mapping)
        if timed:
            mapping.take_by_name("time")
            take_unnamed_time(mapping)
        time = mapping.found.get("time")
        steps = (TimeReader.of(table, time, how, session_zone(spark), found),) if time else ()
        return Plan(mapping, mapping.columns("user", "item", "time"), steps, short_rows_will_do=True)

    done = scan(spark, path, how, rejects, plan)
    done.announce(f"{done.rows:,} rows; {done.mapping.describe()}")
    return done.frame(["user", "item", *done.mapping.columns("time")])


def read_ids(
    spark: SparkSession,
    path: PathLike,
    column: Literal["user", "item"],
    *,
    rejects: PathLike | None = None,
    **options: Unpack[ReadKeywords],
) -> DataFrame:
    """Read the distinct ids of a list, or of the user or item column of a table. An empty file has none."""
    how = ReadOptions.of(options | {"wide": False})
    if not how.format and not str(path).startswith("jdbc:"):
        file = locate(spark, path)
        if file.exists() and not file.is_dir() and not file.head(1 << 16).strip():
            return frame_of(backend_of(spark), pa.table({column: pa.array([], pa.string())}))

    def plan(table: RawTable, _: object) -> Plan:
        mapping = _as_in_log(table, how, column)
        if len(table.columns) == 1:
            mapping.take_first(column, table.columns)
        mapping.take_id(column, id_spellings(column), alone=True)
        return Plan(mapping, {column: mapping.require(column)}, short_rows_will_do=True)

    done = scan(spark, path, how, rejects, plan, one_column_will_do=True)
    done.announce(f"{done.rows:,} rows; {done.mapping.describe()}")
    is_distinct = done.findings.batches <= 1 and done.count_distinct(column) == done.rows
    return done.frame([column]) if is_distinct else done.frame([column]).distinct()


def read_lists(
    spark: SparkSession, path: PathLike, *, rejects: PathLike | None = None, **options: Unpack[ReadKeywords]
) -> DataFrame:
    """Read another program's recommendations as `user, item, rank`, or as `user, item, score` if it has no ranks."""
    how = ReadOptions.of(options | {"wide": False})

    def plan(table: RawTable, _: object) -> Plan:
        orders = [column for name in _ORDERS if (column := find_column(table, name))]
        if not orders:
            problem = "does not say how its lists are ordered: it needs a column rank or score"
            raise InputError(f"{table.label} {problem}.")
        mapping = _as_in_log(table, how, "user", "item")
        mapping.take_first("rating", orders)
        take_user_and_item(mapping)
        # An entry with no rank cannot be placed, and to leave it out would change the list.
        reader = RatingReader.of(table, orders[0], how, if_unrated=Outcome.NO_RANK)
        return Plan(mapping, mapping.columns("user", "item", "rating"), (reader,))

    done = scan(spark, path, how, rejects, plan)
    order, *others = {"rank" if find_column(each.mapping.table, "rank") else "score" for each in done.plans}
    if others:
        raise InputError(f"{done.label}: some of the files have ranks, and others only scores.")
    if not done.rows:
        raise InputError(f"{done.label} has no lists.")
    done.announce(f"{done.rows:,} rows; {done.mapping.describe()}")
    return done.frame({"user": "user", "item": "item", order: "rating"})


def _as_in_log(table: RawTable, how: ReadOptions, *roles: Role) -> ColumnMapping:
    """The options may have been meant for the log, so they count only where this table has such a column."""
    chosen = {role: name for role in roles if (name := getattr(how, role)) and find_column(table, name)}
    return ColumnMapping(table, chosen)
