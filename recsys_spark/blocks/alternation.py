"""Update each side of a grid from the other: in turn, or both at once."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

import numpy as np

from recsys_spark.blocks.grid import Grid, GridBlock, PlacedBlock, RoutedBlock, SmallGrid
from recsys_spark.engine.plan import Sharded
from recsys_spark.kernels.sparse import Csr
from recsys_spark.kernels.vectors import pad, padded

USERS, ITEMS = 0, 1


@dataclass(frozen=True)
class Incoming:
    """What a block learns of the other side."""

    columns: np.ndarray  # a padded row for each needed column; the update may overwrite it
    gramian: np.ndarray  # `Update.gramian`, summed over all blocks
    normal_equations: np.ndarray  # `Update.normal_equations`, summed over all blocks, for each own heavy row


class Update(Protocol):
    """How a side's rows follow from the other side's."""

    def sent(self, rows: np.ndarray) -> np.ndarray:
        """The part of the rows that the other side needs."""

    def gramian(self, rows: np.ndarray) -> np.ndarray:
        """A block's term of YᵀY, or an empty array if the update does not use it."""

    def normal_equations(self, cells: Csr, rows: np.ndarray) -> np.ndarray:
        """A block's partial normal equations for each heavy row of the other side."""

    def __call__(
        self, block: GridBlock, incoming: Incoming, previous: np.ndarray, last: bool
    ) -> tuple[np.ndarray, float]:
        """The block's new rows, and its term of the round's loss. `last` marks the users' side."""


@dataclass(frozen=True)
class State:
    """One block's user rows and item rows, and its term of the loss of every update so far."""

    rows: tuple[np.ndarray, np.ndarray]
    losses: list[float] = field(default_factory=list)

    def after(self, side: int, rows: np.ndarray, loss: float) -> "State":
        both = (rows, self.rows[ITEMS]) if side == USERS else (self.rows[USERS], rows)
        return State(both, [*self.losses, loss])


@dataclass(frozen=True)
class _Message:
    source: int
    target: int  # the side that it is for
    rows: np.ndarray  # to the sender's own number: which of its rows are meant
    gramian: np.ndarray
    normal_equations: np.ndarray
    # A block's whole state rides in its message to itself, which spares storing it between steps.
    kept: State | None


def alternate(
    grid: Grid, start: Sharded[State], update: Update, rounds: int, together: bool = False
) -> Sharded[State]:
    """Update the items and then the users in each round; or both `together`, from the other's old rows.

    A step is one Python call per block, and one exchange of a row for each distinct (block, column).
    The last steps run when the result is computed.
    """
    steps = [(ITEMS, USERS)] * rounds if together else [(ITEMS,), (USERS,)] * rounds
    if isinstance(grid, SmallGrid):
        return _through_the_driver(grid, start, update, steps)
    sides, state = (grid.users, grid.items), start
    for done, targets in enumerate(steps):
        if done and done % grid.steps_per_checkpoint == 0:
            state = state.checkpoint()
        sources, updated = [sides[1 - target] for target in targets], [sides[target] for target in targets]
        state = state.exchange(partial(_post, update, targets), *sources).map(
            partial(_advance, update, targets), *updated
        )
    return state


def _through_the_driver(
    grid: SmallGrid, start: Sharded[State], update: Update, steps: Sequence[tuple[int, ...]]
) -> Sharded[State]:
    """Each step's rows come to the driver and go out with the next step, which Spark sends once to each executor."""
    states = start.collect()
    for targets in steps:
        before = states
        for target in targets:
            others = np.concatenate([update.sent(state.rows[1 - target]) for state in before])
            step = partial(
                _step, update, target, pad(others), update.gramian(others), [s.rows[target] for s in before]
            )
            solved = (grid.users, grid.items)[target].map(step, start.numbers).collect()
            states = [state.after(target, *own) for state, own in zip(states, solved, strict=True)]
    # Stored, so that the later steps do not all carry every block's rows.
    return start.numbers.map(states.__getitem__).checkpoint()


def _step(
    update: Update,
    target: int,
    others: np.ndarray,
    gramian: np.ndarray,
    previous: list[np.ndarray],
    block: PlacedBlock,
    number: int,
) -> tuple[np.ndarray, float]:
    columns = others.take(block.places, axis=0, out=padded(len(block.places), others.shape[1]), mode="clip")
    return update(block, Incoming(columns, gramian, np.zeros(0)), previous[number], last=target == USERS)


def _post(
    update: Update, targets: tuple[int, ...], state: State, *sources: RoutedBlock
) -> Iterator[tuple[int, _Message]]:
    for target, source in zip(targets, sources, strict=True):
        rows, here = update.sent(state.rows[1 - target]), source.sends.block
        gramian, equations = update.gramian(rows), update.normal_equations(source.heavy_columns, rows)
        for block, needed in enumerate(source.sends.rows_for):
            content, kept = (needed, state) if block == here else (rows.take(needed, axis=0), None)
            owned = equations[source.heavy_column_owners == block]
            yield block, _Message(here, target, content, gramian, owned, kept)


def _advance(update: Update, targets: tuple[int, ...], inbox: Iterable[_Message], *own: RoutedBlock) -> State:
    sides = dict(zip(targets, own, strict=True))
    incoming: dict[int, Incoming] = {}
    for message in inbox:
        receives, rows = sides[message.target].receives, message.rows
        if message.kept:
            state = message.kept
            rows = update.sent(state.rows[1 - message.target]).take(rows, axis=0)
        got = incoming.get(message.target) or Incoming(padded(receives.size, rows.shape[1]), *np.zeros(2))
        got.columns[receives.rows_for[message.source], : rows.shape[1]] = rows
        incoming[message.target] = Incoming(
            got.columns, got.gramian + message.gramian, got.normal_equations + message.normal_equations
        )

    for target, block in sides.items():
        state = state.after(target, *update(block, incoming.pop(target), state.rows[target], target == USERS))
    return state
