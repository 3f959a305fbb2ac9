"""The back end that runs every block in this process, one after another, with no JVM."""

import json
import pickle
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import Row
from pyspark.sql.types import StructType

from recsys_spark.engine.backend import Backend, Metadata, Stage, Stored
from recsys_spark.engine.classic.arrow import arrow_schema, spark_schema
from recsys_spark.store.arrow import arrow_path
from recsys_spark.store.files import PathLike, StoragePath, data_files


@dataclass(frozen=True, eq=False)
class LocalFrame:
    """An Arrow table where a Spark DataFrame would be, which is read with the same calls."""

    backend: "InProcess"
    table: pa.Table
    metadata: Metadata = field(default_factory=dict)

    @property
    def columns(self) -> list[str]:
        return self.table.column_names

    def count(self) -> int:
        return len(self.table)

    def collect(self) -> list[Any]:
        """The rows, as PySpark's `Row`s."""

        def converted(value: Any) -> Any:
            if isinstance(value, dict):
                return Row(**{name: converted(each) for name, each in value.items()})
            return list(map(converted, value)) if isinstance(value, list) else value

        return converted(self.table.to_pylist())

    def toPandas(self) -> Any:
        return self.table.to_pandas()


class _Values(Stored):
    """Each block's value. Unless it `is_shared`, it is kept as bytes, so that a read copies it as on a cluster."""

    def __init__(self, compute: Callable[[], Sequence[Any]], is_stream: bool, is_shared: bool) -> None:
        super().__init__()
        self.is_stream, self._is_shared = is_stream, is_shared
        self._kept: Callable[[], Sequence[Any]] | None = cache(
            compute if is_shared else lambda: list(map(pickle.dumps, compute()))
        )

    def read(self, block: int) -> Any:
        if self._kept is None:
            raise RuntimeError("A plan reads a checkpoint that has been released.")
        value = self._kept()[block] if self._is_shared else pickle.loads(self._kept()[block])
        return iter(value) if self.is_stream else value

    def release(self) -> None:
        self._kept = None


@dataclass(eq=False)
class InProcess(Backend):
    """It gives the results of Spark's back end. The settings decide only how the work is cut."""

    slots: int = 1
    task_bytes: float = 2**30
    fixed_blocks: int | None = None
    shares_memory: bool = False

    def exchange(self, stage: Stage, blocks: int) -> Stored:
        def deliver() -> list[list[Any]]:
            inboxes: list[list[Any]] = [[] for _ in range(blocks)]
            for pairs in self.collect(stage):
                for block, message in pairs:
                    inboxes[block].append(message)
            return inboxes

        return _Values(deliver, True, self.shares_memory)

    def checkpoint(self, stage: Stage, report: Callable[[Any], Any]) -> tuple[Stored, list[Any]]:
        values = self.collect(stage)
        return _Values(lambda: values, False, self.shares_memory), list(map(report, values))

    def collect(self, stage: Stage) -> list[Any]:
        inputs: Any = stage.inputs
        return [
            stage.program.run(block, {each.tag: each.read(block) for each in inputs})
            for block in range(stage.blocks)
        ]

    def schema_of(self, frame: LocalFrame, names: Sequence[str]) -> pa.Schema:
        return frame.table.select(names).schema

    def metadata_of(self, frame: LocalFrame, name: str) -> Mapping[str, Any]:
        return frame.metadata.get(name, {})

    def from_frame(self, frame: LocalFrame, schema: pa.Schema) -> tuple[Stored, int]:
        table = frame.table.select(schema.names).cast(schema, safe=False)
        return _Values(lambda: [[table] if len(table) else []], True, self.shares_memory), 1

    def to_frame(self, stage: Stage, schema: pa.Schema, metadata: Metadata) -> LocalFrame:
        tables = [table for own in self.collect(stage) for table in own]
        return LocalFrame(self, pa.concat_tables([schema.empty_table(), *tables]), metadata)

    def where(self, frame: LocalFrame, condition: str) -> LocalFrame:
        from recsys_spark.engine.conditions import rows_where  # slow to import, and seldom needed

        return LocalFrame(self, rows_where(frame.table, condition), frame.metadata)

    def fault_in_condition(self, error: Exception) -> str | None:
        from recsys_spark.engine.conditions import FAULTS

        return str(error).splitlines()[0] if isinstance(error, FAULTS) else None

    def path(self, path: PathLike) -> StoragePath:
        return arrow_path(path)

    def write_parquet(self, frame: LocalFrame, folder: StoragePath) -> str:
        types, file = spark_schema(frame.table.schema, frame.metadata), pa.BufferOutputStream()
        pq.write_table(frame.table.cast(arrow_schema(types)), file, write_page_checksum=True)
        (folder / "part-00000.snappy.parquet").write_bytes(file.getvalue().to_pybytes())
        (folder / "_SUCCESS").write_bytes(b"")
        return types.json()

    def read_parquet(self, folder: StoragePath, schema: str) -> LocalFrame:
        types = StructType.fromJson(json.loads(schema))
        empty = arrow_schema(types).empty_table()

        def part(file: StoragePath) -> pa.Table:
            content = pa.BufferReader(file.read_bytes())
            parquet = pq.ParquetFile(
                content, coerce_int96_timestamp_unit="us", page_checksum_verification=True
            )
            return parquet.read().cast(empty.schema)

        metadata = {column.name: column.metadata for column in types if column.metadata}
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            return LocalFrame(self, pa.concat_tables([empty, *pool.map(part, data_files(folder))]), metadata)
