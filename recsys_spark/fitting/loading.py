"""Reading a saved model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from pyspark.sql import SparkSession

from recsys_spark.blocks import keyed
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.decoding import Log, to_entries
from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.blocks.packed_frames import as_block, is_packed, unpacked, unpacked_by_id
from recsys_spark.blocks.packing import Layout, pack_by_user
from recsys_spark.blocks.sizing import Shape
from recsys_spark.engine.backend import Backend
from recsys_spark.engine.frames import Batches, Frame, backend_of, read_frame
from recsys_spark.engine.plan import Sharded, meanwhile
from recsys_spark.engine.scope import kept_unless_failing
from recsys_spark.errors import InputError
from recsys_spark.fitting import migration
from recsys_spark.fitting.inputs import Inputs
from recsys_spark.fitting.method import Trained
from recsys_spark.fitting.model import Model
from recsys_spark.fitting.model_format import Manifest
from recsys_spark.fitting.recommender import Recommender
from recsys_spark.fitting.specs import methods
from recsys_spark.fitting.user_file import UserFile
from recsys_spark.scoring.fitted import Tables
from recsys_spark.scoring.item_file import ItemFile
from recsys_spark.store.files import PathLike
from recsys_spark.store.models import Revision, read_model, reading_tables


def load(spark: SparkSession | Backend, path: PathLike, *, lazy: bool = False) -> Model[Recommender]:
    """Read a saved model into Spark's storage.

    Args:
        spark: The session to load it in.
        path: The model's folder, or that of a `run`. Any earlier version may have saved it.
        lazy: Whether to read its interactions only when something needs them. Its files must stay until then.

    Returns:
        The model, which holds Spark's storage until it is closed.

    Example:
        >>> rs.load(spark, "out/model").recommend(users=["u1", "u2"]).show()
    """
    saved = SavedModel.at(backend_of(spark), path)
    return saved.loaded(saved.ratings, lazy)


@dataclass(frozen=True)
class SavedModel:
    """A model's manifest and its tables, of which no row has been read."""

    path: PathLike
    revision: Revision
    manifest: Manifest
    frames: dict[str, Frame]
    tables: Sharded[Tables]
    layout: Layout

    @classmethod
    def at(cls, backend: Backend, path: PathLike) -> "SavedModel":
        document, frames, revision = read_model(backend, path)
        try:
            is_old = document["format_version"] == 1
            manifest = Manifest.from_json(migration.migrated(document) if is_old else document, methods())
            summary, rows = manifest.data, Log.of(frames["interactions"])
            layout = replace(rows, negatives="returns" if manifest.nets_returns else None).layout(
                summary.kind
            )
            shape = Shape(summary.users, summary.items, summary.ratings, layout.timed)
            tables = _tables(frames, manifest, shape.blocks(backend, manifest.method.width), is_old)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"The model at {path} is damaged: model.json lacks or garbles {error}."
            ) from None
        return cls(path, revision, manifest, frames, tables, layout)

    def loaded(self, pack: Callable[[], RatingMatrix], lazy: bool) -> Model[Recommender]:
        """`pack` gives the interactions: now, or if it is `lazy`, once they are needed."""
        manifest, method = self.manifest, self.manifest.method.unresolved()
        assert isinstance(method, Recommender)
        with kept_unless_failing() as storage, reading_tables(self.path):
            with meanwhile(lambda: (self.tables.checkpoint(), self._inputs())) as reading:
                ratings = pack if lazy else pack()
            tables, inputs = reading.result()
        trained = Trained(manifest.method, manifest.scorer, tables, manifest.details)
        return method.model_class(method, trained, manifest.fallback, ratings, manifest.data, inputs, storage)

    def events(self) -> Sharded[list[Block]]:
        """The interactions, in blocks of whole users that are not yet those of the loaded model."""
        if not is_packed(frame := self.frames["interactions"]):
            return self._by_user(frame).map(lambda block: [block])
        return unpacked(frame, self.tables.blocks).map(lambda rows: list(map(as_block, rows)))

    def unrated(self) -> Sharded[Block] | None:
        return self._by_user(self.frames["unrated"]) if "unrated" in self.frames else None

    def ratings(self) -> RatingMatrix:
        saved, blocks = self.events(), self.tables.blocks
        if self.manifest.blocks in (None, blocks):
            events = saved.map(lambda own: own[0])
        else:
            events = pack_by_user(saved.map(lambda own: map(Block.entries, own)), self.layout, blocks)
        with reading_tables(self.path):
            return RatingMatrix(events, self.layout, self.manifest.data.kind, unrated=self.unrated())

    def _inputs(self) -> Inputs:
        frames, segments, blocks = self.frames, self.manifest.segments, self.tables.blocks
        item_file = ItemFile.read(frames["item_file"], blocks).stored() if "item_file" in frames else None
        user_file = None
        if segments:
            user_file = UserFile(segments, keyed.distribute(_rows(frames["user_file"]), blocks).checkpoint())
        return Inputs(item_file, user_file, self.manifest.batches, self.revision)

    def _by_user(self, frame: Frame) -> Sharded[Block]:
        rows = Log.of(frame)
        return pack_by_user(rows.batches.tables.map(to_entries), rows.layout(), self.tables.blocks)


def _tables(frames: dict[str, Frame], manifest: Manifest, blocks: int, is_old: bool) -> Sharded[Tables]:
    sides = frames["users"], frames["items"]
    if manifest.blocks and is_packed(sides[0]):
        manifest.scorer.check_columns(*(frame.columns for frame in sides))
        of_users, of_items = (unpacked_by_id(frame, manifest.blocks, blocks) for frame in sides)
        return of_users.map(Tables, of_items)
    users, items = map(_rows, sides)
    if is_old:
        users = users.map(partial(migration.migrated_users, needed=manifest.scorer.columns.users))
        items = items.map(migration.migrated_items)
    manifest.scorer.check_columns(users.schema.names, items.schema.names)
    return keyed.distribute(users, blocks).map(Tables, keyed.distribute(items, blocks))


def _rows(frame: Frame) -> Batches:
    return read_frame(frame, *frame.columns)
