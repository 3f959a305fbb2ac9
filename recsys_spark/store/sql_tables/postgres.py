"""A table in PostgreSQL. It needs only Spark's reader and writer, so it works over Spark Connect too."""

from collections.abc import Sequence

from pyspark.sql import Row, SparkSession
from pyspark.sql.types import StructType

from recsys_spark.errors import InputError
from recsys_spark.store.addresses import name_parts
from recsys_spark.store.sql_tables.jdbc import NESTED, JdbcTable
from recsys_spark.store.sql_tables.table import MARK, Found

_DEFAULTS = {
    "driver": "org.postgresql.Driver",  # Java does not find one that came with --jars
    "reWriteBatchedInserts": "true",
}
_LONGEST_NAME = 63  # bytes


class PostgresTable(JdbcTable):
    def __init__(self, spark: SparkSession, url: str, options: dict[str, str]) -> None:
        super().__init__(spark, url, _DEFAULTS | options)
        self.parts = name_parts(self._dbtable, str.lower)
        if len(self.parts[-1].encode()) > _LONGEST_NAME:
            raise InputError(f"PostgreSQL would cut the name {self.parts[-1]} to {_LONGEST_NAME} bytes.")

    def _run(self, *statements: str) -> None:
        """Spark's reader runs a statement of our choice on its connection, before it reads."""
        transaction = "; ".join(["BEGIN", *statements, "COMMIT"])
        self._reader("SELECT 1 AS one").option("sessionInitStatement", transaction).load().collect()

    def _find(self) -> Found | None:
        columns = self._columns_of(self._name)
        return Found([each.name for each in columns], MARK in columns[0].comment) if columns else None

    def _columns_of(self, table: str) -> list[Row]:
        query = f"""
            SELECT attname::text AS name, format_type(atttypid, atttypmod) AS type,
                coalesce(obj_description(attrelid, 'pg_class'), '') AS comment
            FROM pg_attribute WHERE attrelid = to_regclass({_literal(table)}) AND attnum > 0 AND NOT attisdropped
        """
        return self._reader(query).load().collect()

    def _names_from(self, prefix: str) -> list[str]:
        query = f"SELECT relname::text FROM pg_class WHERE relname LIKE {_literal(prefix + '%')}"
        return [row.relname for row in self._reader(query).load().collect()]

    def _commit(self, schema: StructType, order: Sequence[str], found: Found | None, staging: str) -> None:
        staged = {column.name: column.type for column in self._columns_of(staging)}
        types = {
            each.name: "jsonb" if isinstance(each.dataType, NESTED) else staged[each.name] for each in schema
        }
        new = [
            f"{self._quoted(name)} {types[name]}" for name in types if not found or name not in found.columns
        ]
        if found:
            if new:  # by itself, since this lock does keep readers waiting
                self._run(*(f"ALTER TABLE {self._name} ADD COLUMN IF NOT EXISTS {column}" for column in new))
            # Readers pass this lock, and see the old rows until the commit. After TRUNCATE they could see none.
            making_room = f"LOCK TABLE {self._name} IN EXCLUSIVE MODE", f"DELETE FROM {self._name}"
        else:
            creating = f"CREATE TABLE {self._name} ({', '.join(new)})"
            making_room = creating, f"COMMENT ON TABLE {self._name} IS '{MARK}'"
        values = ", ".join(f"{self._quoted(name)}::{types[name]}" for name in types)
        sorting = f"ORDER BY {self._listed(order)}" if order else ""  # so that one user's rows share a page
        self._run(
            *making_room,
            f"INSERT INTO {self._name} ({self._listed(schema.names)}) SELECT {values} FROM {staging} {sorting}",
        )

    def _discard(self, staging: str) -> None:
        """The connection of a job on a machine that was lost may hold its lock for hours."""
        self._run("SET LOCAL lock_timeout = '10s'", f"DROP TABLE IF EXISTS {staging}")


def _literal(text: str) -> str:
    """This form means the same whatever `standard_conforming_strings` is."""
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"
