"""DataFrames into the engine and out of it, as Arrow tables."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import StructType

from recsys_spark.blocks.sharded import Sharded
from recsys_spark.storage.classic import require_classic

T = TypeVar("T")
_TABLE_BYTES = 1 << 27
_BATCH_BYTES = 1 << 22


def schema_of(frame: DataFrame) -> pa.Schema:
    return pa.schema([(field.name, field.type) for field in to_arrow_schema(frame.schema)])


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type with no dictionary in it, as Spark takes it."""
    if pa.types.is_list(kind):
        return pa.list_(plain_type(kind.value_type))
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _uses_large_types(spark: SparkSession) -> bool:
    large = spark.conf.get("spark.sql.execution.arrow.useLargeVarTypes", "false") == "true"
    return large and not spark.version.startswith("3.")


def tables_of(frame: DataFrame) -> Sharded[Iterator[pa.Table]]:
    """Each partition's rows as a stream of tables of bounded size."""
    spark = frame.sparkSession
    require_classic(spark)
    schema = sent = schema_of(frame)
    if _uses_large_types(spark):
        sent = to_arrow_schema(frame.schema, prefers_large_types=True)

    def decode(messages: Iterator[bytes]) -> Iterator[pa.Table]:
        batches, size = [], 0
        for message in messages:
            batches.append(pa.ipc.read_record_batch(pa.py_buffer(message), sent))
            size += len(message)
            if size >= _TABLE_BYTES:
                yield pa.Table.from_batches(batches).cast(schema)
                batches, size = [], 0
        if batches:
            yield pa.Table.from_batches(batches).cast(schema)

    # The conversion behind `toPandas`. It is four times as fast as `mapInArrow`, and gives an RDD.
    batches = frame._jdf.toArrowBatchRdd().toJavaRDD()
    if batches.getNumPartitions() == 0:
        batches = batches.repartition(1)
    return Sharded.of_bytes(spark, batches).map(decode)


def to_frame(
    values: Sharded[T],
    tables: Callable[[T], Iterable[pa.Table]],
    schema: pa.Schema,
    spark_schema: StructType | None = None,
) -> DataFrame:
    """A lazy DataFrame of the tables made from each block's value."""
    schema = pa.schema([(field.name, plain_type(field.type)) for field in schema])

    def encode(value: T) -> Iterator[tuple[bytes]]:
        for table in tables(value):
            plain = table.select(schema.names).cast(schema)
            for batch in plain.to_batches(max(len(plain) * _BATCH_BYTES // max(plain.nbytes, 1), 1)):
                yield (batch.serialize().to_pybytes(),)

    def decode(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for message in batch.column(0):
                yield pa.ipc.read_record_batch(pa.py_buffer(message.as_py()), schema)

    packed = values.spark.createDataFrame(values.to_rdd(encode), "batch binary", verifySchema=False)
    return packed.mapInArrow(decode, spark_schema or from_arrow_schema(schema))


def pinned_frame(
    tables: Sharded[pa.Table], count: Callable[[pa.Table], Counter[str]]
) -> tuple[DataFrame, Counter[str]]:
    """Compute the tables now, and count something in them.

    The DataFrame depends on nothing else, and Spark frees its storage once it is no longer referenced.
    """
    pinned, reports = tables.pin_reporting(lambda table: (table.schema, count(table)))
    schemas, counts = zip(*reports, strict=True)
    return to_frame(pinned, lambda table: [table], schemas[0]), sum(counts, Counter())
