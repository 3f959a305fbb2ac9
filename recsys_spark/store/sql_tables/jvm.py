"""A table in any database, by standard SQL on a JDBC connection from the driver's JVM."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from recsys_spark.errors import InputError
from recsys_spark.store.addresses import name_parts
from recsys_spark.store.connect import is_connect
from recsys_spark.store.sql_tables.jdbc import JdbcTable, flat
from recsys_spark.store.sql_tables.table import MARK, Found

_SERIALIZABLE = 8  # as java.sql.Connection numbers it


class JvmTable(JdbcTable):
    """Not every database has comments, so a table of ours is known by an empty last column."""

    def __init__(self, spark: SparkSession, url: str, options: dict[str, str]) -> None:
        super().__init__(spark, url, options)
        if is_connect(spark):
            raise InputError(
                f"Cannot write {self.shown}: replacing its rows safely takes a transaction, which over Spark "
                "Connect is possible only on PostgreSQL.\nUse classic Spark, or write to the catalog or to files."
            )
        jvm: Any = spark._jvm
        self._jvm, self._dialect = jvm, jvm.org.apache.spark.sql.jdbc.JdbcDialects.get(url)
        self.quote = self._dialect.quoteIdentifier("name")[0]
        with self._explained(), self._connection() as connection:
            about = connection.getMetaData()
            if not about.supportsTransactions():
                raise InputError(f"Cannot write {self.shown} safely: the database has no transactions.")
            is_upper, is_lower = about.storesUpperCaseIdentifiers(), about.storesLowerCaseIdentifiers()
        self.parts = name_parts(self._dbtable, str.upper if is_upper else str.lower if is_lower else str)

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        """Spark opens it, and so finds the driver and the credentials as its own writer does."""
        given = self._jvm.PythonUtils.toScalaMap(self._options | {"dbtable": "unused"})
        options = self._jvm.org.apache.spark.sql.execution.datasources.jdbc.JDBCOptions(given)
        with closing(self._dialect.createConnectionFactory(options).apply(-1)) as connection:
            yield connection

    def _run(self, *statements: str) -> None:
        with self._connection() as connection:
            if connection.getMetaData().supportsTransactionIsolationLevel(_SERIALIZABLE):
                connection.setTransactionIsolation(_SERIALIZABLE)  # or two jobs could both add their rows
            connection.setAutoCommit(False)
            try:
                for statement in statements:
                    connection.createStatement().execute(statement)
                connection.commit()
            except BaseException:
                with suppress(Exception):  # some drivers commit as they close
                    connection.rollback()
                raise

    def _find(self) -> Found | None:
        with (
            self._connection() as connection,
            suppress(Py4JJavaError),
        ):  # each words "no such table" its own way
            about = (
                connection.createStatement()
                .executeQuery(f"SELECT * FROM {self._name} WHERE 1 = 0")
                .getMetaData()
            )
            columns = [about.getColumnLabel(1 + at) for at in range(about.getColumnCount())]
            return Found(columns, MARK in map(str.lower, columns))
        return None

    def _names_from(self, prefix: str) -> list[str]:
        with self._connection() as connection:
            tables, names = connection.getMetaData().getTables(None, None, f"{prefix}%", None), []
            while tables.next():
                names.append(tables.getString("TABLE_NAME"))
            return names

    def _commit(self, schema: StructType, order: Sequence[str], found: Found | None, staging: str) -> None:
        if not found:
            types = self.spark.createDataFrame([], schema).select(*map(flat, schema)).schema
            nulls = [
                F.lit(None).cast(each.dataType).alias(each.name) for each in types
            ]  # so none is NOT NULL
            self._create(self.spark.range(0).select(*nulls, F.lit(None).cast("int").alias(MARK)), self._name)
        elif new := [name for name in schema.names if name not in found.columns]:
            raise self._unlike(f"it has no column '{new[0]}'")
        columns = self._listed(schema.names)
        self._run(
            f"DELETE FROM {self._name}",
            f"INSERT INTO {self._name} ({columns}) SELECT {columns} FROM {staging}",
        )

    def _discard(self, staging: str) -> None:
        self._run(f"DROP TABLE {staging}")
