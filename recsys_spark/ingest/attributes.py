"""The columns of an item file or a user file, which in a text file are all text, as what they stand for."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.ingest.batch import matches
from recsys_spark.ingest.ids import spelling
from recsys_spark.ingest.numbers import parse

_MISSING = pa.array(["", "na", "n/a", "nan", "null", "none", "<na>", "\\n", "#n/a"])
_CODE = r"0\d+"  # such as 007, which is no number
_LARGEST_WHOLE = 2**53


def is_plain(kind: pa.DataType) -> bool:
    """Whether a column holds values, or lists of values."""
    kind = kind.value_type if pa.types.is_list(kind) else kind
    return not (pa.types.is_nested(kind) or pa.types.is_null(kind) or pa.types.is_binary(kind))


def as_words(cells: pa.ChunkedArray) -> pa.Array:
    """The cells as text in lower case, with null for an empty one."""
    if pa.types.is_list(cells.type):
        cells = pc.binary_join(cells.cast(pa.list_(pa.string())), "|")
    words = pc.utf8_lower(pc.utf8_trim_whitespace(spelling(cells).cast(pa.string())))
    return pc.if_else(pc.equal(words, ""), None, words)


def as_numbers(cells: pa.ChunkedArray) -> np.ndarray:
    """Each cell's number, or NaN."""
    return parse(as_words(cells), None)


def fitting_types(cells: pa.ChunkedArray) -> list[pa.DataType]:
    """The types that every one of these texts can be read in, the narrowest first."""
    words = _given(cells).drop_null()
    numbers, types = parse(words, None), []
    if (
        np.isfinite(numbers).all()
        and not matches(words, _CODE).any()
        and (abs(numbers) < _LARGEST_WHOLE).all()
    ):
        types += [pa.int64()] * bool((numbers % 1 == 0).all()) + [pa.float64()]
    if matches(words, "true|false").all():
        types.append(pa.bool_())
    for kind in (pa.date32(), pa.timestamp("us")):
        with suppress(pa.ArrowInvalid):
            types.append(pc.utf8_upper(words).cast(kind).type)
    return types


def narrowest(choices: Iterable[list[pa.DataType]]) -> pa.DataType:
    """The first type that is among all the `fitting_types` of a column's pieces, or else text."""
    first, *others = choices
    return next((kind for kind in first if all(kind in other for other in others)), pa.string())


def as_type(cells: pa.ChunkedArray, kind: pa.DataType) -> pa.Array | pa.ChunkedArray:
    """Texts in one of their `fitting_types`."""
    if kind == cells.type:
        return cells
    if kind in (pa.int64(), pa.float64()):
        return pa.array(as_numbers(cells), from_pandas=True).cast(kind)
    return pc.utf8_upper(_given(cells)).cast(kind)


def _given(cells: pa.ChunkedArray) -> pa.Array:
    words = as_words(cells)
    return pc.if_else(pc.is_in(words, _MISSING), None, words)
