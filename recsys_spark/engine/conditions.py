"""A condition in Spark SQL, applied to an Arrow table with no JVM. SQLGlot translates it, and DuckDB runs it."""

import duckdb
import numpy as np
import pyarrow as pa
import sqlglot
from sqlglot import exp

FAULTS = duckdb.Error, sqlglot.errors.SqlglotError, OSError  # the last comes while Arrow reads the rows
_ROW = "row number, which no file has"


def rows_where(table: pa.Table, condition: str) -> pa.Table:
    """DuckDB is given no access to any file."""
    tree = sqlglot.condition(condition, dialect="spark")
    for node in reversed(list(tree.find_all(exp.Cast, exp.Like, exp.ILike, exp.RegexpLike))):
        _convert_as_spark_does(node)
    query = sqlglot.select(exp.column(_ROW, quoted=True)).from_("items").where(tree)
    numbered = table.append_column(_ROW, pa.array(np.arange(len(table))))
    with duckdb.connect(config={"enable_external_access": False, "threads": 1}) as database:
        database.register("items", numbered)
        found = database.sql(query.sql("duckdb", unsupported_level=sqlglot.ErrorLevel.RAISE))
        return table.take(pa.table(found).column(0))


def _convert_as_spark_does(node: exp.Expression) -> None:
    """Spark matches a pattern against any value's text, and cuts off a fraction where DuckDB would round it."""
    if not isinstance(node, exp.Cast):
        node.set("this", exp.cast(node.this, "text"))
    elif node.to.is_type(*exp.DataType.INTEGER_TYPES):
        number = exp.TryCast(this=node.this, to=exp.DataType.build("double"))
        node.set("this", exp.Anonymous(this="trunc", expressions=[number]))
