"""Stages as `mapInArrow` over DataFrames of byte chunks."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import Any, cast

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from recsys_spark.engine.backend import Metadata, Stage, Stored, no_report
from recsys_spark.engine.chunks import from_chunks
from recsys_spark.engine.classic import arrow
from recsys_spark.engine.connect import server
from recsys_spark.engine.connect.rows import ROWS, by_block, run_blocks, run_partition, signed, to_rows
from recsys_spark.engine.connect.stored import Checkpoint, FrameRows, Messages, OnServer
from recsys_spark.engine.connect.tuning import FOR_CHUNKS, FOR_FRAMES, tuned
from recsys_spark.engine.settings import TASK_MEMORY, positive_setting
from recsys_spark.engine.spark import SparkBackend
from recsys_spark.engine.worker import Task
from recsys_spark.store.connect import check_on_server, connect_path
from recsys_spark.store.files import PathLike, StoragePath, data_files

_RESULT = 0  # the tag of what goes to the client


class SparkConnect(SparkBackend):
    """A block is the rows that carry its number. A stage shuffles the union of its inputs by that number."""

    step_bytes = 0  # a large step stays on the server until the session ends

    @property
    def slots(self) -> int:
        return server.task_slots(self.spark)

    @property
    def task_bytes(self) -> float:
        return (positive_setting(self.spark, TASK_MEMORY) or server.task_mb(self.spark)) * 2**20

    def exchange(self, stage: Stage, blocks: int) -> Stored:
        def send(tag: int) -> DataFrame:
            def rows(pairs: Iterable[tuple[int, Any]]) -> Iterator[pa.RecordBatch]:
                return to_rows((block, tag, message) for block, message in pairs)

            return self._mapped(stage.then(rows))

        return Messages(self.spark, _read_by(stage), send)

    def checkpoint(self, stage: Stage, report: Callable[[Any], Any]) -> tuple[Stored, list[Any]]:
        _read_by(stage)
        stored = Checkpoint()
        tag = stored.tag

        def rows(value: Any, block: int) -> Iterator[pa.RecordBatch]:
            yield from to_rows([(block, tag, value)])
            yield from to_rows([(block, _RESULT, report(value))])

        with tuned(self.spark, _settings_for(stage)):
            stored.hold(self.spark, self._mapped(stage.then(rows, numbered=True)))
        if report is no_report and not _reads_frame(stage):
            return stored, [None] * stage.blocks
        if reports := _collected(stored.rows().where(f"tag = {_RESULT}")):
            return stored, reports
        stored.release()
        return self.checkpoint(self._with_a_partition(stage), report)

    def collect(self, stage: Stage) -> list[Any]:
        _read_by(stage)
        results = stage.then(lambda value, block: to_rows([(block, _RESULT, value)]), numbered=True)
        with tuned(self.spark, _settings_for(stage)):
            values = _collected(self._mapped(results))
        return values or self.collect(self._with_a_partition(stage))

    def from_frame(self, frame: DataFrame, schema: pa.Schema) -> tuple[Stored, int]:
        """A client cannot ask how many partitions a frame has, so the number is nominal."""
        return FrameRows(arrow.selected(frame, schema), schema), self.slots

    def to_frame(self, stage: Stage, schema: pa.Schema, metadata: Metadata) -> DataFrame:
        inputs = _read_by(stage)
        frame = self._mapped(stage.then(arrow.as_batches), arrow.spark_schema(schema, metadata))
        for stored in inputs:
            stored.outlive_plans()
        return frame

    def path(self, path: PathLike) -> StoragePath:
        return connect_path(self.spark, path)

    def read_parquet(self, folder: StoragePath, schema: str) -> DataFrame:
        check_on_server(self.spark, {file: file.size() for file in data_files(folder)})
        return super().read_parquet(folder, schema)

    def _mapped(self, stage: Stage, types: StructType = ROWS) -> DataFrame:
        """A DataFrame of the Arrow batches that the stage's result yields."""
        server.check_server(self.spark)
        inputs: Any = sorted(stage.inputs, key=lambda stored: stored.is_stream)
        if _reads_frame(stage):
            (source,) = inputs
            task = Task(stage.program, [(source.tag, True, partial(arrow.as_tables, source.schema))])
            return source.rows().mapInArrow(partial(run_partition, server.shipped(self.spark, task)), types)
        task = Task(stage.program, [(stored.tag, stored.is_stream, None) for stored in inputs])
        run = partial(run_blocks, server.shipped(self.spark, task))
        return self._gathered(inputs, stage.blocks).mapInArrow(run, types)

    def _gathered(self, inputs: list[OnServer], blocks: int) -> DataFrame:
        """The inputs' rows, with those of one block together and in the order of the inputs."""
        if not inputs:
            return self._empty_blocks(blocks, partitions=blocks)
        checkpoints = [stored for stored in inputs if isinstance(stored, Checkpoint)]
        frames = [stored.rows().where(f"tag != {_RESULT}") for stored in inputs]
        if len(inputs) == len(checkpoints) == 1 and checkpoints[0].keeps_partitions:
            return frames[0]
        if not checkpoints:  # a block that gets no message must run too
            frames.append(self._empty_blocks(blocks, partitions=1))
        if blocks == 1 and len(inputs) == len(checkpoints):
            rows = _union(frames).coalesce(1)
        else:
            rows = self._shuffled(frames, blocks)
        tags = _longs(signed(stored.tag) for stored in inputs)
        return rows.sortWithinPartitions("block", F.expr(f"array_position({tags}, tag)")).to(ROWS)

    def _shuffled(self, frames: list[DataFrame], blocks: int) -> DataFrame:
        """The union of the frames, in a partition for each block.

        Where a union keeps its inputs' partitioning, Spark drops the last shuffle. A checkpoint is then
        shuffled once in a query, however many of its stages read it.
        """
        key = f"{_longs(server.partition_keys(self.spark, blocks))}[block % {blocks}] AS key"
        keyed = [frame.selectExpr("*", key) for frame in frames]
        if server.unites_partitions(self.spark):
            keyed = [frame.repartition(blocks, "key") for frame in keyed]
        return _union(keyed).repartition(blocks, "key")

    def _empty_blocks(self, blocks: int, partitions: int) -> DataFrame:
        """A row with no chunk for each block."""
        numbers = self.spark.range(0, blocks, 1, partitions)
        return numbers.selectExpr("int(id) AS block", "bigint(NULL) AS tag", "binary(NULL) AS chunk").to(ROWS)

    def _with_a_partition(self, stage: Stage) -> Stage:
        """A frame with no partition gives no result, so the stage is run once on no rows."""
        assert _reads_frame(stage), "A checkpoint has lost its rows."
        no_rows = stage.inputs[0].tag, tuple, ()
        return Stage((), replace(stage.program, steps=(no_rows, *stage.program.steps)), 1)


def _read_by(stage: Stage) -> tuple[OnServer, ...]:
    """The stage's inputs, each of which now has one more reader."""
    inputs = cast(tuple[OnServer, ...], stage.inputs)
    for stored in inputs:
        stored.add_reader()
    return inputs


def _reads_frame(stage: Stage) -> bool:
    return any(isinstance(stored, FrameRows) for stored in stage.inputs)


def _settings_for(stage: Stage) -> dict[str, str]:
    """One block is too little work to repay the calls that change a setting."""
    return FOR_FRAMES if _reads_frame(stage) else FOR_CHUNKS if stage.blocks > 1 else {}


def _collected(rows: DataFrame) -> list[Any]:
    """The one value of each block, in order of block."""
    batches = rows.toArrow().to_batches()
    chunks: dict[int, list[Any]] = {}
    for block, own in by_block(batches):
        chunks.setdefault(block, []).extend(own)
    return [value for block in sorted(chunks) for _, value in from_chunks(chunks[block])]


def _union(frames: list[DataFrame]) -> DataFrame:
    return reduce(lambda one, other: one.union(other), frames)


def _longs(numbers: Iterable[int]) -> str:
    return f"array({', '.join(f'{number}L' for number in numbers)})"
