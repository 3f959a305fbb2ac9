"""DataFrames into the engine and out of it, as Arrow tables."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from recsys_spark.engine.backend import Backend, Metadata
from recsys_spark.engine.classic.backend import ClassicSpark
from recsys_spark.engine.connect.backend import SparkConnect
from recsys_spark.engine.in_process import LocalFrame
from recsys_spark.engine.plan import Sharded
from recsys_spark.errors import InputError
from recsys_spark.store.connect import check_client, is_connect

T = TypeVar("T")
Frame = DataFrame | LocalFrame


@dataclass(frozen=True)
class Batches:
    """A frame's rows, as a stream of Arrow tables of bounded size in each partition."""

    schema: pa.Schema
    tables: Sharded[Iterator[pa.Table]]
    # They come from a checkpoint, so a second reading is quick and gives the same rows.
    is_stored: bool = False

    def map(self, function: Callable[[pa.Table], pa.Table]) -> "Batches":
        schema = function(self.schema.empty_table()).schema
        return Batches(schema, self.tables.map(lambda tables: map(function, tables)), self.is_stored)

    def renamed(self, *names: str) -> "Batches":
        return self.map(lambda table: table.rename_columns(names))


# The DataFrames that `to_frame` made. Reading one back needs no trip through the JVM.
_made: WeakKeyDictionary[Any, Batches] = WeakKeyDictionary()


def backend_of(source: Frame | SparkSession | Backend) -> Backend:
    """The back end that runs work on this frame, or in this session."""
    check_client(source)
    if isinstance(source, Backend):
        return source
    if isinstance(source, LocalFrame):
        return source.backend
    spark = source.sparkSession if isinstance(source, DataFrame) else source
    return SparkConnect(spark) if is_connect(spark) else ClassicSpark(spark)


def require_columns(frame: Frame, *names: str) -> None:
    """Refuse a table that lacks one of these id columns."""
    check_client(frame)
    if not isinstance(frame, Frame):
        raise InputError(
            f"Expected a Spark DataFrame with {' and '.join(names)}, not {type(frame).__name__}."
        )
    for name in names:
        if name not in frame.columns:
            raise InputError(
                f"The table has no column '{name}'. Its columns are: {', '.join(frame.columns)}."
            )
        if pa.types.is_nested(kind := type_of(frame, name)):
            raise InputError(f"'{name}' holds {kind}; an id is one value, such as a number or text.")


def type_of(frame: Frame, name: str) -> pa.DataType:
    return backend_of(frame).schema_of(frame, [name]).types[0]


def metadata_of(frame: Frame, name: str) -> Mapping[str, Any]:
    return backend_of(frame).metadata_of(frame, name) if name in frame.columns else {}


def read_frame(
    frame: Frame, *names: str, types: Mapping[str, pa.DataType] | None = None, encoded: Collection[str] = ()
) -> Batches:
    """The named columns. Those in `types` are converted, and a value that does not convert becomes null.

    Those in `encoded` may come as dictionaries of the schema's type, if they are stored so.
    """
    backend, wanted = backend_of(frame), types or {}
    own = backend.schema_of(frame, names)
    schema = pa.schema([(field.name, wanted.get(field.name, field.type)) for field in own])
    made = _made.get(frame)
    if made and all(map(_converts_exactly, own.types, schema.types)):
        return Batches(schema, made.tables.map(partial(_in_schema, schema, encoded)), made.is_stored)
    stored, partitions = backend.from_frame(frame, schema)
    return Batches(schema, Sharded.of_stored(backend, stored, partitions, aligned=False))


def to_frame(
    values: Sharded[T],
    tables: Callable[[T], Iterable[pa.Table]],
    schema: pa.Schema,
    metadata: Metadata | None = None,
) -> Any:
    """A lazy frame of the tables that are made from each block's value.

    Its checkpoints stay until they are released, or until the frame is no longer referenced.
    """
    schema, made = pa.schema([(field.name, plain_type(field.type)) for field in schema]), values.map(tables)
    frame = values.backend.to_frame(made.map(partial(_in_schema, schema, ())).stage(), schema, metadata or {})
    if isinstance(frame, DataFrame):
        _made[frame] = Batches(schema, made.map(iter), values.is_checkpoint)
    return frame


def frame_of_tables(tables: Sharded[pa.Table]) -> Any:
    """A lazy frame of each block's table. They are computed once now, for their schema."""
    return to_frame(tables, lambda table: [table], tables.map(lambda table: table.schema).collect()[0])


def _in_schema(schema: pa.Schema, encoded: Collection[str], tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    def converted(cells: pa.ChunkedArray, field: pa.Field) -> pa.ChunkedArray:
        as_it_is = field.name in encoded and plain_type(cells.type) == field.type
        return cells if as_it_is else cells.cast(field.type, safe=not pa.types.is_floating(field.type))

    for table in tables:
        yield pa.table([converted(table[field.name], field) for field in schema], schema.names)


def frame_of(backend: Backend, table: pa.Table, metadata: Metadata | None = None) -> Any:
    """A frame of a table that is on the driver."""
    table = table.combine_chunks()
    return to_frame(Sharded(backend, 1), lambda _: [table], table.schema, metadata)


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type with no dictionary in it, as Spark takes it."""
    if pa.types.is_list(kind):
        return pa.list_(plain_type(kind.value_type))
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _converts_exactly(own: pa.DataType, wanted: pa.DataType) -> bool:
    """Whether Arrow's conversion is sure to be the back end's."""
    return own == wanted or (
        pa.types.is_floating(wanted) and pa.types.is_primitive(own) and not pa.types.is_temporal(own)
    )
