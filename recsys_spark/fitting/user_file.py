"""A file of users' attributes: the segments that it divides them into, and what each segment likes."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.blocks import ids, keyed
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.keyed import Columns
from recsys_spark.blocks.matching import check_matches, check_spelling
from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.blocks.merging import with_ids_like
from recsys_spark.blocks.timeline import Decay
from recsys_spark.engine.frames import Batches, Frame, frame_of_tables, read_frame, type_of
from recsys_spark.engine.plan import Sharded
from recsys_spark.errors import InputError, option
from recsys_spark.fitting.popularity import Popularity
from recsys_spark.ingest.attributes import as_numbers, as_words, is_plain
from recsys_spark.kernels.hashing import uniform
from recsys_spark.kernels.products import times_dense
from recsys_spark.scoring.segments import LIFTS, Attribute, Memberships, Segments, memberships_table
from recsys_spark.scoring.users import Users

log = logging.getLogger(__name__)

_SAMPLED = 50_000  # users, from whom the segments are chosen
_LEAST_USERS = 5  # of a segment, so that no name or address of one person becomes one
_MOST_VALUES, _BANDS, _MOST_SEGMENTS = 24, 5, 64
_PACES = 4  # the half-life of a segment's tastes, which change more slowly than what is trending
_SEED = 7_000_003


@dataclass(frozen=True)
class UserFile:
    segments: Segments
    tables: Sharded[pa.Table]  # each user's `id` and segments, in the users' blocks

    @classmethod
    def learned(cls, frame: Frame, ratings: RatingMatrix) -> "UserFile":
        """With segments that are chosen from those of its users who are in the log."""
        described = keyed.distribute(_read(frame, ratings.layout.user), ratings.blocks).checkpoint()
        known = ratings.by_user.map(attrgetter("row_ids"))
        if not check_matches(described.map(keyed.ids_of), known, "user_info", "the log", strict=True):
            raise InputError(
                f"{option('user_info')} describes none of the log's users, so nothing can be learned from it."
            )

        share = _SAMPLED / ratings.summary.users

        def sample(table: pa.Table, among: pa.Array) -> pa.Table:
            rows = table.filter(ids.are_in(keyed.ids_of(table), among))
            return rows.filter(uniform(ids.hashes(keyed.ids_of(rows)), _SEED) < share)

        segments = _segments_of(pa.concat_tables(described.map(sample, known).collect()))
        return cls(segments, described.map(segments.of).checkpoint())

    def updated(self, frame: Frame) -> "UserFile":
        """With the rows of a newer file too, in the segments that there are. A column that it lacks stays."""
        segments, kind = self.segments, self.tables.map(lambda table: table["id"].type).collect()[0]
        newer = keyed.distribute(_read(frame, kind).map(segments.of), self.tables.blocks).checkpoint()
        check_spelling(
            newer.map(keyed.ids_of), self.tables.map(keyed.ids_of), f"the ids of {option('user_info')}"
        )
        given = {name.lower() for name in frame.columns}
        stays = np.array([each.column.lower() not in given for each in segments.attributes])[segments.owners]

        def merged(old: pa.Table, new: pa.Table) -> pa.Table:
            before, after = (Memberships(table, segments.size).of(keyed.ids_of(new)) for table in (old, new))
            changes = memberships_table(new["id"], after + before * stays > 0)
            return keyed.updated(old, changes, ids.union([keyed.ids_of(old), keyed.ids_of(new)])[0])

        return UserFile(segments, self.tables.map(merged, newer).checkpoint())

    def in_blocks(self, blocks: int) -> "UserFile":
        return UserFile(
            self.segments, keyed.redistribute(self.tables, blocks).map(keyed.in_order).checkpoint()
        )

    def frame(self) -> Any:
        return frame_of_tables(self.tables)

    @property
    def memberships(self) -> Sharded[Memberships]:
        return self.tables.map(partial(Memberships, size=self.segments.size))

    def described(self, users: Sharded[Users]) -> Sharded[Users]:
        return users.map(lambda own, memberships: replace(own, memberships=memberships), self.memberships)

    def lifts(self, ratings: RatingMatrix, popularity: Popularity) -> Sharded[pa.Table]:
        """For each item and segment, log((likes + k) / (the likes that its size would give it + k)).

        Each segment's k follows from how far its likes stray beyond chance (empirical Bayes), so an attribute
        that says nothing of taste changes nothing.
        """
        least = np.float32(ratings.summary.least_liked)
        decay = Decay(_PACES * popularity.half_life, ratings.summary.now) if popularity.half_life else None

        def count(block: Block, memberships: Memberships) -> Columns:
            votes = (block.cells.values >= least) * (decay(block) if decay else np.float32(1))
            likes = times_dense(
                block.cells.with_values(votes), memberships.of(block.row_ids), transposed=True
            )
            weights = {"votes": votes, "squares": votes * votes}
            sums = {name: block.cells.with_values(values).column_sums() for name, values in weights.items()}
            return sums | {str(n): own.astype(np.float32) for n, own in enumerate(likes.T)}

        counted = ratings.per_item(count, beside=[self.memberships])
        counted, totals = counted.checkpoint_and_report(lambda table: _likes_in(table).sum(axis=0))
        owners, total = self.segments.owners, np.sum(totals, axis=0)
        siblings = (owners[:, None] == owners).astype(float)
        chance = _Chance(siblings, total / (total @ siblings).clip(1e-30))
        excess, squares = counted.map(chance.moments).total()
        return counted.map(partial(chance.lifts, (excess / squares.clip(1e-30)).clip(1e-9)))


@dataclass(frozen=True)
class _Chance:
    """How the likes of an item would fall to the segments if those said nothing of taste."""

    siblings: np.ndarray  # 1 where two segments are of one attribute
    shares: np.ndarray  # each segment's, of the likes of all those of its attribute

    def moments(self, counted: pa.Table) -> np.ndarray:
        """For each segment, the two sums whose ratio is the variance of its true lifts."""
        likes, expected, dispersion = self._compared(counted)
        excess = (likes - expected) ** 2 - dispersion * expected
        return np.array([excess.sum(axis=0), (expected**2).sum(axis=0)])

    def lifts(self, variances: np.ndarray, counted: pa.Table) -> pa.Table:
        likes, expected, dispersion = self._compared(counted)
        pseudo = (dispersion / variances).clip(1e-9)
        return pa.table(
            {"id": counted["id"], LIFTS: keyed.vectors(np.log((likes + pseudo) / (expected + pseudo)))}
        )

    def _compared(self, counted: pa.Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The likes, those that chance would give, and the variance of those over their mean."""
        likes, votes = _likes_in(counted), keyed.numbers_of(counted, "votes").clip(1e-30)
        weight = keyed.numbers_of(counted, "squares") / votes
        return likes, likes @ self.siblings * self.shares, np.outer(weight, 1 - self.shares)


def _likes_in(counted: pa.Table) -> np.ndarray:
    return np.column_stack(
        [keyed.numbers_of(counted, name) for name in counted.column_names if name.isdecimal()]
    )


def _read(frame: Frame, id_type: pa.DataType) -> Batches:
    others = [name for name in frame.columns if name not in ("user", "id") and is_plain(type_of(frame, name))]
    return with_ids_like(read_frame(frame, "user", *others), user=id_type).renamed("id", *others)


def _segments_of(sample: pa.Table) -> Segments:
    """Attributes in the file's order, for as long as there is room."""
    attributes: list[Attribute] = []
    for name in sample.column_names[1:]:
        room = min(_MOST_SEGMENTS - sum(each.size for each in attributes), _MOST_VALUES)
        if attribute := _attribute(name, sample[name], room):
            attributes.append(attribute)
    if not attributes:
        raise InputError(
            f"{option('user_info')} has no column that divides the log's users into groups of {_LEAST_USERS} or more."
        )
    log.info(f"Segments of users: {', '.join(f'{each.size} by {each.column}' for each in attributes)}")
    return Segments(attributes=tuple(attributes))


def _attribute(name: str, cells: pa.ChunkedArray, room: int) -> Attribute | None:
    """Bands of equal size for a column of many numbers, and otherwise its commonest values."""
    words, numbers = as_words(cells).drop_null(), as_numbers(cells)
    counts = sorted((-row["counts"], row["values"]) for row in pc.value_counts(words).to_pylist())
    numbers = numbers[np.isfinite(numbers)]
    if len(counts) > 2 * _BANDS and len(numbers) >= 0.9 * len(words):
        bands = min(_BANDS, room, len(numbers) // _LEAST_USERS)
        edges = np.unique(np.quantile(numbers, np.arange(1, bands) / max(bands, 1), method="lower"))
        return Attribute(column=name, edges=tuple(edges.tolist())) if len(edges) else None
    values = tuple(value for count, value in counts[:room] if -count >= _LEAST_USERS)
    return Attribute(column=name, values=values) if len(values) > 1 else None
