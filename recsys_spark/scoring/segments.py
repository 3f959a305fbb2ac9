"""Groups of users who share an attribute, such as a country or a band of ages."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.blocks import ids, keyed
from recsys_spark.errors import InputError, option
from recsys_spark.ingest.attributes import as_numbers, as_words

SEGMENTS = "segments"  # a column of users: the numbers of the segments that each is in
LIFTS = "segment_lifts"  # a column of items: the logarithm of how much more each segment likes it than all do


@dataclass(frozen=True, kw_only=True)
class Attribute:
    """A column of the user file, with a segment for each of its `values`, or between each two `edges`."""

    column: str
    values: tuple[str, ...] = ()
    edges: tuple[float, ...] = ()

    @property
    def size(self) -> int:
        return len(self.values) or len(self.edges) + 1

    def segment_of(self, cells: pa.ChunkedArray) -> np.ndarray:
        """Which of its segments each cell is in, or -1."""
        if self.values:
            return ids.positions(as_words(cells), pa.array(self.values))
        numbers = as_numbers(cells)
        return np.where(np.isnan(numbers), -1, np.searchsorted(self.edges, numbers))


@dataclass(frozen=True, kw_only=True)
class Segments:
    """All of a model's segments, numbered through its attributes."""

    attributes: tuple[Attribute, ...]

    @property
    def size(self) -> int:
        return sum(attribute.size for attribute in self.attributes)

    @property
    def owners(self) -> np.ndarray:
        """The number of each segment's attribute."""
        return np.repeat(np.arange(len(self.attributes)), [attribute.size for attribute in self.attributes])

    def of(self, described: pa.Table) -> pa.Table:
        """Each user's `id` and segments. A column that is missing or a value that is new gives none."""
        columns = {name.lower(): name for name in described.column_names}
        if not any(attribute.column.lower() in columns for attribute in self.attributes):
            names = ", ".join(attribute.column for attribute in self.attributes)
            raise InputError(f"{option('user_info')} has none of the columns that the model knows: {names}.")
        members = []
        for attribute in self.attributes:
            name = columns.get(attribute.column.lower())
            segment = attribute.segment_of(described[name]) if name else np.full(len(described), -1)
            members.append(segment[:, None] == np.arange(attribute.size))
        return memberships_table(described["id"], np.hstack(members))


def memberships_table(users: pa.ChunkedArray, is_member: np.ndarray) -> pa.Table:
    """`id` and `SEGMENTS`, from a row for each user and a column for each segment."""
    starts, segments = np.append(0, is_member.sum(axis=1).cumsum()), is_member.nonzero()[1].astype(np.int32)
    return pa.table({"id": users, SEGMENTS: keyed.lists(starts, segments)})


@dataclass(frozen=True)
class Memberships:
    """The segments of one block's users."""

    table: pa.Table  # `id` and `SEGMENTS`
    size: int  # the number of segments

    def has(self, users: pa.Array) -> np.ndarray:
        """Whether each user is in any segment."""
        return self.of(users).sum(axis=1) > 0

    def of(self, users: pa.Array) -> np.ndarray:
        """A row for each user, with a 1 for each segment that they are in."""
        listed = keyed.look_up(self.table, users)[SEGMENTS].combine_chunks()
        matrix = np.zeros((len(users), self.size), np.float32)
        matrix[pc.list_parent_indices(listed).to_numpy(), listed.flatten().to_numpy()] = 1
        return matrix


def lifts_of(items: pa.Table, segments: int) -> np.ndarray:
    """A row for each item, with a column for each of the model's segments, if it has any."""
    return keyed.matrix_of(items[LIFTS], segments) if segments else np.empty((len(items), 0), np.float32)
