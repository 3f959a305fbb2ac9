"""A table in Spark's catalog.

Delta and Iceberg overwrite a table in one commit. Spark's own tables do not: it deletes their files before it writes.
So there the table is pointed at the staging table's folder, and the staging table is dropped with the old folder.
"""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import unquote

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import AtomicType, StructType

from recsys_spark.errors import InputError
from recsys_spark.settings import unknown
from recsys_spark.store.addresses import CATALOG, name_parts
from recsys_spark.store.sql import type_name
from recsys_spark.store.sql_tables.table import MARK, Check, Found, SqlTable

_TRANSACTIONAL = "delta", "iceberg"
_JOURNAL = "recsys_spark_swap"  # a property of a staging table: when its swap began, and the two folders
_SECONDS_TO_SWAP = 60  # ample for three statements


class CatalogTable(SqlTable):
    quote = "`"

    def __init__(self, spark: SparkSession, address: str, options: dict[str, str]) -> None:
        super().__init__(spark, address, options)
        self.parts = name_parts(address.removeprefix(CATALOG))
        if "${" in address:
            raise InputError(f"Spark would take the ${{ in {address} for a variable. Choose another name.")
        for key in options.keys() - {"format"}:
            raise unknown("option for a table in the catalog", key, ["format"])
        self._format = options.get("format")
        self._own: set[str] = set()  # the staging tables whose swap this job began

    def is_input(self, path: str, form: str | None, options: Sequence[str]) -> bool:
        with suppress(PySparkException):
            if form == "table":
                return self.spark.catalog.getTable(path) == self.spark.catalog.getTable(self._name)
        return False

    def _find(self) -> Found | None:
        if not self.spark.catalog.tableExists(self._name):
            return None
        if MARK not in self._properties(self._name):
            return Found([], is_ours=False)
        self.spark.catalog.refreshTable(self._name)  # another job may have replaced it
        return Found(self.spark.table(self._name).columns, is_ours=True)

    def _is_empty(self) -> bool:
        return self.spark.table(self._name).isEmpty()

    def _names_from(self, prefix: str) -> list[str]:
        schema = ".".join(map(self._quoted, self.parts[:-1]))
        tables = self.spark.sql(f"SHOW TABLES {schema and f'IN {schema}'} LIKE '{prefix}*'")
        return [row.tableName for row in tables.collect()]

    def _probe(self, found: Found | None, staging: str) -> None:
        if found and self._is_transactional(self._name):
            return
        self._create(self.spark.range(0), staging, found)
        if not self._is_transactional(staging) and not self.parts[-1].replace("_", "a").isalnum():
            raise InputError(f"Cannot write {self.shown}: this catalog takes only letters, digits and _.")

    def _replace(self, frame: DataFrame, order: Sequence[str], staging: str, check: Check) -> None:
        found = check()
        rows = self._in_columns_of_table(frame) if found else frame
        if found and self._is_transactional(self._name):
            self._add_columns(rows, found)
            rows.writeTo(self._name).overwrite(F.lit(True))
            return
        self._create(rows.limit(0), staging, found)  # empty, so that a killed job leaves no unlisted files
        if self._is_transactional(staging):
            self._create(rows, self._name, found)
            return
        rows.write.insertInto(staging)
        if found := check():
            self._add_columns(rows, found)
        else:
            self._create(rows.limit(0), self._name, found)
        self._swap(staging)

    def _in_columns_of_table(self, frame: DataFrame) -> DataFrame:
        """The frame in the table's columns and types, and then its own new ones. Those that it lacks are null."""
        table = self.spark.table(self._name).schema
        for field in frame.schema:
            if field.name in table.names and not isinstance(field.dataType, AtomicType):
                old, new = table[field.name].dataType.simpleString(), field.dataType.simpleString()
                if old != new:  # a cast would drop the fields of a struct in silence
                    raise self._unlike(f"its column '{field.name}' is {old}, not {new}")
        return frame.to(
            StructType([*table, *(each for each in frame.schema if each.name not in table.names)])
        )

    def _add_columns(self, rows: DataFrame, found: Found) -> None:
        for field in rows.schema:
            if field.name not in found.columns:
                column = f"{self._quoted(field.name)} {type_name(field.dataType)}"
                self.spark.sql(f"ALTER TABLE {self._name} ADD COLUMNS ({column})")

    def _create(self, rows: DataFrame, table: str, found: Found | None) -> None:
        """In the format of the table that was found, or else in the one asked for, or else in the session's."""
        form = self._details(self._name)["Provider"] if found else self._format
        with suppress(Exception):  # a serverless platform does not tell, and has a default of its own
            form = form or self.spark.conf.get("spark.sql.sources.default")
        writer = rows.writeTo(table).tableProperty(MARK, "true")
        (writer.using(form) if form else writer).create()

    def _is_transactional(self, table: str) -> bool:
        """The only other kind of table that can be replaced safely is a plain folder in Spark's own catalog."""
        details = self._details(table)
        if details.get("Provider", "").lower() in _TRANSACTIONAL:
            return True
        if "Database" not in details or "# Partition Information" in details:
            raise InputError(
                f"Cannot write {self.shown} safely: its rows could not be replaced in one step. That takes "
                "Delta, Iceberg, or a table without partitions in Spark's own catalog."
            )
        return False

    def _swap(self, staging: str) -> None:
        """At no moment do the two tables share a folder, so dropping the staging table is always safe."""
        old, new = self._folder(self._name), self._folder(staging)
        journal = (
            json.dumps([time.time(), old, new]).encode().hex()
        )  # Spark redacts a property that has "token"
        self._own.add(staging)
        self.spark.sql(f"ALTER TABLE {staging} SET TBLPROPERTIES ({_JOURNAL} = '{journal}')")
        self._point(staging, f"{new}_none")
        if self._folder(staging) != f"{new}_none":
            raise InputError(f"Cannot write {self.shown}: the catalog misreads the name of the folder {new}.")
        self._point(self._name, new)

    def _discard(self, staging: str) -> None:
        """Drop it with whichever folder of its swap the table does not use."""
        if not self.spark.catalog.tableExists(staging):
            return
        if journal := self._properties(staging).get(_JOURNAL):
            began, old, new = json.loads(bytes.fromhex(journal))
            if staging not in self._own:  # its job may be running
                time.sleep(min(max(began + _SECONDS_TO_SWAP - time.time(), 0), _SECONDS_TO_SWAP))
            in_use = self._folder(self._name) if self.spark.catalog.tableExists(self._name) else None
            if in_use in (old, new):
                self._point(staging, new if in_use == old else old)
        self.spark.sql(f"DROP TABLE {staging}")

    def _point(self, table: str, folder: str) -> None:
        escaped = folder.replace("\\", "\\\\").replace("'", "\\'")
        self.spark.sql(f"ALTER TABLE {table} SET LOCATION '{escaped}'")

    def _folder(self, table: str) -> str:
        location = self._details(table)["Location"]
        return unquote(location) if self.spark.version.startswith("3.") else location

    def _details(self, table: str) -> dict[str, str]:
        rows = self.spark.sql(f"DESCRIBE TABLE EXTENDED {table}").collect()
        return {row.col_name: row.data_type for row in rows}

    def _properties(self, table: str) -> dict[str, str]:
        return {row.key: row.value for row in self.spark.sql(f"SHOW TBLPROPERTIES {table}").collect()}
