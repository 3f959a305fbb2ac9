"""Tables in Spark's catalog and in databases, as outputs whose rows are replaced in one step."""

from pyspark.sql import SparkSession

from recsys_spark.store.addresses import CATALOG
from recsys_spark.store.sql_tables.catalog import CatalogTable
from recsys_spark.store.sql_tables.jvm import JvmTable
from recsys_spark.store.sql_tables.postgres import PostgresTable
from recsys_spark.store.sql_tables.table import SqlTable


def sql_table(spark: SparkSession, address: str, options: dict[str, str]) -> SqlTable:
    """The table that `table:NAME` names, or a `jdbc:` address with the option `dbtable`."""
    if address.startswith(CATALOG):
        return CatalogTable(spark, address, options)
    kind = PostgresTable if address.startswith("jdbc:postgresql:") else JvmTable
    return kind(spark, address, options)
