"""An item file in the items' own blocks, for rules to refer to."""

from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.blocks import ids, keyed
from recsys_spark.engine.frames import Frame, read_frame, to_frame, type_of
from recsys_spark.engine.plan import Sharded
from recsys_spark.errors import InputError, option
from recsys_spark.ingest.attributes import as_type, as_words, fitting_types, is_plain, narrowest
from recsys_spark.ingest.ids import spelling
from recsys_spark.kernels.selection import NO_GROUP
from recsys_spark.scoring.tile import GROUP
from recsys_spark.settings import unknown

_OWN = "."  # before the name of each of the file's columns, since one may be called `id`


@dataclass(frozen=True)
class ItemFile:
    tables: Sharded[pa.Table]
    schema: pa.Schema  # `item`, and then its other columns

    @classmethod
    def read(cls, frame: Frame, blocks: int) -> "ItemFile":
        """The columns that hold values or lists of values. Nothing is read until it is needed."""
        others = [name for name in frame.columns if name != "item" and is_plain(type_of(frame, name))]
        rows = read_frame(frame, "item", *others)
        return cls(
            keyed.distribute(rows.renamed("id", *(_OWN + name for name in others)), blocks), rows.schema
        )

    def stored(self) -> "ItemFile":
        return ItemFile(self.tables.checkpoint(), self.schema)

    def in_blocks(self, blocks: int) -> "ItemFile":
        return ItemFile(keyed.redistribute(self.tables, blocks).map(keyed.in_order), self.schema).stored()

    def frame(self) -> Any:
        names = self.schema.names
        return to_frame(self.tables, lambda table: [table.rename_columns(names)], self.schema)

    def updated(self, newer: "ItemFile") -> "ItemFile":
        """The rows and the columns of both, with the newer file's cell wherever it has that row and column."""

        def merged(old: pa.Table, new: pa.Table) -> pa.Table:
            spellings = {name.lower(): name for name in old.column_names}
            new = new.rename_columns([spellings.get(name.lower(), name) for name in new.column_names])
            for name in set(old.column_names[1:]) & set(new.column_names):
                if old[name].type != new[name].type:
                    as_lists = any(pa.types.is_list(table[name].type) for table in (old, new))
                    old, new = (_as_text(table, name, as_lists) for table in (old, new))
            return keyed.updated(old, new, ids.union([keyed.ids_of(old), keyed.ids_of(new)])[0])

        tables, schemas = self.tables.map(merged, newer.tables).checkpoint_and_report(attrgetter("schema"))
        names = ["item", *(name.removeprefix(_OWN) for name in schemas[0].names[1:])]
        return ItemFile(tables, pa.schema(zip(names, schemas[0].types, strict=True)))

    def matching(self, condition: str) -> Sharded[pa.Array]:
        """The ids of the items for which a condition in Spark SQL is true.

        A column of text whose cells are all numbers, truth values, dates or times is given that type first.
        """
        texts = [field.name for field in list(self.schema)[1:] if pa.types.is_string(field.type)]
        texts = [name for name in texts if name.lower().replace("`", "``") in condition.lower()]
        fitting = self.tables.map(lambda table: [fitting_types(table[_OWN + name]) for name in texts])
        found = (
            dict(zip(texts, map(narrowest, zip(*fitting.collect(), strict=True)), strict=True))
            if texts
            else {}
        )
        schema = pa.schema([(field.name, found.get(field.name, field.type)) for field in self.schema])

        def typed(table: pa.Table) -> list[pa.Table]:
            return [pa.table([*map(as_type, table.columns, schema.types)], schema.names)]

        frame, backend = to_frame(self.tables, typed, schema), self.tables.backend
        try:
            rows = read_frame(backend.where(frame, condition), "item").renamed("id")
            return keyed.distribute(rows, self.tables.blocks).map(keyed.ids_of).checkpoint()
        except Exception as error:
            if not (reason := backend.fault_in_condition(error)):
                raise
            raise InputError(
                f"{option('where')} cannot be applied: {reason}\nThe item file has: {', '.join(schema.names)}."
            ) from None

    def groups(self, column: str) -> Sharded[pa.Table]:
        """Each item's `id`, and as `GROUP` a number that it shares with those that have the same value."""
        names = {name.lower(): name for name in self.schema.names[1:]}
        if column.lower() not in names:
            raise unknown(f"column of the item file in {option('most_per')}:", column, self.schema.names[1:])
        return self.tables.map(partial(_groups, _OWN + names[column.lower()]))


def _groups(column: str, table: pa.Table) -> pa.Table:
    words = as_words(table[column])
    hashes = (ids.hashes(words) | np.uint64(1)).view(np.int64)
    return pa.table({"id": table["id"], GROUP: np.where(words.is_valid(), hashes, NO_GROUP)})


def _as_text(table: pa.Table, name: str, as_lists: bool) -> pa.Table:
    cells = table[name]
    if pa.types.is_list(cells.type):
        cells = cells.cast(pa.list_(pa.string()))
    else:
        cells = pc.split_pattern(spelling(cells), "|") if as_lists else spelling(cells)
    return table.set_column(table.column_names.index(name), name, cells)
