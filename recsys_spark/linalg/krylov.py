"""The leading right singular vectors of an operator A, by restarted block Krylov iteration on AᵀA.

The blocks hold a basis B and its image W = AᵀA B. Each pass finds the best vectors within B, and extends B
by their residuals, which span the next Krylov block. Only matrices of B's width reach the driver.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from recsys_spark.blocks import ids
from recsys_spark.engine.plan import Sharded
from recsys_spark.kernels.hashing import random_rows
from recsys_spark.linalg.operator import ColumnBlock, Operator

log = logging.getLogger(__name__)

_MOST_PASSES = 300
_LEAST_PASSES = 3  # for the spare vectors to show a value that a good guess has missed
_KEPT_BLOCKS = 2  # of the best vectors at a restart, beside the last pass's

_Basis = tuple[np.ndarray, np.ndarray]  # a block's rows of B and of W


@dataclass(frozen=True)
class Spectrum:
    values: np.ndarray  # singular values, from the largest
    vectors: Sharded[np.ndarray]  # each block's rows of V, already computed
    passes: int = 0


def krylov_svd(
    operator: Operator, rank: int, tolerance: float, seed: int, start: Sharded[np.ndarray] | None = None
) -> Spectrum:
    """Stop once ‖AᵀAv - σ²v‖ ≤ tolerance · σ² for each vector. `start` is a guess at some of them."""
    length = operator.shape[1]
    width = block_width(rank, length)

    def first_block(columns: ColumnBlock, guess: np.ndarray | None = None) -> np.ndarray:
        block = random_rows(ids.hashes(columns.ids), width, seed).astype(np.float64)
        if guess is not None:
            # Noise keeps the block at full rank. Where the guess says nothing it stays strong, so that
            # whatever is new there can be found.
            guess = guess[:, :width]
            block[:, : guess.shape[1]] *= np.where(guess.any(axis=1), 1e-7, 1)[:, None] / length**0.5
            block[:, : guess.shape[1]] += guess
        return block

    fresh = operator.columns.map(first_block, *([start] if start else []))
    kept = operator.columns.map(lambda columns: (np.zeros((len(columns.ids), 0)),) * 2)
    known, passes = np.zeros((0, 0)), 0
    while True:
        passes, size = passes + 1, len(known)
        basis, reports = kept.map(
            _extend, fresh, operator.transposed_times(operator.times(fresh))
        ).checkpoint_and_report(_inner_products(size))
        del kept, fresh  # so that the last pass's basis is freed
        overlaps, products = np.sum(reports, axis=0)
        gram, projected = _bordered(np.eye(size), overlaps), _bordered(known, products)
        squares, best = rayleigh_ritz(projected, gram)

        # Stored apart, so that the next pass starts without reading the whole basis.
        residuals, spreads = basis.map(_residuals(best[:, :width], squares[:width])).checkpoint_and_report(
            lambda block: block.T @ block
        )
        spread = np.sum(spreads, axis=0)
        unsettled = np.sqrt(spread.diagonal()) > tolerance * squares[:width] + 1e-13 * squares[0]
        if not unsettled[: width if passes < _LEAST_PASSES else rank].any() or passes == _MOST_PASSES:
            break
        # Extending B by more than the unsettled residuals would only add rounding noise.
        directions = np.eye(len(spread))[:, unsettled] @ _orthonormaliser(
            spread[np.ix_(unsettled, unsettled)]
        )
        fresh = residuals.map(lambda block, by=directions: block @ by)
        restart = _restart(best, gram, width)
        kept = basis.map(lambda own, by=restart: (own[0] @ by, own[1] @ by))
        known = restart.T @ projected @ restart

    if unsettled[:rank].any():
        log.warning(
            f"The SVD stopped after {passes} passes with {unsettled[:rank].sum()} vectors short of the tolerance."
        )
    vectors = basis.map(lambda own: own[0] @ best[:, :rank]).checkpoint()
    return Spectrum(np.sqrt(squares[:rank].clip(0)), vectors, passes)


def block_width(rank: int, length: int) -> int:
    """The vectors to iterate on: some spare ones speed up the last that are wanted."""
    return min(8 * -(-(rank + max(rank // 8, 8)) // 8), length)


def _extend(kept: _Basis, fresh: np.ndarray, image: np.ndarray) -> _Basis:
    return np.hstack([kept[0], fresh]), np.hstack([kept[1], image])


def _inner_products(old: int) -> Callable[[_Basis], np.ndarray]:
    return lambda own: np.stack([own[0].T @ own[0][:, old:], own[0].T @ own[1][:, old:]])


def _residuals(best: np.ndarray, squares: np.ndarray) -> Callable[[_Basis], np.ndarray]:
    return lambda own: own[1] @ best - own[0] @ (best * squares)


def _bordered(corner: np.ndarray, border: np.ndarray) -> np.ndarray:
    """A symmetric matrix from its top left corner and its remaining columns."""
    whole = np.hstack([np.vstack([corner, border[: len(corner)].T]), border])
    return (whole + whole.T) / 2


def _orthonormaliser(gram: np.ndarray, least: float = 1e-10) -> np.ndarray:
    """T such that X T is an orthonormal basis of what X spans, given XᵀX."""
    lengths = np.sqrt(gram.diagonal().clip(1e-300))
    values, directions = np.linalg.eigh(gram / np.outer(lengths, lengths))
    real = values > least * values[-1]
    return directions[:, real] / np.sqrt(values[real]) / lengths[:, None]


def rayleigh_ritz(projected: np.ndarray, gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Rayleigh-Ritz values, from the largest, and their vectors as combinations of the basis."""
    orthonormal = _orthonormaliser(gram, least=1e-7)
    values, directions = np.linalg.eigh(orthonormal.T @ projected @ orthonormal)
    return values[::-1], orthonormal @ directions[:, ::-1]


def _restart(best: np.ndarray, gram: np.ndarray, width: int) -> np.ndarray:
    """The best vectors, and what the last pass's, which lead the basis, add to them.

    Keeping those makes a restarted iteration converge almost as fast as one that keeps everything.
    """
    leading, rest = np.hsplit(best, [_KEPT_BLOCKS * width])
    return np.hstack([leading, rest @ np.linalg.qr(rest.T @ gram[:, :width])[0]])
