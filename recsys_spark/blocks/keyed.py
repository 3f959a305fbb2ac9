"""Tables with one row per id, such as factors. Each row lives in its id's block, in order of `id`."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.blocks import ids
from recsys_spark.blocks.block import Block
from recsys_spark.engine.frames import Batches, plain_type
from recsys_spark.engine.plan import Sharded
from recsys_spark.kernels.packing import group_by, renumber, starts_of
from recsys_spark.kernels.sparse import Csr

Columns = dict[str, pa.Array | np.ndarray]


def ids_of(table: pa.Table) -> pa.Array:
    return _whole(table["id"])


def by_owner(table: pa.Table, blocks: int) -> Iterator[tuple[int, pa.Table]]:
    if blocks == 1:
        yield 0, table
        return
    order, starts = group_by(ids.owners(ids_of(table), blocks), blocks)
    for block in np.flatnonzero(np.diff(starts)):
        yield int(block), table.take(order[starts[block] : starts[block + 1]])


def to_every_owner(table: pa.Table, blocks: int) -> Iterator[tuple[int, pa.Table]]:
    """As `by_owner`, with an empty table for a block that owns none of the rows, so that it learns the columns."""
    pieces = dict(by_owner(table, blocks))
    return ((block, pieces.get(block, table.schema.empty_table())) for block in range(blocks))


def distribute(rows: Batches, blocks: int) -> Sharded[pa.Table]:
    """Send rows to the owners of their `id`. Of rows with one id, one is kept, and of those with none, none."""
    empty = rows.schema.empty_table()

    def post(tables: Iterable[pa.Table]) -> Iterator[tuple[int, pa.Table]]:
        for table in tables:
            has_none = table["id"].is_null(nan_is_null=True)
            yield from by_owner(
                table.filter(pc.invert(has_none)) if pc.any(has_none).as_py() else table, blocks
            )

    return rows.tables.exchange(post, to=blocks).map(
        lambda pieces: in_order(pa.concat_tables([empty, *pieces]))
    )


def in_order(table: pa.Table) -> pa.Table:
    """The rows in order of id. Of rows with one id, the first is kept."""
    _, (places,) = ids.union([ids_of(table)])
    is_sorted = (places[1:] > places[:-1]).all()
    return (table if is_sorted else table.take(np.unique(places, return_index=True)[1])).combine_chunks()


def look_up(table: pa.Table, wanted: pa.Array) -> pa.Table:
    """The table's row for each wanted id, or a row of nulls."""
    rows = ids.positions(wanted, ids_of(table))
    return table.take(pa.array(rows, mask=rows < 0))


def vectors(matrix: np.ndarray) -> pa.Array:
    """A matrix as a column with a list of float32 in each row."""
    offsets = np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1]
    return pa.ListArray.from_arrays(offsets, np.ascontiguousarray(matrix, np.float32).ravel())


def matrix_of(column: pa.ChunkedArray, width: int) -> np.ndarray:
    """A column of `vectors` as a read-only matrix, with zeros for a null."""
    known = flattened(column).reshape(len(column) - column.null_count, width)
    if not column.null_count:
        return known
    matrix = np.zeros((len(column), width), np.float32)
    matrix[column.is_valid().to_numpy()] = known
    return matrix


def flattened(column: pa.ChunkedArray) -> np.ndarray:
    """The numbers in a column of lists, one list after another, read-only."""
    whole = _whole(column)
    if whole.null_count or not len(whole):
        return whole.flatten().to_numpy()
    offsets = whole.offsets.to_numpy()  # Arrow's own `flatten` takes longer than scoring one user
    return whole.values.to_numpy(zero_copy_only=False)[offsets[0] : offsets[-1]]


def numbers_of(table: pa.Table, name: str, default: float = 0) -> np.ndarray:
    """A column as float64, with the default for a null."""
    column = table.column(name)
    return np.array(
        (column.cast(pa.float64()).fill_null(default) if column.null_count else column).to_numpy(), float
    )


def lists(indptr: np.ndarray, values: np.ndarray | pa.Array) -> pa.Array:
    """A column with a run of the values in each row."""
    return pa.ListArray.from_arrays(indptr.astype(np.int32), values)


def id_lists(indptr: np.ndarray, positions: np.ndarray, among: pa.Array) -> pa.Array:
    """`lists` of ids, which stay positions in their dictionary until they leave as a DataFrame."""
    return lists(indptr, pa.DictionaryArray.from_arrays(positions, among))


def block_of(table: pa.Table, keys: str, values: str) -> Block:
    """Two columns of lists, of ids and of numbers, as a sparse matrix. Each row keeps its list's order."""
    listed = _whole(table[keys])
    dictionary, codes = ids.encode(listed.flatten())
    indices, used = renumber(codes, len(dictionary))
    indptr = starts_of(listed.value_lengths().fill_null(0).to_numpy())
    numbers = np.array(_whole(table[values]).flatten(), np.float32)
    return Block(ids_of(table), dictionary.take(used), Csr(indptr, indices, numbers, len(used)))


def _whole(column: pa.ChunkedArray) -> pa.Array:
    """`combine_chunks` would copy even a lone chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def columns_of(block: Block, keys: str, values: str) -> dict[str, pa.Array]:
    """The reverse of `block_of`."""
    cells = block.cells
    return {
        keys: id_lists(cells.indptr, cells.indices, block.column_ids),
        values: lists(cells.indptr, cells.values),
    }


def columns(table: pa.Table) -> dict[str, pa.Array]:
    return dict(zip(table.column_names, table.columns, strict=True))


def joined(wanted: pa.Array, *tables: pa.Table) -> pa.Table:
    """The columns of all the tables, with a row for each wanted id."""
    cells: dict[str, pa.Array] = {}
    for table in tables:
        aligned = table if ids_of(table).equals(wanted) else look_up(table, wanted)
        cells |= columns(aligned)
    return pa.table(cells | {"id": wanted})


def extended(table: pa.Table, *others: pa.Table) -> pa.Table:
    """The table's own rows, with the others' columns too."""
    return joined(ids_of(table), table, *others)


def with_counts(counted: pa.Table, *others: pa.Table) -> pa.Table:
    """All the rows and columns of the tables. An id that the first lacks has a `count` of 0."""
    everyone, _ = ids.union([ids_of(table) for table in (counted, *others)])
    table = joined(everyone, counted, *others)
    return pa.table(columns(table) | {"count": table["count"].fill_null(0)})


def updated(table: pa.Table, changes: pa.Table, wanted: pa.Array) -> pa.Table:
    """A row for each wanted id, with the cells of `changes` in place of the table's."""
    rows = ids.positions(wanted, ids_of(table))
    changed = ids.positions(wanted, ids_of(changes))
    picks = pa.array(np.where(changed < 0, rows, changed + len(table)), mask=(rows < 0) & (changed < 0))
    cells = columns(joined(wanted, table))
    for name, new in columns(changes.drop_columns("id")).items():
        old = (
            table[name] if name in table.column_names else pa.chunked_array([pa.nulls(len(table), new.type)])
        )
        kind = _common_type(old.type, new.type)
        cells[name] = pa.chunked_array([*old.cast(kind).chunks, *new.cast(kind).chunks], kind).take(picks)
    return pa.table(cells)


def _common_type(old: pa.DataType, new: pa.DataType) -> pa.DataType:
    if old == new:
        return old
    text = pa.list_(pa.string())
    return text if plain_type(new) == text else plain_type(old)  # lists of ids become text once one id is


def gather(tiles: Iterable[pa.Table], wanted: pa.Array) -> pa.Table:
    """The row of each wanted id, or a row of nulls, from tiles that need not fit in memory together."""
    found = []
    for tile in tiles:
        if ids_of(tile).equals(wanted):
            return tile
        found.append(tile.filter(ids.are_in(ids_of(tile), wanted)))
    return look_up(pa.concat_tables(found), wanted)


def redistribute(tables: Sharded[pa.Table], blocks: int) -> Sharded[pa.Table]:
    """The same rows among another number of blocks, in no order."""
    if tables.blocks == blocks:
        return tables
    return tables.exchange(lambda table: to_every_owner(table, blocks), to=blocks).map(pa.concat_tables)
