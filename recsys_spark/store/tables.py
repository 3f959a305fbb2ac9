"""Writing a table: a Parquet folder, one sorted .csv or .jsonl file, or a table in a catalog or a database."""

import logging
from collections.abc import Sequence
from typing import Protocol

from pyspark.sql import DataFrame, Observation
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recsys_spark.errors import InputError
from recsys_spark.store import formulas, ownership
from recsys_spark.store.addresses import names_table, options_of
from recsys_spark.store.connect import check_client
from recsys_spark.store.failures import reporting_full_disk
from recsys_spark.store.files import PathLike, StoragePath, data_files
from recsys_spark.store.outputs import staged
from recsys_spark.store.redaction import redact
from recsys_spark.store.sql import case, identifier, literal, matches
from recsys_spark.store.sql_tables import sql_table
from recsys_spark.store.storage import Storage, locate

log = logging.getLogger(__name__)

# Other separators are quoted too: a spreadsheet that splits on them must not find a formula after one.
_NEEDS_QUOTES = r'|[\s\xa0].*|.*[\s\xa0]|.*[",;\t\r\n].*'


class _FrameOnBackend(Protocol):
    @property
    def backend(self) -> Storage: ...


def write_table(
    frame: DataFrame | _FrameOnBackend,
    path: PathLike,
    *,
    order: Sequence[str],
    overwrite: bool = False,
    out_option: str | Sequence[str] = (),
) -> None:
    """Write a result as the commands do: a folder of Parquet files, one sorted file, or a table.

    The frame is evaluated once, and the output appears only when it is whole. In a CSV file, text that a
    spreadsheet would run as a formula gains a leading apostrophe, and a warning counts such values.

    Args:
        frame: The table to write.
        path: Any path that Spark can write. One that ends in `.csv` or `.jsonl` gives a single file.
            `table:NAME` is a table in the catalog, and a `jdbc:` address is a database.
        order: The columns that a single file is sorted by. A table that is replaced must have them.
        overwrite: Whether to replace an earlier output of recsys-spark. Nothing else is ever replaced.
        out_option: KEY=VALUE options for a table. A database needs `dbtable=NAME`.

    Raises:
        InputError: The path cannot be written, or holds something that may not be replaced.

    Example:
        >>> rs.write_table(model.recommend(top=10), "lists.csv", order=["user", "rank"])
        >>> rs.write_table(model.recommend(top=10), "table:shop.lists", order=["user", "rank"], overwrite=True)
    """
    check_client(frame)
    options = options_of(path, out_option)
    if names_table(path):
        frame = _on_spark(frame, path)
        table = sql_table(frame.sparkSession, str(path), options)
        table.check(overwrite)
        table.write(frame, order, overwrite)
        return
    where = frame.sparkSession if isinstance(frame, DataFrame) else frame.backend
    target = locate(where, path)
    if target.name.lower().endswith((".csv", ".jsonl")):
        _write_file(_on_spark(frame, target.shown), target, order, overwrite)
        return
    with staged(where, target, overwrite) as new, reporting_full_disk(target.shown):
        if isinstance(frame, DataFrame):
            frame.write.parquet(str(new))
        else:
            frame.backend.write_parquet(frame, new)
        ownership.mark_folder(new)


def _on_spark(frame: DataFrame | _FrameOnBackend, path: PathLike) -> DataFrame:
    if not isinstance(frame, DataFrame):
        raise InputError(f"Writing {redact(str(path))} needs Spark. Without it, a table is a Parquet folder.")
    return frame


def _write_file(frame: DataFrame, target: StoragePath, order: Sequence[str], overwrite: bool) -> None:
    is_csv = target.name.lower().endswith(".csv")
    lines = _csv_lines(frame, order) if is_csv else _json_lines(frame, order)
    # A global sort would evaluate the frame twice, to sample it; coalesce would compute it in one task.
    in_order, guarded = lines.repartition(1).sortWithinPartitions("key"), Observation()
    if is_csv:
        in_order = in_order.observe(guarded, F.sum("guarded").alias("cells"))
    with staged(frame.sparkSession, target, overwrite) as new, reporting_full_disk(target.shown):
        parts = new.parent / "parts"
        in_order.select("line").write.option("maxRecordsPerFile", 0).text(str(parts), compression="none")
        next(data_files(parts)).rename(new)
        ownership.mark_file(new, frame.columns)
    if is_csv and (count := guarded.get["cells"]):
        log.warning(
            f"In {target.shown}, {count:,} of the ids and other texts gained a leading apostrophe, so that a "
            "spreadsheet does not run them as formulas. Parquet and JSON Lines (.jsonl) keep them exact."
        )


def _keyed(frame: DataFrame, order: Sequence[str], line: str, *others: str) -> DataFrame:
    return frame.selectExpr(
        f"struct({', '.join(['0', *map(identifier, order)])}) AS key", f"{line} AS line", *others
    )


def _json_lines(frame: DataFrame, order: Sequence[str]) -> DataFrame:
    return _keyed(frame, order, "to_json(struct(*), map('ignoreNullFields', 'false'))")


def _csv_lines(frame: DataFrame, order: Sequence[str]) -> DataFrame:
    # Spark's CSV writer cannot quote only the cells whose outer spaces matter, nor write an array.
    row = ", ".join(f"coalesce({_cell(field)}, '')" for field in frame.schema)
    names = ", ".join(_text_cell(literal(name)) for name in frame.columns)
    header = frame.sparkSession.range(0, 1, 1, 1).selectExpr(f"concat_ws(',', {names}) AS line")
    texts = [text for field in frame.schema if (text := _text(field))]
    guarded = " + ".join(["0", *(f"if({formulas.needs_guard(text)}, 1, 0)" for text in texts)])
    rows = _keyed(frame, order, f"concat_ws(',', {row})", f"{guarded} AS guarded")
    return rows.unionByName(header, allowMissingColumns=True)  # its null key sorts first


def _text(field: T.StructField) -> str | None:
    """The column as text, or None if it holds numbers."""
    if isinstance(field.dataType, T.NumericType):
        return None
    nested = isinstance(field.dataType, T.ArrayType | T.MapType | T.StructType)
    return f"{'to_json' if nested else 'string'}({identifier(field.name)})"


def _cell(field: T.StructField) -> str:
    return _text_cell(text) if (text := _text(field)) else f"string({identifier(field.name)})"


def _text_cell(text: str) -> str:
    safe = formulas.guard(text)
    return case([(matches(text, _NEEDS_QUOTES), f"""concat('"', replace({safe}, '"', '""'), '"')""")], safe)
