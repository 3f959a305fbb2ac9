"""A scorer with its distributed tables, and the lists and predictions that it gives."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from recsys_spark.blocks import ids, keyed
from recsys_spark.blocks.arrow import pinned_frame, tables_of
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.decoding import require_columns, to_entries
from recsys_spark.blocks.matrix import Layout, pack_by_user
from recsys_spark.blocks.sharded import Sharded
from recsys_spark.blocks.sweeping import sweep
from recsys_spark.errors import InputError
from recsys_spark.scoring import lists, predictions
from recsys_spark.scoring.explanations import Explainer, explained
from recsys_spark.scoring.scorer import Scorer, Users

log = logging.getLogger(__name__)

MOST_TOP = 10_000
_LONG_LIST = 100


@dataclass(frozen=True)
class Tables:
    """One block's users and own items, each with an `id` and the scorer's columns."""

    users: pa.Table
    items: pa.Table
    losses: Sequence[float] = ()  # its term of each iteration's loss


@dataclass(frozen=True)
class Fitted:
    name: str
    scorer: Scorer
    users: Sharded[Users]
    items: Sharded[pa.Table]
    scale: tuple[float, float] | None  # of the ratings, if the scorer predicts them

    def recommend(
        self,
        top: int,
        users: DataFrame | None = None,
        allow: DataFrame | None = None,
        deny: DataFrame | None = None,
        rules: lists.Rules = lists.NO_RULES,
        explainer: Explainer | None = None,
    ) -> DataFrame:
        check_top(top)
        name, scorer = self.name, self.scorer
        items = self._filtered(self._filtered(self.items, allow, keep=True), deny, keep=False)
        rules = replace(rules, offer_unrated=allow is not None)
        if top > _LONG_LIST:  # every slot takes memory, filled or not
            top = max(min(top, items.map(len).total()), 1)
        asked = self.users.map(lambda own: own.history.row_ids) if users is None else self._ids(users, "user")

        def make(own: Users, asked: pa.Array, tiles: Iterable[pa.Table]) -> lists.Lists:
            maker = lists.ListMaker(name, scorer, own, asked, top, rules)
            for tile in tiles:
                maker.consider(tile)
            return maker.finish()

        def explain(found: lists.Lists, asked: pa.Array, own: Users, tiles: Iterable[pa.Table]) -> pa.Table:
            assert explainer
            return explained(found, asked, own, tiles, scorer, explainer)

        found = self.users.map(make, asked, sweep(items))
        if explainer:  # pinned, so that one task need not hold two streams of tiles
            tables = found.pin().as_waypoint().map(explain, asked, self.users, sweep(self.items))
        else:
            tables = found.map(lists.Lists.to_table, asked)
        frame, sources = pinned_frame(tables, _count_sources)
        _report("list entries", sources)
        if (
            users is not None
            and sources
            and not sources[name] + sources[lists.FOLD_IN] + sources[lists.CONTENT]
        ):
            log.warning(
                "The model knows NONE of these users or of their items, so all get the fallback. Check the ids."
            )
        return frame

    def predict(self, pairs: DataFrame) -> DataFrame:
        require_columns(pairs, "user", "item")
        pairs = pairs.select("user", "item")
        name, scorer, scale = self.name, self.scorer, self.scale
        asked = pack_by_user(tables_of(pairs).map(to_entries), Layout.of(pairs), self.users.blocks, "keep")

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

        frame, sources = pinned_frame(self.users.map(make, asked, sweep(self.items)), _count_sources)
        _report("predictions", sources)
        if sources and not sources[name]:
            log.warning(
                "The model knows NONE of the pairs, so every prediction is the fallback. Check the ids."
            )
        return frame

    def _ids(self, frame: DataFrame, column: str) -> Sharded[pa.Array]:
        require_columns(frame, column)
        return keyed.distribute(frame.select(frame[column].alias("id")), self.users.blocks).map(keyed.ids_of)

    def _filtered(self, items: Sharded[pa.Table], named: DataFrame | None, keep: bool) -> Sharded[pa.Table]:
        if named is None:
            return items

        def select(table: pa.Table, wanted: pa.Array) -> pa.Table:
            return table.filter(ids.are_in(keyed.ids_of(table), wanted) == keep)

        return items.map(select, self._ids(named, "item"))


def check_top(top: int) -> None:
    if not isinstance(top, int) or not 1 <= top <= MOST_TOP:
        raise InputError(f"top must be a whole number from 1 to {MOST_TOP:,}, not {top!r}.")


def _count_sources(table: pa.Table) -> Counter[str]:
    counts = pc.value_counts(table["source"].cast(pa.string()))
    return Counter({row["values"]: row["counts"] for row in counts.to_pylist()})


def _report(what: str, sources: Counter[str]) -> None:
    shares = ", ".join(f"{count:,} from {source}" for source, count in sources.most_common())
    log.info("Made %s %s%s.", f"{sources.total():,}", what, shares and f": {shares}")
