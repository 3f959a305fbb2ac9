"""The one pass over a log: its rows become `Entries`, and statistics of them are taken."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import ids
from recsys_spark.blocks.block import Entries, Repeats
from recsys_spark.blocks.packing import Layout
from recsys_spark.blocks.sizing import Shape
from recsys_spark.engine.frames import Batches, Frame, metadata_of, read_frame, require_columns, type_of
from recsys_spark.errors import InputError, NoRatings, option
from recsys_spark.ingest.kinds import Kind, infer_kind
from recsys_spark.ingest.unrated import unrated_pairs

_SKETCH = 256  # the smallest hashes kept, which give a distinct count to about 6%

# What a count below 0 stands for. A return is netted against the purchases; a dislike stays in the matrix.
Negatives = Literal["returns", "dislikes"]


@dataclass(frozen=True)
class Log:
    """The rows of a frame of user, item[, rating][, time], and what its metadata says of the ratings."""

    batches: Batches
    kind: Kind | None = None
    negatives: Negatives | None = None
    has_ratings: bool = True  # or else each row counts as 1
    unrated: Frame | None = None  # the pairs of further rows, which have no rating

    @classmethod
    def of(cls, frame: Frame, *only: str) -> "Log":
        """A rating or a time that cannot be converted becomes null. `only` names the columns to read."""
        require_columns(frame, "user", "item")
        names = [name for name in only or ("user", "item", "rating", "time") if name in frame.columns]
        types = {"rating": pa.float32()}
        if "time" in names:
            types["time"] = _time_type(type_of(frame, "time"))
        batches = read_frame(frame, *names, types=types, encoded=("user", "item"))
        if "rating" not in names:
            return cls(batches, "counts", has_ratings=False)
        facts = metadata_of(frame, "rating")
        return cls(
            batches,
            facts.get("kind"),
            facts.get("negatives"),
            not facts.get("absent"),
            unrated_pairs.get(frame),
        )

    @staticmethod
    def metadata(kind: Kind, repeats: Repeats) -> dict[str, str]:
        """The metadata of a rating column that is to be packed again as it was."""
        negatives = {"sum": {"negatives": "dislikes"}, "net": {"negatives": "returns"}}
        return {"kind": kind, **negatives.get(repeats, {})}

    def rated(self, value: float) -> "Log":
        """The log with this rating in every row."""

        def with_rating(table: pa.Table) -> pa.Table:
            others = table.select([name for name in table.column_names if name != "rating"])
            return others.append_column("rating", pa.array(np.full(len(table), value, np.float32)))

        return replace(self, batches=self.batches.map(with_rating), kind=None, has_ratings=True)

    def layout(self, kind: Kind = "ratings") -> Layout:
        schema = self.batches.schema
        repeats: Repeats = "latest" if kind == "ratings" else "net" if self.negatives == "returns" else "sum"
        return Layout(schema.field("user").type, schema.field("item").type, "time" in schema.names, repeats)


def _time_type(own: pa.DataType) -> pa.DataType:
    """Numbers are taken for seconds as they are, and anything else for a date."""
    if pa.types.is_integer(own) or pa.types.is_floating(own) or pa.types.is_decimal(own):
        return pa.float64()
    return pa.timestamp("us", "UTC")


def to_entries(tables: Iterable[pa.Table]) -> Iterator[Entries]:
    for table in tables:
        (users, rows), (items, columns) = ids.encode(table["user"]), ids.encode(table["item"])
        rated, timed = "rating" in table.column_names, "time" in table.column_names
        values = _numbers(table["rating"]) if rated else np.ones(len(table), np.float32)
        times = np.nan_to_num(_seconds(table["time"]), nan=-np.inf, copy=False) if timed else None
        yield Entries(users, items, rows, columns, values, times)


def _seconds(times: pa.ChunkedArray) -> np.ndarray:
    if pa.types.is_timestamp(times.type):
        return _numbers(times.cast(pa.int64())) / 1e6
    return _numbers(times)


def _numbers(column: pa.ChunkedArray) -> np.ndarray:
    return np.concatenate([chunk.to_numpy(zero_copy_only=False) for chunk in column.chunks])


@dataclass(frozen=True)
class LogStatistics:
    """These say enough about some entries to refuse them, or to size the blocks for them."""

    rows: int
    without_id: int
    without_value: int
    low: float
    high: float
    total: float
    whole: bool
    user_sketch: np.ndarray
    item_sketch: np.ndarray

    @classmethod
    def of(cls, entries: Entries) -> "LogStatistics":
        values = entries.values
        finite = np.isfinite(values)
        known = values if finite.all() else values[finite]
        return cls(
            rows=len(values),
            without_id=_missing(entries.row_ids, entries.rows)
            + _missing(entries.column_ids, entries.columns),
            without_value=len(values) - len(known),
            low=float(known.min(initial=np.inf)),
            high=float(known.max(initial=-np.inf)),
            total=float(known.sum(dtype=np.float64)),
            whole=bool((known == np.rint(known)).all()),
            user_sketch=np.sort(ids.hashes(entries.row_ids))[:_SKETCH].copy(),
            item_sketch=np.sort(ids.hashes(entries.column_ids))[:_SKETCH].copy(),
        )

    def __add__(self, other: "LogStatistics") -> "LogStatistics":
        return LogStatistics(
            self.rows + other.rows,
            self.without_id + other.without_id,
            self.without_value + other.without_value,
            min(self.low, other.low),
            max(self.high, other.high),
            self.total + other.total,
            self.whole and other.whole,
            np.union1d(self.user_sketch, other.user_sketch)[:_SKETCH],
            np.union1d(self.item_sketch, other.item_sketch)[:_SKETCH],
        )

    @property
    def shape(self) -> Shape:
        return Shape(_distinct(self.user_sketch), _distinct(self.item_sketch), self.rows)

    def settle_kind(self, declared: Kind | None, negatives: Negatives | None) -> Kind:
        """What the values are, once they are known to be usable."""
        if self.rows == 0:
            raise NoRatings("There are no ratings: the table is empty.")
        if self.without_id:
            raise InputError(f"{self.without_id:,} user or item ids are null. Drop those rows first.")
        if self.without_value:
            raise InputError(
                f"{self.without_value:,} ratings are null, NaN, infinite or not numbers. Drop those rows first."
            )
        if declared == "counts" and self.low < 0 and not negatives:
            raise InputError(
                f"Counts cannot be negative, and one is {self.low:g}. Try {option('kind', 'ratings')}."
            )
        return declared or infer_kind(self.low, self.high, self.total / self.rows, self.whole)


def _missing(dictionary: pa.Array, codes: np.ndarray) -> int:
    missing = dictionary.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
    return int(missing[codes].sum()) if missing.any() else 0


def _distinct(sketch: np.ndarray) -> float:
    return len(sketch) if len(sketch) < _SKETCH else (_SKETCH - 1) * 2.0**64 / float(sketch[-1])
