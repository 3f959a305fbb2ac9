"""What the scorers that combine other scorers share. Each part keeps its columns under a prefix of its own."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.keyed import Columns
from recsys_spark.scoring.scorer import AdditiveScorer, ColumnNames, Scorer
from recsys_spark.scoring.users import Users

_SHARED = ("id", "count", "title")


def part_of(table: pa.Table, part: int) -> pa.Table:
    """The table as one part knows it."""
    places, names = _columns_of(tuple(table.schema.names), part)
    return table.select(places).rename_columns(names)


@lru_cache(256)
def _columns_of(names: tuple[str, ...], part: int) -> tuple[list[int], list[str]]:
    prefix = f"part{part}_"
    places = [place for place, name in enumerate(names) if name in _SHARED or name.startswith(prefix)]
    return places, [names[place].removeprefix(prefix) for place in places]


def users_of(users: Users, part: int) -> Users:
    """The users as one part knows them."""
    return Users(part_of(users.table, part), users.history)


def as_part(columns: Columns, part: int) -> Columns:
    """The reverse of `part_of`."""
    return {f"part{part}_{name}": column for name, column in columns.items() if name not in _SHARED}


@dataclass(frozen=True, kw_only=True)
class CompositeScorer(Scorer):
    """Its vectors and its embeddings are those of the first part that has any."""

    parts: tuple[AdditiveScorer, ...]

    @property
    def columns(self) -> ColumnNames:
        sides = zip(*(part.columns for part in self.parts), strict=True)
        return ColumnNames(
            *(
                tuple(name for n, own in enumerate(side) for name in as_part(dict.fromkeys(own), n))
                for side in sides
            )
        )

    @property
    @abstractmethod
    def listing_parts(self) -> Sequence[int]:
        """The numbers of the parts that count in its lists."""

    def view(self, part: int, users: Users, items: pa.Table) -> tuple[Users, pa.Table]:
        """The tables as one part knows them."""
        return users_of(users, part), part_of(items, part)

    @property
    def has_vectors(self) -> bool:
        return any(part.has_vectors for part in self.parts)

    @property
    def vectors_predict_ratings(self) -> bool:
        return next((part.vectors_predict_ratings for part in self.parts if part.has_vectors), False)

    def vectors(self, table: pa.Table) -> dict[str, pa.Array]:
        number = next(n for n, part in enumerate(self.parts) if part.has_vectors)
        return self.parts[number].vectors(part_of(table, number))

    def embeddings(self, items: pa.Table) -> np.ndarray:
        views = (part.embeddings(part_of(items, number)) for number, part in enumerate(self.parts))
        return next((view for view in views if view.shape[1]), np.empty((len(items), 0), np.float32))
