"""What the ranker learns from at one cut: bounded samples of candidates, with their features and their hits."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import ids, keyed
from recsys_spark.blocks.block import Block
from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.blocks.tiles import broadcast_tiles
from recsys_spark.engine.plan import Sharded
from recsys_spark.fitting.user_file import UserFile
from recsys_spark.kernels.hashing import uniform
from recsys_spark.kernels.softmax_network import Examples
from recsys_spark.scoring.features import ITEM_FEATURES, cold_features
from recsys_spark.scoring.fitted import Tables
from recsys_spark.scoring.ndcg import discount
from recsys_spark.scoring.ranking import Candidates, RankerScorer
from recsys_spark.scoring.scorer import Wanted
from recsys_spark.scoring.tile import Tile
from recsys_spark.scoring.users import Users

TOP = 10
_SEED = 5_000_011
# A new user's list is drawn from all items, so theirs are the top of each of these, and as many at random.
_COLD_CHARTS, _COLD_LENGTH = ("likes_fastest", "likes_fast", "likes_slow", "first_likes", "likes"), 100
_COLD_HITS = 30  # that one new user may count for


@dataclass(frozen=True)
class _Parted:
    """One block's tables, and the later hits of its users who had liked something, and of the others."""

    tables: Tables
    warm: Block
    cold: Block


@dataclass(frozen=True)
class CutExamples:
    warm: Examples  # a list for each sampled user who had liked something before the cut
    cold: Examples  # one list for all the others together

    @classmethod
    def of(
        cls,
        scorer: RankerScorer,
        tables: Sharded[Tables],
        known: RatingMatrix,
        hits: Sharded[Block],
        users: int,
        with_own_items: bool,
        user_file: UserFile | None,
    ) -> "CutExamples":
        """`tables` were fitted on `known`, and `hits` came after. At most `users` warm users are sampled."""

        def by_warmth(own: Tables, block: Block) -> _Parted:
            rows = keyed.look_up(own.users.select(["id", "has_likes"]), block.row_ids)
            is_warm = keyed.numbers_of(rows, "has_likes") > 0
            return _Parted(own, block.where_rows(is_warm), block.where_rows(~is_warm))

        def lowest_draws(own: _Parted) -> np.ndarray:
            return np.sort(_draws(own.warm.row_ids))[:users].copy()

        stored, lowest = tables.map(by_warmth, hits).checkpoint_and_report(lowest_draws)
        last = np.sort(np.concatenate(lowest))[:users].max(initial=-1)
        tables, cold = stored.map(attrgetter("tables")), stored.map(attrgetter("cold"))
        sampled = stored.map(lambda own: own.warm.where_rows(_draws(own.warm.row_ids) <= last))
        everyone = tables.map(lambda own, history: Users(own.users, history), known.by_user)
        everyone = user_file.described(everyone) if user_file else everyone
        return cls(_warm(scorer, tables, everyone, sampled, with_own_items), _cold(scorer, tables, cold))


def _warm(
    scorer: RankerScorer,
    tables: Sharded[Tables],
    users: Sharded[Users],
    hits: Sharded[Block],
    with_own_items: bool,
) -> Examples:
    """In the order of the users' hashes, so that no partitioning changes what is learned."""

    def sampled(own: Users, wanted: Block) -> Users:
        return own.only(ids.positions(wanted.row_ids, own.history.row_ids))

    def propose(own: Users, tiles: Iterable[pa.Table]) -> tuple[Users, Block]:
        candidates = Candidates(scorer, own, np.arange(len(own.table)), Wanted(0, with_own_items))
        for tile in map(scorer.known_items, tiles):
            candidates.consider(Tile.of(tile))
        return own, Block(own.history.row_ids, *candidates.so_far())

    def label(
        proposed: tuple[Users, Block], wanted: Block, tiles: Iterable[pa.Table]
    ) -> tuple[np.ndarray, Examples]:
        (own, offered), cells = proposed, proposed[1].cells
        features = scorer.features(own, keyed.gather(tiles, offered.column_ids))
        matrix = features.of(cells.rows, cells.indices, features.source_scores(cells.rows, cells.indices))
        is_hit = wanted.find(offered) >= 0
        found = np.bincount(cells.rows, is_hit, len(cells))
        gains = (is_hit * (_worth(wanted) * TOP / found.clip(TOP))[cells.rows]).astype(np.float32)
        with_hits = np.flatnonzero(found)
        return _draws(offered.row_ids)[with_hits], Examples(matrix, gains, cells.counts).take(with_hits)

    items = tables.map(attrgetter("items"))
    proposed = users.map(sampled, hits).map(propose, broadcast_tiles(items)).checkpoint()
    order, parts = zip(*proposed.map(label, hits, broadcast_tiles(items)).collect(), strict=True)
    return Examples.join(parts).take(np.argsort(np.concatenate(order)))


def _cold(scorer: RankerScorer, tables: Sharded[Tables], hits: Sharded[Block]) -> Examples:
    blocks = tables.blocks

    def post(block: Block) -> Iterator[tuple[int, pa.Table]]:
        cells = block.cells
        gains = np.repeat(_worth(block) * _COLD_HITS / cells.counts.clip(_COLD_HITS), cells.counts)
        return keyed.by_owner(
            pa.table({"id": block.column_ids, "gain": cells.with_values(gains).column_sums()}), blocks
        )

    def with_gains(own: Tables, pieces: Iterable[pa.Table]) -> pa.Table:
        gains = np.zeros(len(own.items) + 1)
        for piece in pieces:
            np.add.at(
                gains, ids.positions(keyed.ids_of(piece), keyed.ids_of(own.items)), piece["gain"].to_numpy()
            )
        items = own.items.select(["id", *ITEM_FEATURES]).append_column("gain", pa.array(gains[:-1]))
        return leading(items.filter(scorer.learned_from(own.items)))

    def leading(items: pa.Table) -> pa.Table:
        orders = _draws(keyed.ids_of(items)), *(-keyed.numbers_of(items, name) for name in _COLD_CHARTS)
        return items.take(np.unique([np.argsort(order, kind="stable")[:_COLD_LENGTH] for order in orders]))

    items = leading(pa.concat_tables(tables.map(with_gains, hits.exchange(post)).collect()).sort_by("id"))
    gains = keyed.numbers_of(items, "gain").astype(np.float32)
    examples = Examples(cold_features(scorer.network.features, items), gains, np.array([len(items)]))
    return examples.take(np.flatnonzero([gains.any()]))


def _worth(hits: Block) -> np.ndarray:
    """What one hit at the top of a list adds to each user's NDCG."""
    return 1 / np.cumsum(discount(np.arange(1, TOP + 1)))[hits.cells.counts.clip(1, TOP) - 1]


def _draws(of: pa.Array) -> np.ndarray:
    return uniform(ids.hashes(of), _SEED)
