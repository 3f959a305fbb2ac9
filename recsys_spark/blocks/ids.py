"""Ids of any type, as Arrow arrays.

Two ids are the same when their spelling is: 1 matches "1", 1.0 and "1.0", but "007" matches neither 7 nor "7".
They sort in their own type, so numbers go by value.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.errors import InputError
from recsys_spark.ingest.ids import spelling
from recsys_spark.kernels.hashing import hash_strings
from recsys_spark.kernels.packing import renumber, take

_FEW = 256  # ids, which a dictionary finds sooner than Arrow can hash those that they are among


def _spelling(ids: pa.Array) -> pa.Array:
    return spelling(ids).cast(pa.binary())


def as_texts(given: Any) -> list[str]:
    """The spelling of each id that a caller gave. One id alone stands for a list of it."""
    if hasattr(given, "columns"):
        raise InputError("Expected an id or a list of ids, not a table. Pass one of its columns.")
    values = given if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]
    texts = list(map(str, values))
    return spelling(pa.array(texts)).to_pylist() if any("." in text for text in texts) else texts


def hashes(ids: pa.Array) -> np.ndarray:
    if len(ids) == 0:
        return np.empty(0, np.uint64)
    text = _spelling(ids)
    _, offsets, data = text.buffers()
    starts = np.frombuffer(offsets, np.int32)[text.offset : text.offset + len(text) + 1]
    return hash_strings(starts.copy(), np.frombuffer(data or b"", np.uint8).copy())


def owners(ids: pa.Array, blocks: int) -> np.ndarray:
    """The block that each id lives in."""
    if blocks == 1:
        return np.zeros(len(ids), np.int32)
    return (hashes(ids) % np.uint64(blocks)).astype(np.int32)


def positions(ids: pa.Array, among: pa.Array) -> np.ndarray:
    """Where each id stands in `among`, or -1."""
    if ids is among:
        return np.arange(len(ids), dtype=np.int32)
    if ids.type != among.type or pa.types.is_string(ids.type):
        ids, among = _spelling(ids), _spelling(among)
    return np.array(pc.index_in(ids, value_set=among).fill_null(-1), np.int32)


class Index:
    """Distinct ids, among which others are looked up again and again."""

    def __init__(self, ids: pa.Array) -> None:
        self.ids = ids
        self._last = ids, positions(ids, ids)

    def positions(self, wanted: pa.Array) -> np.ndarray:
        """Where each wanted id stands, or -1. The result must not be changed."""
        last = self._last
        if wanted is last[0]:
            return last[1]
        if len(wanted) <= _FEW:
            return np.array([self.places.get(text, -1) for text in spelling(wanted).to_pylist()], np.int32)
        self._last = last = wanted, positions(wanted, self.ids)
        return last[1]

    @cached_property
    def places(self) -> dict[str | bytes, int]:
        """The position of each id, by its spelling."""
        return {text: place for place, text in enumerate(spelling(self.ids).to_numpy(zero_copy_only=False))}


def fit_type(ids: pa.Array | pa.ChunkedArray, kind: pa.DataType) -> bool:
    """Whether every id keeps its spelling as a value of this type."""
    text = spelling(ids)
    try:
        return spelling(text.cast(kind)).equals(text)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return False


def are_in(ids: pa.Array, among: pa.Array) -> np.ndarray:
    return positions(ids, among) >= 0


def encode(ids: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """The distinct ids, and each id's position among them."""
    if pa.types.is_dictionary(ids.type):
        whole = ids.combine_chunks() if isinstance(ids, pa.ChunkedArray) else ids
        if not whole.null_count:
            codes, used = renumber(np.array(whole.indices, np.int32), len(whole.dictionary))
            distinct, places = encode(whole.dictionary.take(used))
            return distinct, codes if len(distinct) == len(used) else take(places, codes)
        ids = whole.dictionary_decode()
    encoded = pc.dictionary_encode(ids, null_encoding="encode")
    if isinstance(encoded, pa.ChunkedArray):  # its chunks share one dictionary
        codes = np.concatenate([chunk.indices.to_numpy() for chunk in encoded.chunks])
        return encoded.chunks[-1].dictionary, codes
    return encoded.dictionary, np.array(encoded.indices)


def union(dictionaries: Sequence[pa.Array]) -> tuple[pa.Array, list[np.ndarray]]:
    """The sorted distinct ids of several arrays, and for each array where its ids stand among them."""
    if len({dictionary.type for dictionary in dictionaries}) > 1:
        dictionaries = list(map(spelling, dictionaries))
    distinct, codes = encode(pa.concat_arrays(dictionaries))
    keys = spelling(distinct) if pa.types.is_string(distinct.type) else distinct
    if pa.types.is_string(keys.type) and not keys.equals(distinct):  # "1.0" stays, but is one id with "1"
        keys, same = encode(keys)
        distinct, codes = distinct.take(np.unique(same, return_index=True)[1]), same[codes]
    order = pc.sort_indices(keys).to_numpy()
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    ends = np.cumsum([len(dictionary) for dictionary in dictionaries])
    return distinct.take(order), np.split(ranks[codes], ends[:-1])
