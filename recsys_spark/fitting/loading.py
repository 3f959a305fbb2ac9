"""Reading a saved model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from pyspark.sql import SparkSession

from recsys_spark.blocks import keyed
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.decoding import Log, to_entries
from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.blocks.packed_frames import repacked, saved_blocks
from recsys_spark.blocks.packing import Layout, pack_by_user
from recsys_spark.blocks.sizing import Shape
from recsys_spark.engine.backend import Backend
from recsys_spark.engine.frames import Batches, Frame, backend_of, read_frame
from recsys_spark.engine.plan import Sharded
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
    users: Batches
    items: Batches
    layout: Layout
    blocks: int  # to load it in

    @classmethod
    def at(cls, backend: Backend, path: PathLike) -> "SavedModel":
        document, frames, revision = read_model(backend, path)
        try:
            is_old = document["format_version"] == 1
            manifest = Manifest.from_json(migration.migrated(document) if is_old else document, methods())
            users, items = (read_frame(frames[side], *frames[side].columns) for side in ("users", "items"))
            if is_old:
                users = users.map(partial(migration.migrated_users, needed=manifest.scorer.columns.users))
                items = items.map(migration.migrated_items)
            manifest.scorer.check_columns(users.schema.names, items.schema.names)
            rows = replace(
                Log.of(frames["interactions"]), negatives="returns" if manifest.nets_returns else None
            )
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"The model at {path} is damaged: model.json lacks or garbles {error}."
            ) from None
        summary, layout = manifest.data, rows.layout(manifest.data.kind)
        shape = Shape(summary.users, summary.items, summary.ratings, layout.timed)
        return cls(
            path,
            revision,
            manifest,
            frames,
            users,
            items,
            layout,
            shape.blocks(backend, manifest.method.width),
        )

    def loaded(self, pack: Callable[[], RatingMatrix], lazy: bool) -> Model[Recommender]:
        manifest, blocks, frames = self.manifest, self.blocks, self.frames
        assert isinstance(manifest.method, Recommender)
        with kept_unless_failing() as storage, reading_tables(self.path):
            ratings = pack if lazy else pack()
            users, items = (keyed.distribute(rows, blocks) for rows in (self.users, self.items))
            trained = Trained(
                manifest.method, manifest.scorer, users.map(Tables, items).checkpoint(), manifest.details
            )
            inputs = Inputs(batches=manifest.batches, revision=self.revision)
            if "item_file" in frames:
                inputs = replace(inputs, item_file=ItemFile.read(frames["item_file"], blocks).stored())
            if manifest.segments:
                rows = read_frame(frames["user_file"], *frames["user_file"].columns)
                inputs = replace(
                    inputs, user_file=UserFile(manifest.segments, keyed.distribute(rows, blocks).checkpoint())
                )
        method = manifest.method.unresolved()
        return method.model_class(method, trained, manifest.fallback, ratings, manifest.data, inputs, storage)

    def events(self) -> Sharded[list[Block]]:
        """The interactions, in blocks of whole users that are not yet those of the loaded model."""
        if self.manifest.blocks:
            return saved_blocks(self.frames["interactions"], self.blocks)
        return self._packed("interactions").map(lambda block: [block])

    def unrated(self) -> Sharded[Block] | None:
        return self._packed("unrated") if "unrated" in self.frames else None

    def ratings(self) -> RatingMatrix:
        with reading_tables(self.path):
            events = repacked(self.events(), self.manifest.blocks or self.blocks, self.layout)
            return RatingMatrix(events, self.layout, self.manifest.data.kind, unrated=self.unrated())

    def _packed(self, table: str) -> Sharded[Block]:
        rows = Log.of(self.frames[table])
        return pack_by_user(rows.batches.tables.map(to_entries), rows.layout(), self.blocks)
