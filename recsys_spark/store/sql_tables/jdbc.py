"""A table in a database. Spark fills the staging table, and one transaction moves its rows into the table."""

import re
from abc import abstractmethod
from collections.abc import Sequence

from pyspark.sql import Column, DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recsys_spark.errors import InputError, option
from recsys_spark.store.sql import identifier
from recsys_spark.store.sql_tables.table import Check, Found, SqlTable

NESTED = T.ArrayType, T.MapType, T.StructType, T.UserDefinedType
_ROW = "recsys_spark_row"
_CONNECTIONS = "8"  # a connection for each core of a cluster would be more than a database allows


class JdbcTable(SqlTable):
    def __init__(self, spark: SparkSession, url: str, options: dict[str, str]) -> None:
        # Spark takes its own keys in any case, and a driver may not.
        own = {key.lower(): value for key, value in options.items()}
        if "dbtable" not in own:
            raise InputError(
                f"A jdbc: output needs its table's name: {option('out_option', 'dbtable=NAME')}."
            )
        self._url, self._dbtable = url, own["dbtable"]
        connections = own.get("numpartitions", _CONNECTIONS)
        if not connections.isdecimal() or not int(connections):
            raise InputError(f"numPartitions must be a positive number, not '{connections}'.")
        self._connections = int(connections)
        self._options = {key: options[key] for key in options if key.lower() != "dbtable"} | {"url": url}
        super().__init__(spark, f"{self._dbtable} in {url}", options)

    @abstractmethod
    def _run(self, *statements: str) -> None:
        """Run them in one transaction."""

    @abstractmethod
    def _commit(self, schema: T.StructType, order: Sequence[str], found: Found | None, staging: str) -> None:
        """Give the table the staged rows in place of its own, and create it if need be."""

    def is_input(self, path: str, form: str | None, options: Sequence[str]) -> bool:
        database, own = (re.split(r"[?;]", url)[0] for url in (path, self._url))
        return database == own and f"dbtable={self._dbtable}".lower() in map(str.lower, options)

    def _is_empty(self) -> bool:
        return not self._number(f"SELECT COUNT(*) AS n FROM {self._name}")

    def _probe(self, found: Found | None, staging: str) -> None:
        self._run(f"CREATE TABLE {staging} (probe INTEGER)")
        if found:
            self._run(f"DELETE FROM {self._name} WHERE 1 = 0")

    def _replace(self, frame: DataFrame, order: Sequence[str], staging: str, check: Check) -> None:
        for name in frame.columns:
            if self.quote in name:  # Spark 3.5 would not escape it
                raise InputError(f"A column that goes to a database cannot have a quote in its name: {name}.")
        # The shuffle comes first, since Spark would otherwise do the work itself in so few tasks.
        rows = frame.select(*map(flat, frame.schema)).repartition(self._connections)
        self._create(rows.withColumn(_ROW, F.monotonically_increasing_id()), staging)
        # Each task commits its own rows, so one that was run again may have left them twice.
        if self._number(f"SELECT COUNT(*) - COUNT(DISTINCT {self._quoted(_ROW)}) AS n FROM {staging}"):
            raise OSError(f"Cannot write {self.shown}: Spark sent some rows twice. Run the job again.")
        self._commit(frame.schema, order, check(), staging)

    def _create(self, rows: DataFrame, table: str) -> None:
        rows.write.format("jdbc").options(**self._options, dbtable=table).save()

    def _reader(self, query: str) -> DataFrameReader:
        return self.spark.read.format("jdbc").options(**self._options).option("query", query)

    def _number(self, query: str) -> int:
        return self._reader(query).load().collect()[0][0]

    def _listed(self, columns: Sequence[str]) -> str:
        return ", ".join(map(self._quoted, columns))


def flat(field: T.StructField) -> Column:
    """The column in a type that every database has. One that is nested becomes JSON."""
    column = F.col(identifier(field.name))
    if field.dataType.simpleString() == "vector":
        from pyspark.ml.functions import vector_to_array

        column = vector_to_array(column)
    if isinstance(field.dataType, NESTED):
        column = F.to_json(column, {"ignoreNullFields": "false"})
    elif isinstance(field.dataType, T.NullType):
        column = column.cast("string")
    return column.alias(field.name)
