"""A command is a `Job`: its fields are its arguments, its flags and its configuration keys."""

import posixpath
from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, get_args

from pydantic import BeforeValidator, Field

from recsys_spark.settings import Settings, split_ids
from recsys_spark.store.addresses import names_table, split_query

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


def _as_pairs(given: Any) -> list[str]:
    """Anything becomes text, since a validation error would show the value, which may be a password."""
    if isinstance(given, dict):
        return [f"{key}={value}" for key, value in given.items()]
    return [str(each) for each in given] if isinstance(given, list | tuple) else [str(given)]


# Marks a path, which in a configuration file is relative to that file.
Location = Annotated[str, "path", Field(min_length=1)]
Ids = Annotated[list[str], BeforeValidator(split_ids)]
Top = Annotated[int, Field(ge=1, le=10_000, description="The length of each list.")]
MODEL_HELP = "A method, with any settings: als:rank=64,iterations=10. `recsys-spark models` lists them."
USER_INFO_HELP = (
    "A file with a row of attributes for each user. A new user gets what is trending among the like."
)
WHERE_HELP = 'A condition in Spark SQL on the columns of the item file, such as "stock > 0".'
_SPARED = {
    "new": ("min_per_user", "min_per_item"),
    "test": ("min_per_user", "min_per_item", "since", "until"),
}


class Job(Settings):
    """Its docstring is the command's help."""

    name: ClassVar[str]
    arguments: ClassVar[tuple[str, ...]] = ()  # the fields given by position
    saves_model: ClassVar[bool] = False
    writes_folder: ClassVar[bool] = False  # of several results. Any other --out but a model is one table.
    reads: ClassVar[bool] = True  # whether it takes the reading options

    reading: dict[str, Any] = Field({}, repr=False)
    overwrite: bool = Field(
        False, description="Replace an earlier output of ours, once the new one is whole."
    )
    work_dir: Location | None = Field(
        None, description="A folder that all executors reach, for checkpoints. On a cluster: beside --out."
    )
    out_option: Annotated[list[str], BeforeValidator(_as_pairs)] = Field(
        [],
        repr=False,
        description="KEY=VALUE for --out table:NAME, or for --out jdbc:…, which needs dbtable=NAME. May be repeated.",
    )

    def prepare(self) -> None:
        """Refuse what can be refused before Spark starts."""

    @abstractmethod
    def execute(self, spark: "SparkSession") -> None: ...

    @classmethod
    def locations(cls) -> list[str]:
        fields = cls.model_fields.items()
        return [name for name, f in fields if "path" in f.metadata or Location in get_args(f.annotation)]

    @classmethod
    def writes_table(cls) -> bool:
        return "out" in cls.model_fields and not cls.saves_model and not cls.writes_folder

    @property
    def output(self) -> str | None:
        return getattr(self, "out", None)

    @property
    def works_in_place(self) -> bool:
        """Whether it is meant to replace its own input."""
        return False

    @property
    def inputs(self) -> list[str]:
        """The paths that writing the output must not destroy. A warm start may be replaced: it is read first."""
        paths = (
            getattr(self, name) for name in self.locations() if name not in ("out", "work_dir", "warm_start")
        )
        return [path for path in paths if path]

    def read_ratings(self, spark: "SparkSession", path: str, role: str = "", **defaults: Any) -> "DataFrame":
        """`role` names a second log, such as `test`. The filters that shape the training data spare it."""
        from recsys_spark.ingest.options import ReadOptions
        from recsys_spark.ingest.ratings import read_log

        options = {key: value for key, value in self.reading.items() if key not in _SPARED.get(role, ())}
        return read_log(
            spark, path, ReadOptions.of(defaults | options), self.rejects(role), is_whole=not role
        )

    def read_items(self, spark: "SparkSession", path: str | None) -> "DataFrame | None":
        from recsys_spark.ingest.items import read_items

        return read_items(spark, path, rejects=self.rejects("items"), **self.reading) if path else None

    def read_user_info(self, spark: "SparkSession", path: str | None) -> "DataFrame | None":
        from recsys_spark.ingest.items import read_user_info

        return read_user_info(spark, path, **self.side_options("user-info")) if path else None

    def titled(self, spark: "SparkSession", frame: "DataFrame", path: str | None) -> "DataFrame":
        """The frame with its items' titles from this file, in place of any that it has."""
        from recsys_spark.blocks.titles import with_titles

        return with_titles(frame, self.read_items(spark, path))

    def read_ids(self, spark: "SparkSession", path: str | None, column: Any) -> "DataFrame | None":
        from recsys_spark.ingest.id_lists import read_ids

        return read_ids(spark, path, column, **self.side_options(f"{column}-ids")) if path else None

    def side_options(self, role: str) -> dict[str, Any]:
        """The reading options that suit a list of ids too. Positions, like the rest, describe the log alone."""
        named = [key for key in ("user", "item") if not str(self.reading.get(key)).isdecimal()]
        options = {
            key: value for key, value in self.reading.items() if key in ("encoding", "bad_rows", *named)
        }
        return options | {"rejects": self.rejects(role)}

    def rejects(self, role: str = "") -> str:
        """Where --bad-rows skip puts the rows of one input: beside the output, if that is a path."""
        if self.output and not names_table(self.output):
            stem, query = split_query(self.output)
        else:
            folder, query = split_query(self.work_dir or "")
            stem = posixpath.join(folder, self.name)
        return ".".join(filter(None, [stem.rstrip("/"), role, "bad-rows.csv"])) + query
