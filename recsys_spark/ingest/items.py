"""Reading a file with a row for each item, or for each user."""

from collections.abc import Callable

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from typing_extensions import Unpack

from recsys_spark.errors import InputError
from recsys_spark.ingest.columns import ColumnMapping, find_column
from recsys_spark.ingest.numbers import is_number
from recsys_spark.ingest.options import ReadKeywords, ReadOptions
from recsys_spark.ingest.raw import Column, RawTable
from recsys_spark.ingest.scan import Plan, scan
from recsys_spark.ingest.vocabulary import SPELLINGS, id_spellings
from recsys_spark.store.files import PathLike


def read_items(
    spark: SparkSession, path: PathLike, *, rejects: PathLike | None = None, **options: Unpack[ReadKeywords]
) -> DataFrame:
    """Read and check a file of item metadata. Of several rows for one item, the first counts.

    Args:
        spark: The session that reads it.
        path: A file, folder, glob, table name or JDBC address.
        rejects: Where `bad_rows="skip"` writes the bad rows.
        **options: The log's options. Those that start with `items_` apply, with `encoding`, `multiline`
            and `bad_rows`.

    Returns:
        A row for each item: `item`, `title` where the file has one, and then its other columns.

    Example:
        >>> items = rs.read_items(spark, "movies.dat", encoding="latin-1")
    """
    given = ReadOptions.of(options)
    how = ReadOptions(
        format=given.items_format,
        source_option=given.items_option,
        encoding=given.items_encoding or given.encoding,
        sep=given.items_sep,
        item=given.items_id or given.item,
        multiline=given.multiline,
        bad_rows=given.bad_rows,
    )
    return _read(spark, path, how, rejects, "item", lambda table: _item_mapping(table, given))


def read_user_info(
    spark: SparkSession, path: PathLike, *, rejects: PathLike | None = None, **options: Unpack[ReadKeywords]
) -> DataFrame:
    """Read and check a file of users' attributes. Of several rows for one user, the first counts.

    Args:
        spark: The session that reads it.
        path: A file, folder or glob; or with `format`, a table name.
        rejects: Where `bad_rows="skip"` writes the bad rows.
        **options: As for `read_ratings`, where they say how a file is written or name the `user` column.

    Returns:
        A row for each user: `user`, and then the file's other columns.

    Example:
        >>> model = rs.Ranker().fit(ratings, user_info=rs.read_user_info(spark, "users.csv"))
    """
    how = ReadOptions.of(options | {"wide": False})

    def mapped(table: RawTable) -> ColumnMapping:
        mapping = ColumnMapping(
            table, {"user": how.user} if how.user and find_column(table, how.user) else {}
        )
        if mapping.unnamed:
            mapping.take_first("user", mapping.free)
        mapping.take_id("user", id_spellings("user"), alone=True)
        mapping.require("user")
        return mapping

    return _read(spark, path, how, rejects, "user", mapped)


def _read(
    spark: SparkSession,
    path: PathLike,
    how: ReadOptions,
    rejects: PathLike | None,
    side: str,
    mapped: Callable[[RawTable], ColumnMapping],
) -> DataFrame:
    def id_column(mapping: ColumnMapping) -> Column:
        return mapping.found["id" if side == "item" else "user"]

    def plan(table: RawTable, _: object) -> Plan:
        mapping = mapped(table)
        # The prefix keeps them apart from the names that the pass uses.
        details = {f"detail {name}": column for name, column in _details(mapping, side).items()}
        return Plan(mapping, {side: id_column(mapping), **details})

    done = scan(spark, path, how, rejects, plan, one_column_will_do=True)
    count = done.count_distinct(side)
    if not count:
        raise InputError(f"{done.label} has no {side}s.")
    repeats = done.rows - count
    note = f"; {repeats:,} more rows repeat an id and are left out" if repeats else ""
    done.announce(f"{count:,} {side}s by {id_column(done.mapping).name!r}{note}")
    rows = done.frame({name.removeprefix("detail "): name for each in done.plans for name in each.columns})
    return _first_of_each(rows, side) if repeats else rows


def _item_mapping(table: RawTable, given: ReadOptions) -> ColumnMapping:
    mapping = ColumnMapping(table, {"id": given.items_id, "title": given.items_title}, prefix="items_")
    if not mapping.unnamed:
        if given.item and not given.item.isdecimal() and (as_in_log := find_column(table, given.item)):
            mapping.take_first("id", [as_in_log])
        item = SPELLINGS["item"]
        mapping.take_id("id", [*item[:2], item[2] | SPELLINGS["id"][0], *item[3:]], alone=True)
        mapping.take_by_name("title")
    else:
        mapping.take_first("id", mapping.free)
        mapping.take_first("title", [c for c in mapping.free[:1] if not table.mostly(c, is_number)])
    mapping.require("id")
    return mapping


def _details(mapping: ColumnMapping, side: str) -> dict[str, Column]:
    """The columns besides the id, under names that differ from each other whatever their case."""
    details = {"title": mapping.found["title"]} if "title" in mapping.found else {}
    for column in mapping.free:
        name = column.name or "unnamed"
        while name.lower() in {side, "title" if side == "item" else "id", *map(str.lower, details)}:
            name += "_"
        details[name] = column
    return details


def _first_of_each(rows: DataFrame, side: str) -> DataFrame:
    numbered = rows.selectExpr(side, "struct(*) AS row", "monotonically_increasing_id() AS place")
    return numbered.groupBy(side).agg(F.min_by("row", "place").alias("row")).select("row.*")
