"""Tables and ids that a Python caller passes, as frames with the standard column names."""

import logging
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from recsys_spark.engine.backend import Backend, Metadata
from recsys_spark.engine.frames import Frame, backend_of, frame_of, plain_type, require_columns
from recsys_spark.engine.in_process import LocalFrame
from recsys_spark.engine.sessions import start
from recsys_spark.engine.spark import SparkBackend
from recsys_spark.errors import InputError
from recsys_spark.ingest.times import in_zone, session_zone
from recsys_spark.ingest.vocabulary import SPELLINGS, VECTOR_SPELLINGS, best_named, id_spellings, names_counts
from recsys_spark.store.connect import check_client
from recsys_spark.store.sql import identifier

log = logging.getLogger(__name__)

TableLike: TypeAlias = DataFrame | LocalFrame | pd.DataFrame
IdsLike: TypeAlias = TableLike | Collection[Any]
_SIDES = {role: SPELLINGS[role] for role in ("user", "item")}


def ratings_frame(data: TableLike, backend: Backend | None = None) -> Frame:
    """The table with the columns user, item[, rating][, time], which may have any name that a file's may."""
    data = _checked(data, "user and item")
    found = _find(data, {role: SPELLINGS[role] for role in ("user", "item", "rating", "time")})
    if "rating" not in found and (events := _find(data, {"event": SPELLINGS["event"][:1]})):
        log.warning(
            f"Every row counts as 1, whatever its '{events['event']}'. "
            "To weight the events, add a column 'rating', or read the table with `read_ratings` and `weights`."
        )
    counts = names_counts(found.get("rating", ""))
    metadata = {"rating": {"kind": "counts", "negatives": "returns"}} if counts else {}
    return _standard(data, found, backend, ("user", "item"), metadata=metadata)


def items_frame(data: TableLike, backend: Backend | None = None) -> Frame:
    """The table with the columns item[, title], and then its other columns."""
    data = _checked(data, "item")
    found = _find(data, {"item": id_spellings("item"), "title": SPELLINGS["title"]})
    return _standard(data, found, backend, ("item",), keep_others=True)


def user_info_frame(data: TableLike, backend: Backend | None = None) -> Frame:
    """The table with the column user, and then its other columns."""
    data = _checked(data, "user")
    return _standard(data, _find(data, {"user": id_spellings("user")}), backend, ("user",), keep_others=True)


def pairs_frame(data: TableLike, backend: Backend | None = None) -> Frame:
    """The table with the columns user and item."""
    data = _checked(data, "user and item")
    return _standard(data, _find(data, _SIDES), backend, ("user", "item"))


def lists_frame(data: TableLike, backend: Backend | None = None) -> Frame:
    """The table with the columns user and item, and whichever it has of rank and score."""
    data = _checked(data, "user, item, and rank or score")
    found = _find(data, _SIDES)
    orders = {name: name for name in ("rank", "score") if name in data.columns}
    return _standard(data, found | orders, backend, ("user", "item"))


def vectors_frame(data: TableLike, backend: Backend | None = None) -> Frame:
    """The table with the columns id and vector, which may have any name that a file's may."""
    data = _checked(data, "id and vector")
    return _standard(data, _find(data, VECTOR_SPELLINGS), backend, ("id",))


def ids_frame(data: IdsLike, column: Literal["user", "item"], backend: Backend | None = None) -> Frame:
    """A frame with this id column, from a table that has such a column or from a collection of ids."""
    if isinstance(data, Collection) and not isinstance(data, pd.DataFrame | str | bytes):
        values = data if isinstance(data, pd.Series | np.ndarray) else pd.Series(list(data), dtype=object)
        data = pd.DataFrame({column: values}).reset_index(drop=True)
    table = _checked(data, f"{column}, or a list of ids")
    found = _find(table, {column: id_spellings(column)})
    if not found and len(table.columns) == 1 and not _find(table, _SIDES):
        found = {column: table.columns[0]}
    return _standard(table, found, backend, (column,))


def _checked(data: Any, columns: str) -> TableLike:
    check_client(data)
    if isinstance(data, pd.DataFrame):
        named = [name for name in data.index.names if name is not None and name not in data.columns]
        return (data.reset_index(named) if named else data).rename(columns=str)
    if not isinstance(data, Frame):
        raise InputError(f"Expected a Spark or pandas DataFrame with {columns}, not {type(data).__name__}.")
    return data


def _find(data: TableLike, roles: Mapping[Any, list[set[str]]]) -> dict[str, str]:
    """The name of each role's column. A column that has the standard name has that role."""
    found: dict[str, str] = {}
    for role, spellings in roles.items():
        free = [name for name in data.columns if name not in (*roles, *found.values())]
        names = [role] if role in data.columns else best_named(free, spellings)
        if len(names) > 1:
            listed = " and ".join(map(repr, names))
            raise InputError(f"{listed} could each be the {role} column. Rename one to '{role}'.")
        if names:
            found[role] = names[0]
    return found


def _standard(
    data: TableLike,
    found: Mapping[str, str],
    backend: Backend | None,
    ids: Iterable[str],
    keep_others: bool = False,
    metadata: Metadata | None = None,
) -> Frame:
    for role in (role for role in ids if role not in found):
        raise InputError(f"The table has no column '{role}'. Its columns are: {', '.join(data.columns)}.")
    others = {name: name for name in data.columns if keep_others and name not in found.values()}
    sources, metadata = {**found, **others}, metadata or {}
    frame: Frame
    if isinstance(data, pd.DataFrame):
        backend = backend or backend_of(SparkSession.getActiveSession() or start("recsys-spark", {}))
        zone = session_zone(backend.spark) if isinstance(backend, SparkBackend) else "UTC"
        table = pa.table({name: _from_pandas(data[source], zone) for name, source in sources.items()})
        frame = frame_of(backend, table, metadata)
    elif all(name == source for name, source in sources.items()):
        frame = data
    elif isinstance(data, LocalFrame):
        table = data.table.select(list(sources.values())).rename_columns(list(sources))
        own = {name: data.metadata[source] for name, source in sources.items() if source in data.metadata}
        frame = LocalFrame(data.backend, table, {**metadata, **own})
    else:
        frame = data.selectExpr(*(f"{identifier(old)} AS {identifier(new)}" for new, old in sources.items()))
        for name, facts in metadata.items():
            frame = frame.withMetadata(name, {**facts, **frame.schema[name].metadata})
    require_columns(frame, *ids)
    return frame


def _from_pandas(column: pd.Series, zone: str) -> pa.Array:
    """The values in a type that Spark has. Values of mixed types become text."""
    try:
        values = pa.array(column, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        values = pa.array(column.map(str, na_action="ignore"), pa.string(), from_pandas=True)
    values = values.cast(plain_type(values.type))
    kind = values.type
    if pa.types.is_timestamp(kind):
        return in_zone(zone, values)
    if pa.types.is_null(kind) or pa.types.is_large_string(kind):
        return values.cast(pa.string())
    if pa.types.is_unsigned_integer(kind):
        return values.cast(pa.int64() if column.max() < 2**63 else pa.string())
    return values
