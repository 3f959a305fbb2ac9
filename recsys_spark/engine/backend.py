"""What a back end must do to run a plan."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import pyarrow as pa

from recsys_spark.store.files import PathLike, StoragePath

BLOCK_NUMBER = 0  # the tag of the value that every program is given with its block's data
_tags = count(secrets.randbits(63) + 1)

Metadata = Mapping[str, Mapping[str, Any]]  # plain JSON for some columns of a frame, by their names


def new_tag() -> int:
    """A name for one distributed value."""
    return next(_tags)


def no_report(_: object) -> None:
    """The report of a checkpoint that has nothing to tell, which a back end need not fetch."""


class Stored:
    """Data that a back end can supply to each block: a checkpoint, an exchange's messages, or a frame's rows."""

    is_stream = False  # a block gets an iterator, which one step may read

    def __init__(self) -> None:
        self.tag = new_tag()

    def release(self) -> None:
        """Free the storage now. Otherwise it is freed once no plan leads back to it."""


@dataclass(frozen=True)
class Program:
    """The steps that one block runs between two exchanges. Each makes a tagged value from earlier ones."""

    steps: tuple[tuple[int, Callable[..., Any], tuple[int, ...]], ...]
    result: int

    def run(self, block: int, inputs: dict[int, Any]) -> Any:
        """Compute the result, and drop each of the `inputs` after its last use."""
        values, last_use = inputs, {source: tag for tag, _, sources in self.steps for source in sources}
        values[BLOCK_NUMBER] = block
        for tag, function, sources in self.steps:
            values[tag] = function(*(values[source] for source in sources))
            for source in sources:
                if last_use[source] == tag:
                    values.pop(source, None)
        return values[self.result]


@dataclass(frozen=True)
class Stage:
    """A program, and the stored data that each of `blocks` blocks runs it on."""

    inputs: tuple[Stored, ...]
    program: Program
    blocks: int

    def then(self, function: Callable[..., Any], numbered: bool = False) -> "Stage":
        """The stage with one more step, on its result and, if `numbered`, on the block's number."""
        step = new_tag(), function, (self.program.result, *[BLOCK_NUMBER] * numbered)
        return replace(self, program=Program((*self.program.steps, step), step[0]))


class Backend(ABC):
    """Runs stages. Every read of stored data gives a fresh copy, which a step is free to change."""

    shares_memory = False  # whether a read gives the stored value itself instead, which suits only scoring
    step_bytes = 1 << 27  # the most of the driver's data that each of many steps may carry to the blocks

    @property
    @abstractmethod
    def slots(self) -> int:
        """The number of tasks that can run at once."""

    @property
    @abstractmethod
    def task_bytes(self) -> float:
        """The memory that one task's arrays may take."""

    @property
    @abstractmethod
    def fixed_blocks(self) -> int | None:
        """The number of blocks that the caller has asked for, if any."""

    @abstractmethod
    def exchange(self, stage: Stage, blocks: int) -> Stored:
        """Deliver the (block, message) pairs that the stage yields, as a stream in each of `blocks` blocks."""

    def broadcast(self, stage: Stage) -> Stored:
        """Deliver every message that the stage yields to every block, as a stream."""
        blocks = stage.blocks

        def to_all(messages: Iterable[Any]) -> Iterator[tuple[int, Any]]:
            return ((block, message) for message in messages for block in range(blocks))

        return self.exchange(stage.then(to_all), blocks)

    @abstractmethod
    def checkpoint(self, stage: Stage, report: Callable[[Any], Any]) -> tuple[Stored, list[Any]]:
        """Run the stage now and store its results. Also return `report` of each block's result."""

    @abstractmethod
    def collect(self, stage: Stage) -> list[Any]:
        """Run the stage now, and return each block's result."""

    @abstractmethod
    def schema_of(self, frame: Any, names: Sequence[str]) -> pa.Schema:
        """The Arrow types of these columns of a frame."""

    @abstractmethod
    def metadata_of(self, frame: Any, name: str) -> Mapping[str, Any]:
        """What is recorded about a column of a frame, such as the kind of a rating."""

    @abstractmethod
    def from_frame(self, frame: Any, schema: pa.Schema) -> tuple[Stored, int]:
        """The schema's columns as a stream of Arrow tables in each partition, and the number of partitions.

        The columns are converted to the schema's types, and a value that does not convert becomes null.
        The number may be nominal, so a stage on the stream can give more results than that, or fewer.
        """

    @abstractmethod
    def to_frame(self, stage: Stage, schema: pa.Schema, metadata: Metadata) -> Any:
        """A frame of the Arrow tables that the stage yields, which all have this schema."""

    @abstractmethod
    def where(self, frame: Any, condition: str) -> Any:
        """The frame's rows for which a condition in Spark SQL is true."""

    @abstractmethod
    def fault_in_condition(self, error: Exception) -> str | None:
        """What an error of `where`, or of reading its result, says is wrong with the condition, if anything."""

    @abstractmethod
    def path(self, path: PathLike) -> StoragePath:
        """The path on the file system that this back end reads it with."""

    @abstractmethod
    def write_parquet(self, frame: Any, folder: StoragePath) -> str:
        """Write a frame to a new folder of Parquet files, and return its schema in Spark's JSON."""

    @abstractmethod
    def read_parquet(self, folder: StoragePath, schema: str) -> Any:
        """The frame that `write_parquet` wrote, on this back end or on any other."""
