"""A rough truncated SVD at a high rank, by Chebyshev-filtered subspace iteration on AᵀA.

It holds one block of vectors where `krylov_svd` holds four, and takes a fixed number of passes. The leading
vectors come out exact, and the last ones mixed with their like from beyond the rank.
"""

import numpy as np

from recsys_spark.blocks import ids
from recsys_spark.engine.plan import Sharded
from recsys_spark.kernels.hashing import random_rows
from recsys_spark.linalg.krylov import Spectrum, block_width, rayleigh_ritz
from recsys_spark.linalg.operator import Operator

_ROOTS = (2 + 2**0.5) / 4, (2 - 2**0.5) / 4  # of the quadratic that stays nearest to 0 from 0 to 1
_SPURIOUS = 1e-6  # of the largest squared value

_Pair = tuple[np.ndarray, np.ndarray]  # a block's rows of the vectors B, and of AᵀA B


def rough_svd(operator: Operator, rank: int, rounds: int, seed: int) -> Spectrum:
    """Each round takes two passes, which damp everything below the block's smallest value."""
    width = block_width(rank, operator.shape[1])

    def image(vectors: Sharded[np.ndarray]) -> Sharded[np.ndarray]:
        return operator.transposed_times(operator.times(vectors))

    def best_within(plan: Sharded[np.ndarray]) -> tuple[Sharded[_Pair], np.ndarray, np.ndarray]:
        vectors = plan.checkpoint()
        pairs, reports = vectors.map(lambda *pair: pair, image(vectors)).checkpoint_and_report(
            lambda pair: np.stack([pair[0].T @ pair[1], pair[0].T @ pair[0]])
        )
        squares, best = rayleigh_ritz(*np.sum(reports, axis=0))
        is_real = squares > _SPURIOUS * squares.max(initial=0)
        return pairs, squares[is_real], best[:, is_real]

    def filtered(pairs: Sharded[_Pair], best: np.ndarray, smallest: float) -> Sharded[np.ndarray]:
        first, second = (root * smallest for root in _ROOTS)
        halfway = pairs.map(lambda pair: (pair[1] - first * pair[0]) @ best).checkpoint()
        return halfway.map(lambda own, product: product - second * own, image(halfway))

    start = operator.columns.map(lambda own: random_rows(ids.hashes(own.ids), width, seed).astype(np.float64))
    spans_all = width == operator.shape[1]
    pairs, squares, best = best_within(start if spans_all else image(start))
    for _ in range(0 if spans_all or not len(squares) else rounds - 1):
        pairs, squares, best = best_within(filtered(pairs, best, squares[-1]))
    vectors = pairs.map(lambda pair: pair[0] @ best[:, :rank]).checkpoint()
    return Spectrum(np.sqrt(squares[:rank]), vectors)
