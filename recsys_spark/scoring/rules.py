"""A business's rules for lists: which items may be on them, how many of a kind, and an editor's own."""

import logging
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import add
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import ids, keyed
from recsys_spark.blocks.matching import check_matches
from recsys_spark.engine.backend import Backend
from recsys_spark.engine.frames import Frame, read_frame, require_columns
from recsys_spark.engine.plan import Sharded
from recsys_spark.errors import InputError, option
from recsys_spark.ingest.frames import IdsLike, ids_frame
from recsys_spark.kernels.selection import NO_GROUP
from recsys_spark.scoring.item_file import ItemFile
from recsys_spark.scoring.tile import GROUP

log = logging.getLogger(__name__)

MOST_TOP = 10_000
MostPer = str | Mapping[str, int] | None


@dataclass(frozen=True)
class Rules:
    """The rules that a search applies to each list."""

    keep_seen: bool = False
    pinned: tuple[str, ...] = ()
    fallback: tuple[str, ...] = ()
    diversity: float = 0.0
    most_per_group: int = 0  # of the items that have one `GROUP`, if it is not 0
    # A user with this many items may run out of rated ones, and is then offered those that nobody has.
    runs_out_from: float = np.inf

    def __post_init__(self) -> None:
        if not 0 <= self.diversity <= 1:
            raise InputError(f"{option('diversity')} must be from 0 to 1, not {self.diversity}.")


NO_RULES = Rules()


@dataclass(frozen=True)
class Filter:
    """The rules that go by the item alone. In a search for similar users, `side` makes them go by the user."""

    allow: Frame | None = None
    deny: Frame | None = None
    where: str | None = None
    grouped_by: str | None = None
    item_file: ItemFile | Frame | None = None
    side: str = "item"

    @classmethod
    def of(
        cls,
        backend: Backend,
        allow: IdsLike | None,
        deny: IdsLike | None,
        where: str | None = None,
        grouped_by: str | None = None,
        item_file: ItemFile | Frame | None = None,
        side: Literal["user", "item"] = "item",
    ) -> "Filter":
        allowed, denied = (None if each is None else ids_frame(each, side, backend) for each in (allow, deny))
        return cls(allowed, denied, where, grouped_by, item_file, side)

    def __post_init__(self) -> None:
        if self.where is not None and not (isinstance(self.where, str) and self.where.strip()):
            raise InputError(f'{option("where")} takes a condition as text, such as "stock > 0".')
        for name, rule in (("where", self.where), ("most_per", self.grouped_by)):
            if rule and self.side != "item":
                raise InputError(f"{option(name)} is about items, and these lists are of users.")
            if rule and self.item_file is None:
                raise InputError(
                    f"{option(name)} refers to an item file, and there is none. Pass {option('items')}."
                )

    @property
    def names_items(self) -> bool:
        """Whether the caller asks for certain items, so that one which nobody has is wanted too."""
        return self.allow is not None or self.where is not None

    def keeper(self, holder: str) -> Callable[[Sharded[pa.Table]], Sharded[pa.Table]] | None:
        """`applied_to`, unless it would keep everything."""
        return partial(self.applied_to, holder=holder) if self.names_items or self.deny is not None else None

    def applied_to(self, items: Sharded[pa.Table], holder: str = "the model") -> Sharded[pa.Table]:
        """The rows that may be listed, with the column `GROUP` if there is a quota."""
        everything, blocks = items.map(keyed.ids_of), items.blocks
        for rule, named in (("allow", self.allow), ("deny", self.deny)):
            if named is not None:
                given = distributed_ids(named, self.side, blocks)
                check_matches(given, everything, rule, holder, strict=True)
                items = items.map(partial(_among, rule == "allow"), given)
        if not self.where and not self.grouped_by:
            return items
        file = self.item_file
        if not isinstance(file, ItemFile):
            assert file is not None
            file = ItemFile.read(file, blocks).stored()
            check_matches(file.tables.map(keyed.ids_of), everything, "items", holder, strict=True)
        if self.where:
            items = items.map(partial(_among, True), file.matching(self.where))
        return items.map(_with_groups, file.groups(self.grouped_by)) if self.grouped_by else items


@dataclass(frozen=True)
class Supply:
    """How far the items that may be listed go. Only the largest groups of each block are counted."""

    top: int
    most_per_group: int
    rated: Counter[int]  # the items of each group
    unrated: Counter[int]

    @classmethod
    def of(cls, items: Sharded[pa.Table], top: int, most_per_group: int) -> "Supply":
        def largest(table: pa.Table) -> list[Counter[int]]:
            groups = table[GROUP].to_numpy() if most_per_group else np.full(len(table), NO_GROUP)
            is_rated = keyed.numbers_of(table, "count") > 0
            counted = (np.unique(groups[kept], return_counts=True) for kept in (is_rated, ~is_rated))
            return [commonest(names, sizes, top) for names, sizes in counted]

        rated, unrated = (reduce(add, each) for each in zip(*items.map(largest).collect(), strict=True))
        return cls(top, most_per_group, rated, unrated)

    @cached_property
    def longest(self) -> int:
        return min(self._places(self.rated + self.unrated, 0), self.top)

    def length_with(self, pinned: int) -> int:
        """The slots that a list needs. Each takes memory, and one that cannot be filled stops all pruning."""
        return min(max(self.longest + pinned, 1), self.top)

    @property
    def runs_out_from(self) -> float:
        """A number of items below which a user is sure to have enough rated ones left, if there are others."""
        if not self.unrated:
            return np.inf
        counts = range(max(self.rated.values(), default=0) + 1)
        return bisect(counts, False, key=lambda used: self._places(self.rated, used) < self.longest)

    def _places(self, sizes: Counter[int], used: int) -> int:
        """The slots that can be filled even if each group has lost that many items."""
        left = {group: max(size - used, 0) for group, size in sizes.items()}
        return left.pop(NO_GROUP, 0) + sum(min(size, self.most_per_group) for size in left.values())


def check_top(top: int) -> None:
    if not isinstance(top, int | np.integer) or not 1 <= top <= MOST_TOP:
        raise InputError(f"{option('top')} must be a whole number from 1 to {MOST_TOP:,}, not {top!r}.")


def parse_quota(most_per: MostPer) -> tuple[str | None, int]:
    """The column and the number of `category=3` or of `{"category": 3}`; or None and 0."""
    if most_per is None:
        return None, 0
    pairs = list(most_per.items()) if isinstance(most_per, Mapping) else [str(most_per).rpartition("=")[::2]]
    if len(pairs) != 1 or not pairs[0][0] or not str(pairs[0][1]).strip().isdecimal() or not int(pairs[0][1]):
        raise InputError(
            f"{option('most_per')} takes one column and a number from 1, such as category=3, not {most_per!r}."
        )
    return pairs[0][0].strip(), min(int(pairs[0][1]), MOST_TOP)


def editors_items(items: Iterable[Any]) -> tuple[str, ...]:
    """Each id once, as text."""
    return tuple(dict.fromkeys(ids.as_texts(items)))


def check_listable(names: Sequence[str], is_known: Sequence[bool] | np.ndarray) -> None:
    if missing := [name for name, known in zip(names, is_known, strict=True) if not known]:
        raise InputError(f"The model has no item {', '.join(missing[:5])}, so it cannot be listed.")


def distributed_ids(frame: Frame, column: str, blocks: int) -> Sharded[pa.Array]:
    """The distinct ids of a column, in their owners' blocks."""
    require_columns(frame, column)
    return keyed.distribute(read_frame(frame, column).renamed("id"), blocks).map(keyed.ids_of)


def groups_of(items: pa.Array, groups: pa.Table) -> np.ndarray:
    """The group of each of these items. One that the item file lacks is in none."""
    return keyed.look_up(groups, items)[GROUP].fill_null(NO_GROUP).to_numpy()


def _among(wanted: bool, table: pa.Table, named: pa.Array) -> pa.Table:
    return table.filter(ids.are_in(keyed.ids_of(table), named) == wanted)


def _with_groups(table: pa.Table, groups: pa.Table) -> pa.Table:
    return table.append_column(GROUP, pa.array(groups_of(keyed.ids_of(table), groups)))


def commonest(names: np.ndarray, sizes: np.ndarray, number: int) -> Counter[int]:
    """The sizes of that many of the largest groups, and the number of items that are in none."""
    kept = np.lexsort((-sizes, names != NO_GROUP))[: number + 1]
    return Counter(dict(zip(names[kept].tolist(), sizes[kept].tolist(), strict=True)))
