"""A scorer with its distributed tables, and the lists and predictions that it gives."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.blocks import ids, keyed
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.decoding import Log, to_entries
from recsys_spark.blocks.matching import check_matches
from recsys_spark.blocks.packing import pack_by_user
from recsys_spark.blocks.summary import Summary
from recsys_spark.blocks.tiles import broadcast_tiles, with_known
from recsys_spark.engine.frames import Frame, to_frame
from recsys_spark.engine.plan import Sharded
from recsys_spark.errors import option
from recsys_spark.scoring import predictions
from recsys_spark.scoring.chain import ListMaker, may_run_out
from recsys_spark.scoring.content import PROFILE, ContentScorer
from recsys_spark.scoring.explanations import Explainer, explained
from recsys_spark.scoring.lists import PERSONAL, Lists, Source, served_by
from recsys_spark.scoring.products import OwnItems
from recsys_spark.scoring.profiles import user_profiles
from recsys_spark.scoring.rules import NO_RULES, Filter, Rules, Supply, check_top, distributed_ids
from recsys_spark.scoring.scorer import Scorer
from recsys_spark.scoring.users import Users

log = logging.getLogger(__name__)

_LONG_LIST = 100


@dataclass(frozen=True)
class Tables:
    """One block's users and own items, each with an `id` and the scorer's columns."""

    users: pa.Table
    items: pa.Table

    def with_item_columns(self, more: pa.Table) -> "Tables":
        return Tables(self.users, keyed.extended(self.items, more))


@dataclass(frozen=True)
class Fitted:
    name: str
    scorer: Scorer
    users: Sharded[Users]
    items: Sharded[pa.Table]
    trained_on: Summary

    @property
    def scale(self) -> tuple[float, float] | None:
        """The range of the ratings, if the scorer predicts them."""
        return (self.trained_on.low, self.trained_on.high) if self.scorer.predicts_ratings else None

    def recommend(
        self,
        top: int,
        users: Frame | None = None,
        only: Filter | None = None,
        rules: Rules = NO_RULES,
        candidates: Frame | None = None,
        explainer: Explainer | None = None,
    ) -> Any:
        check_top(top)
        name, scorer, only = self.name, self.scorer, only or Filter()
        among = None if candidates is None else self._packed(candidates).map(_distinct_pairs).checkpoint()
        items = only.applied_to(self._with_candidates(among) if among else self.items)
        asked = self._asked(users, among)
        if only.names_items or among or rules.most_per_group or top > _LONG_LIST:
            supply = Supply.of(items, top, rules.most_per_group)
            if not supply.longest:
                log.warning("The rules leave NO item to list.")
            top = supply.length_with(len(rules.pinned))
            if supply.unrated and (among or only.names_items):
                rules = replace(rules, runs_out_from=0 if among else supply.runs_out_from)
        everyone = self.with_profiles(rules).users

        def make(own: Users, asked: pa.Array, tiles: Iterable[pa.Table], among: Block | None = None) -> Lists:
            maker = ListMaker(name, scorer, own, asked, top, rules, among)
            for tile in tiles:
                maker.consider(tile)
            return maker.finish()

        def explain(found: Lists, asked: pa.Array, own: Users, tiles: Iterable[pa.Table]) -> pa.Table:
            assert explainer
            return explained(found, asked, own, tiles, scorer, explainer)

        found = everyone.map(make, asked, broadcast_tiles(items), *filter(None, [among]))
        if explainer:  # stored first, so that one task need not hold two streams of tiles
            tables = found.checkpoint().map(explain, asked, everyone, broadcast_tiles(self.items))
        else:
            tables = found.map(Lists.to_table, asked)
        frame, sources = _computed(tables)
        _report("list entries", sources)
        is_personal = any(sources[source.label(name)] for source in PERSONAL)
        if isinstance(scorer, OwnItems) and not rules.keep_seen:
            log.warning(f"{name} scores only a user's own items, so it needs {option('keep_seen', True)}.")
        elif (
            sources
            and not (is_personal or among or only.names_items or rules.pinned)
            and self._has_any(asked)
        ):
            log.warning("The model knows NONE of these users' items, so all get the fallback. Check the ids.")
        return frame

    def predict(self, pairs: Frame) -> Any:
        name, scorer, scale = self.name, self.scorer, self.scale

        def make(own: Users, block: Block, tiles: Iterable[pa.Table]) -> pa.Table:
            predictor = predictions.Predictor(scorer, own, block, scale)
            for tile in tiles:
                predictor.consider(tile)
            values, known = predictor.finish()
            return pa.table(
                {
                    "user": block.row_ids.take(block.cells.rows),
                    "item": block.column_ids.take(block.cells.indices),
                    "prediction": values,
                    "source": pa.DictionaryArray.from_arrays(
                        known.astype(np.int8), [predictions.FALLBACK, name]
                    ),
                }
            )

        asked = self._packed(pairs, timed=scorer.reads_times)
        frame, sources = _computed(self.users.map(make, asked, broadcast_tiles(self.items)))
        _report("predictions", sources)
        if sources and not sources[name]:
            log.warning(
                "The model knows NONE of the pairs, so every prediction is the fallback. Check the ids."
            )
        return frame

    def with_profiles(self, rules: Rules) -> "Fitted":
        """The model with a content profile for each user who may be offered items that nobody has."""
        if rules.runs_out_from == np.inf or isinstance(self.scorer, ContentScorer):
            return self

        def in_need(own: Users) -> np.ndarray:
            return may_run_out(own, own.history.row_ids, rules)

        def needs(own: Users, items: pa.Table) -> bool:
            return PROFILE[0] in items.column_names and bool(in_need(own).any())

        def histories(own: Users) -> Block:
            wanted = in_need(own) | (served_by(own.table) == Source.CONTENT)
            return own.history.masked(np.repeat(wanted, own.history.cells.counts))

        if not any(self.users.map(needs, self.items).collect()):
            return self
        described = self.items.map(lambda table: table.select(["id", *PROFILE]))
        profiles = with_known(
            self.users.map(histories), described, partial(user_profiles, summary=self.trained_on)
        )
        return replace(self, users=self.users.map(Users.with_columns, profiles.checkpoint()))

    def _packed(self, pairs: Frame, timed: bool = False) -> Sharded[Block]:
        rows = Log.of(pairs, "user", "item", *["time"] * timed)
        return pack_by_user(rows.batches.tables.map(to_entries), rows.layout(), self.users.blocks)

    def _asked(self, users: Frame | None, candidates: Sharded[Block] | None) -> Sharded[pa.Array]:
        """The users who get a list."""
        everyone = self.users.map(attrgetter("everyone"))
        if users is None:
            return candidates.map(attrgetter("row_ids")) if candidates else everyone
        asked = distributed_ids(users, "user", everyone.blocks)
        check_matches(asked, everyone, "users", "the model")
        return asked

    def _has_any(self, asked: Sharded[pa.Array]) -> bool:
        return any(
            self.users.map(lambda own, named: ids.are_in(named, own.history.row_ids).any(), asked).collect()
        )

    def _with_candidates(self, candidates: Sharded[Block]) -> Sharded[pa.Table]:
        """The items, with a row that says nothing for each candidate that the model has never heard of."""
        blocks = candidates.blocks

        def post(block: Block) -> Iterator[tuple[int, pa.Table]]:
            return keyed.to_every_owner(pa.table({"id": block.column_ids}), blocks)

        def distinct(pieces: Iterable[pa.Table]) -> pa.Array:
            return ids.union(list(map(keyed.ids_of, pieces)))[0]

        named = candidates.exchange(post).map(distinct).checkpoint()
        check_matches(named, self.items.map(keyed.ids_of), "candidates", "the model", strict=True)
        fits = all(named.map(lambda own, items: ids.fit_type(own, items["id"].type), self.items).collect())

        def extended(items: pa.Table, own: pa.Array) -> pa.Table:
            own = ids.spelling(own).cast(items["id"].type if fits else pa.string())
            table = keyed.with_counts(items, pa.table({"id": own}))
            return table.filter(ids.are_in(keyed.ids_of(table), own))

        return self.items.map(extended, named)


def _distinct_pairs(block: Block) -> Block:
    """A pair with a null id is no candidate."""
    has_user, has_item = (each.is_valid().to_numpy(False) for each in (block.row_ids, block.column_ids))
    return block.where(has_user[block.cells.rows] & has_item[block.cells.indices]).merged("sum")


def _computed(tables: Sharded[pa.Table]) -> tuple[Any, Counter[str]]:
    """A frame that depends on nothing else, and how many of its rows each source filled."""
    stored, reports = tables.checkpoint_and_report(lambda table: (table.schema, _count_sources(table)))
    schemas, counts = zip(*reports, strict=True)
    return to_frame(stored, lambda table: [table], schemas[0]), sum(counts, Counter())


def _count_sources(table: pa.Table) -> Counter[str]:
    counts = pc.value_counts(table["source"].cast(pa.string()))
    return Counter({row["values"]: row["counts"] for row in counts.to_pylist()})


def _report(what: str, sources: Counter[str]) -> None:
    shares = ", ".join(f"{count:,} from {source}" for source, count in sources.most_common())
    log.info("Made %s %s%s.", f"{sources.total():,}", what, shares and f": {shares}")
