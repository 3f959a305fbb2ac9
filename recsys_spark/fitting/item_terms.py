"""An item file's text, tags and numbers as terms."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.engine.frames import Batches, Frame, read_frame, type_of
from recsys_spark.ingest.vocabulary import names_stock

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$"
_NOT_A_WORD = r"[^\p{L}\p{N}\p{M}]+"
# Scripts that put no spaces between words or, as Korean does, join particles to them: they go by letter pairs.
_RUN_TOGETHER = r"[\p{Hangul}\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_BINS_PER_DEVIATION = 1.5

# Pieces of a column's terms, each with the rows that have them.
_Terms = Iterator[tuple[np.ndarray, pa.Array]]


def feature_columns(items: Frame) -> list[str]:
    """Those that say what an item is like."""
    return [name for name in items.columns if name != "item" and not names_stock(name)]


def describes(items: Frame | None) -> bool:
    """Whether an item file has more than titles."""
    return items is not None and bool(set(feature_columns(items)) - {"title"})


def read_features(items: Frame, columns: list[str]) -> Batches:
    """The column `item`, and then these columns as text or as lists of text."""
    types = {
        name: pa.list_(pa.string()) if pa.types.is_list(type_of(items, name)) else pa.string()
        for name in columns
    }
    return read_frame(items, "item", *columns, types=types)


def item_terms(features: Batches) -> tuple[Batches, int]:
    """`user` (the item) and `item` (a term), once for each time that the term occurs; and the number of items.

    Text gives its words. A list, or text with `|` in it, gives its tags. A column of 0 and 1 gives its own
    name, and other numbers give two overlapping bins. Links give nothing.
    """
    names = features.schema.names[1:]

    def measure(tables: Iterable[pa.Table]) -> np.ndarray:
        each = ([_Contents.measure(table[name]) for name in names] for table in tables)
        return sum(map(np.array, each), np.zeros((len(names), len(fields(_Contents)))))

    contents = [_Contents(*sums) for sums in features.tables.map(measure).total()]

    def terms(table: pa.Table) -> pa.Table:
        pieces = [table.select(["item"]).slice(0, 0).append_column("term", pa.array([], pa.string()))]
        for name, seen in zip(names, contents, strict=True):
            for rows, found in _terms(name, table[name].combine_chunks(), seen):
                pieces.append(pa.table({"item": table["item"].take(rows), "term": found}))
        found = pa.concat_tables(pieces).rename_columns(["user", "item"])
        return found.filter(pc.not_equal(found["item"], ""))

    return features.map(terms), int(contents[0].cells)


@dataclass(frozen=True)
class _Contents:
    """Counts of what a column's cells look like, and the sums of its numbers on a logarithmic scale."""

    cells: float
    filled: float
    numbers: float
    flags: float
    piped: float
    links: float
    total: float
    squares: float

    @staticmethod
    def measure(column: pa.ChunkedArray) -> list[float]:
        text = _tidy(pa.array([], pa.string()) if pa.types.is_list(column.type) else column.combine_chunks())
        numbers = _numbers(text)
        heights = _spread_out(numbers[np.isfinite(numbers)])
        flags = np.isin(numbers, (0, 1)).sum() + _count(pc.is_in(text, pa.array(["true", "false"])))
        piped, links = _count(pc.match_substring(text, "|")), _count(pc.starts_with(text, "http"))
        filled = _count(pc.not_equal(text, ""))
        return [len(column), filled, len(heights), flags, piped, links, heights.sum(), heights @ heights]


def _terms(name: str, cells: pa.Array, seen: _Contents) -> _Terms:
    if pa.types.is_list(cells.type):
        yield from _tags(cells)
        return
    text = _tidy(cells)
    if seen.links >= seen.filled / 2:
        return
    if seen.flags == seen.filled:
        rows = np.flatnonzero((_numbers(text) == 1) | np.array(pc.equal(text, "true")))
        yield rows, pa.repeat(name.lower(), len(rows))
    elif seen.numbers >= 0.9 * seen.filled and name != "title":
        yield from _bins(name, _numbers(text), seen)
    elif seen.piped >= seen.filled / 10 and name != "title":
        yield from _tags(pc.split_pattern(text, "|"))
    else:
        yield from _words(text)


def _tags(lists: pa.Array) -> _Terms:
    yield pc.list_parent_indices(lists).to_numpy(), _tidy(pc.list_flatten(lists))


def _bins(name: str, numbers: np.ndarray, seen: _Contents) -> _Terms:
    mean, rows = seen.total / seen.numbers, np.flatnonzero(np.isfinite(numbers))
    deviation = max(seen.squares / seen.numbers - mean**2, 0) ** 0.5
    # Rounded, so that the order of a sum cannot move a number that lies on an edge.
    heights = ((_spread_out(numbers[rows]) - mean) * _BINS_PER_DEVIATION / max(deviation, 1e-4)).round(6)
    for half in (0, 0.5):
        edges, places = np.unique(np.floor(heights + half) - half + 0.0, return_inverse=True)
        yield rows, pa.array([f"{name.lower()}≈{edge:.1f}" for edge in edges], pa.string()).take(places)


def _words(text: pa.Array) -> _Terms:
    ((rows, words),) = _tags(pc.split_pattern_regex(text, _NOT_A_WORD))
    lengths = np.array(pc.utf8_length(words))
    by_pairs = (lengths > 2) & np.array(pc.match_substring_regex(words, _RUN_TOGETHER))
    yield rows[~by_pairs], pc.filter(words, ~by_pairs)
    remaining = np.flatnonzero(by_pairs)
    for at in range(lengths[by_pairs].max(initial=0) - 1):
        remaining = remaining[lengths[remaining] >= at + 2]
        yield rows[remaining], pc.utf8_slice_codeunits(words.take(remaining), at, at + 2)


def _tidy(text: pa.Array) -> pa.Array:
    return pc.utf8_lower(pc.utf8_trim(text.fill_null(""), " "))


def _numbers(text: pa.Array) -> np.ndarray:
    """Each cell's number, or NaN."""
    numbers = pc.if_else(pc.match_substring_regex(text, _NUMBER), text, "nan").cast(pa.float64())
    return numbers.to_numpy()


def _spread_out(numbers: np.ndarray) -> np.ndarray:
    """A logarithmic scale, so that one huge price does not put the rest in one bin."""
    return np.sign(numbers) * np.log1p(np.abs(numbers))


def _count(marks: pa.Array) -> int:
    return pc.sum(marks).as_py() or 0
