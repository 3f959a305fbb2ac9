"""What the methods that combine other methods share."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa
from pydantic import InstanceOf, field_validator
from typing_extensions import Self

from recsys_spark.blocks import keyed
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.keyed import Columns
from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.blocks.summary import Summary
from recsys_spark.engine.plan import Sharded
from recsys_spark.fitting.folding import Folding
from recsys_spark.fitting.method import Fit, Learned, Method, Trained, Training
from recsys_spark.fitting.recommender import Recommender
from recsys_spark.fitting.specs import recommender
from recsys_spark.scoring.composite import CompositeScorer, as_part, part_of
from recsys_spark.scoring.explanations import Explainer
from recsys_spark.scoring.fitted import Tables
from recsys_spark.scoring.scorer import AdditiveScorer, Scorer

Parts = tuple[InstanceOf[Method], ...]


@dataclass(frozen=True)
class TrainedParts:
    """Several methods, fitted to the same ratings, with their columns side by side."""

    methods: tuple[Method, ...]
    scorers: tuple[AdditiveScorer, ...]
    tables: Sharded[Tables]
    details: dict[str, Any]

    @classmethod
    def of(cls, parts: Sequence[Method], training: Training, kept: Collection[int] = ()) -> "TrainedParts":
        """Each part starts from the part in its place of the earlier model, if that is of the same method.

        Those whose numbers are `kept` stay as they were there. They must have no columns of users.
        """

        def train(number: int, part: Method) -> Trained:
            earlier = _earlier_part(training.earlier, number, part)
            if earlier and number in kept:
                return replace(
                    earlier, tables=earlier.tables.map(_with_rows_of, ratings.by_user, ratings.items)
                )
            items = training.items if part.learns_from_items else None
            return part.train(replace(training, items=items, earlier=earlier))

        ratings = training.ratings
        trained = [train(number, part) for number, part in enumerate(parts)]
        first, *rest = (each.tables for each in trained)
        losses = {
            str(p): each.details["loss"]
            for p, each in zip(parts, trained, strict=True)
            if "loss" in each.details
        }
        scorers: Any = tuple(each.scorer for each in trained)
        methods = tuple(each.method for each in trained)
        return cls(methods, scorers, first.map(_side_by_side, *rest), {"part_losses": losses})

    def as_fit(self, scorer: Scorer) -> Fit:
        def learned(own: Tables) -> Learned:
            return Learned(keyed.columns(own.users), keyed.columns(own.items.drop_columns("count")))

        return Fit(scorer, self.tables.map(learned), self.details, {"parts": self.methods})


class Composite(Recommender):
    """A method whose scorer is a `CompositeScorer` over its `parts`. Each part folds in its own columns."""

    parts: Parts = ()

    @field_validator("parts", mode="before")
    @classmethod
    def _from_specs(cls, parts: Any) -> tuple[Method, ...]:
        methods = tuple(map(recommender, [parts] if isinstance(parts, str) else parts))
        for method in methods:
            if isinstance(method, Composite):
                raise ValueError(f"{method.name} is itself made of other models, and cannot be a part.")
        return methods

    def unresolved(self) -> Self:
        method = super().unresolved()
        return (
            method.with_settings(parts=[part.unresolved() for part in method.parts])
            if method.parts
            else method
        )

    def _fold(self, folding: Folding) -> Sharded[Columns]:
        assert isinstance(folding.scorer, CompositeScorer)
        scorers = folding.scorer.parts

        def of_part(number: int) -> Sharded[Columns]:
            scorer, of_users = scorers[number], folding.of_users

            def other_side(table: pa.Table) -> pa.Table:
                return scorer.known_items(part_of(table, number)) if of_users else part_of(table, number)

            own = folding.own.map(partial(part_of, part=number))
            others, needed = folding.others.map(other_side), folding.needed.map(other_side)
            view = replace(folding, scorer=scorer, own=own, others=others, needed=needed)
            return self.parts[number]._fold(view).map(partial(as_part, part=number))

        first, *rest = map(
            of_part, folding.scorer.listing_parts if folding.for_lists else range(len(scorers))
        )
        return first.map(lambda *parts: {name: part[name] for part in parts for name in part}, *rest)

    def _recount(self, scorer: Scorer, ratings: RatingMatrix) -> Fit | None:
        assert isinstance(scorer, CompositeScorer)
        scorers: list[Any] = list(scorer.parts)
        learned = ratings.items.map(lambda _: Learned())
        for number, part in enumerate(self.parts):
            if fit := part._recount(scorers[number], ratings):
                scorers[number], learned = fit.scorer, learned.map(partial(_with_part, number), fit.learned)
        return Fit(replace(scorer, parts=tuple(scorers)), learned)

    def _part_explainers(
        self, scorer: CompositeScorer, summary: Summary, items: Sharded[pa.Table]
    ) -> list[Explainer]:
        return [
            part._explainer(scorer.parts[number], summary, items.map(partial(part_of, part=number)))
            for number, part in enumerate(self.parts)
        ]


def _earlier_part(earlier: Trained | None, number: int, part: Method) -> Trained | None:
    if not earlier or not isinstance(method := earlier.method, Composite):
        return None
    assert isinstance(earlier.scorer, CompositeScorer)
    if number >= len(method.parts) or method.parts[number].name != part.name:
        return None
    tables = earlier.tables.map(lambda own: Tables(part_of(own.users, number), part_of(own.items, number)))
    return Trained(method.parts[number], earlier.scorer.parts[number], tables)


def _with_rows_of(own: Tables, block: Block, counted: pa.Table) -> Tables:
    return Tables(pa.table({"id": block.row_ids}), keyed.joined(keyed.ids_of(counted), own.items, counted))


def _side_by_side(*parts: Tables) -> Tables:
    def renamed(table: pa.Table, number: int) -> pa.Table:
        return pa.table({"id": table["id"], **as_part(keyed.columns(table), number)})

    users = (renamed(part.users, number) for number, part in enumerate(parts))
    items = (renamed(part.items, number) for number, part in enumerate(parts))
    return Tables(
        keyed.joined(keyed.ids_of(parts[0].users), *users),
        keyed.with_counts(parts[0].items.select(["id", "count"]), *items),
    )


def _with_part(number: int, whole: Learned, part: Learned) -> Learned:
    return Learned(whole.users | as_part(part.users, number), whole.items | as_part(part.items, number))
