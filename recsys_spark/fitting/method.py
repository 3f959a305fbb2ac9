"""What a method is given, and what it gives back."""

import logging
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Annotated, Any, ClassVar

import numpy as np
import pyarrow as pa
from pydantic import Field, PrivateAttr
from typing_extensions import Self

from recsys_spark.blocks import keyed
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.keyed import Columns
from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.blocks.summary import Summary
from recsys_spark.engine.frames import Frame
from recsys_spark.engine.plan import Sharded
from recsys_spark.engine.scope import temporary
from recsys_spark.fitting.descriptions import Descriptions
from recsys_spark.fitting.folding import Folding
from recsys_spark.fitting.user_file import UserFile
from recsys_spark.scoring.explanations import Explainer, by_products
from recsys_spark.scoring.fitted import Tables
from recsys_spark.scoring.scorer import AdditiveScorer, Scorer
from recsys_spark.settings import Settings

log = logging.getLogger(__name__)

Rank = Annotated[int, Field(ge=1, le=1024)]
Dislike = Annotated[
    float | None,
    Field(
        ge=0,
        description="How strongly a rating below the middle of the scale counts against, where an average "
        "interaction counts 1. By default, it is a weak sign of interest.",
    ),
]
RelevantFrom = Annotated[
    float | None,
    Field(description="The lowest rating that it learns as a hit. By default, the middle of the scale."),
]
HalfLife = Annotated[
    float | None, Field(gt=0, description="Time decay: the days after which an interaction counts for half.")
]


@dataclass(frozen=True)
class Range:
    """The values for `tune` to try for a setting. They are whole numbers if both ends are."""

    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class Trained:
    """A method with every setting resolved, and what it learned."""

    method: "Method"
    scorer: Scorer
    tables: Sharded[Tables]
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Training:
    """What a method learns from."""

    ratings: RatingMatrix
    items: Frame | None = None  # the item file
    earlier: Trained | None = None  # to start from
    profiles: Sharded[Block] | None = None  # the item file's, with the default settings, if they were made
    user_file: UserFile | None = None
    pairs_before: int | None = None  # in an update, the pairs that `earlier` was fitted on

    @property
    def growth(self) -> float:
        """The share of the pairs that are new in an update. In any other fit, all are."""
        if self.pairs_before is None or self.earlier is None:
            return 1
        return max(1 - self.pairs_before / self.ratings.summary.ratings, 0)

    def earlier_rows(self, side: str) -> Sharded[pa.Table]:
        """The earlier model's `users` or `items`, in the blocks of these ratings."""
        assert self.earlier
        return keyed.redistribute(self.earlier.tables.map(attrgetter(side)), self.ratings.blocks)


@dataclass(frozen=True)
class Learned:
    """Columns for a block's users and for its own items, row for row. Items may bring an `id` of their own."""

    users: Columns = field(default_factory=dict)
    items: Columns = field(default_factory=dict)
    losses: Sequence[float] = ()  # the block's term of each iteration's loss


@dataclass(frozen=True)
class Fit:
    """What `_fit` returns. `learned` may be a plan that has not been run yet."""

    scorer: Scorer
    learned: Sharded[Learned]
    details: dict[str, Any] = field(default_factory=dict)  # plain JSON, for model.json
    chosen: dict[str, Any] = field(default_factory=dict)  # the value of each setting that can follow the data


class Method(Settings):
    """An algorithm with its settings. Its hooks are described in docs/architecture.md."""

    name: ClassVar[str]
    personal: ClassVar[bool] = True  # whether the order of a list depends on the user
    only_counts: ClassVar[bool] = False  # whether a fit is so cheap that a fold-in repeats it
    search_space: ClassVar[dict[str, Range | tuple[Any, ...]]] = {}

    _chosen: frozenset[str] = PrivateAttr(frozenset())

    @abstractmethod
    def _fit(self, training: Training) -> Fit:
        """Learn the scorer's columns. Whatever is stored on the way is freed afterwards."""

    def _fold(self, folding: Folding) -> Sharded[Columns]:
        """The columns of new or changed rows, with the other side held fixed."""
        return folding.rows.map(lambda _: {})

    def _recount(self, scorer: Scorer, ratings: RatingMatrix) -> Fit | None:
        """The columns that a fold-in replaces for every user and item, and the scorer that goes with them."""
        return self._fit(Training(ratings)) if self.only_counts else None

    def _explainer(self, scorer: Scorer, summary: Summary, items: Sharded[pa.Table]) -> Explainer:
        """What the list scores are made of, besides biases. By default, it is the scorer's sparse products."""
        assert isinstance(scorer, AdditiveScorer)
        return by_products(scorer)

    @property
    def width(self) -> int:
        """The numbers held per user and per item while fitting, which the blocks are sized for."""
        return 16

    @property
    def learns_from_items(self) -> bool:
        """Whether an item file changes its scores, beyond giving titles and a fallback for fold-in."""
        return False

    def train(self, training: Training, descriptions: Sharded[Descriptions] | None = None) -> Trained:
        """Run `_fit` to its end, keep only the result, and check that it has the scorer's columns."""
        ratings = training.ratings
        log.debug(f"Fitting {self}")
        with temporary() as results:
            fit = self._fit(training)
            # The fit's own input comes last, since a task streams only the last of its inputs.
            plan = (descriptions or ratings.items.map(lambda _: Descriptions())).map(
                _tables, ratings.by_user, ratings.items, fit.learned
            )
            with results.active():
                stored, reports = plan.checkpoint_and_report(
                    lambda own: (own[0].users.column_names, own[0].items.column_names, own[1])
                )
            fit.scorer.check_columns(*reports[0][:2])
        loss = np.sum([losses for *_, losses in reports], axis=0).tolist()
        details = fit.details | ({"loss": loss} if loss else {})
        return Trained(self.resolved(**fit.chosen), fit.scorer, stored.map(lambda own: own[0]), details)

    def after_trial(self, trained: Trained) -> Self:
        """The method for a whole log, given its fit to most of it. One that is slow to calibrate keeps that part."""
        return self

    def judged_from(self, relevant_from: float | None) -> Self:
        """The method for an evaluation whose hits start at this rating. One that is fitted to hits learns those."""
        if relevant_from is None or getattr(self, "relevant_from", 0) is not None:
            return self
        return self.with_settings(relevant_from=relevant_from)

    def resolved(self, **chosen: Any) -> Self:
        """A copy with these values, which remembers those that replace a default."""
        resolved, fields = self.model_copy(update=chosen), type(self).model_fields
        resolved._chosen |= {name for name in chosen if getattr(self, name) == fields[name].default}
        return resolved

    def unresolved(self) -> Self:
        """The method as it would be fitted again: what followed from the data is left open once more."""
        fields = type(self).model_fields
        kept = {
            name: value for name, value in self if name not in self._chosen and value != fields[name].default
        }
        return type(self)(**kept)

    def __str__(self) -> str:
        """The method's spec, such as `als:rank=64`."""
        given = ",".join(f"{name}={value}" for name, value in self._given())
        return f"{self.name}:{given}" if given else self.name

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self._given())})"

    def _given(self) -> list[tuple[str, Any]]:
        return [(name, value) for name, value in self if name in self.model_fields_set and value is not None]


def _tables(
    descriptions: Descriptions, block: Block, counted: pa.Table, learned: Learned
) -> tuple[Tables, Sequence[float]]:
    items = keyed.with_counts(counted, pa.table({"id": counted["id"], **learned.items}))
    users = pa.table({"id": block.row_ids, **learned.users})
    return Tables(users, descriptions.added_to(items)), learned.losses
