"""The ranker's network: its weights before any evidence, and after learning from some cuts."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from recsys_spark.fitting.ranking_examples import TOP, CutExamples
from recsys_spark.kernels.softmax_network import Examples, fit_linear, fit_network
from recsys_spark.scoring.features import USER_FEATURES
from recsys_spark.scoring.ndcg import discount
from recsys_spark.scoring.network import Network

# Each feature's weight before there is any evidence, for a user with likes and for one with none, and the
# least that it may become. The bounds keep what is disliked down, and let no source count against its own picks.
_PRIOR: dict[str, tuple[float, float, float | None]] = {
    "likes": (0.1, 0.1, None),
    "likes_slow": (0, 0, None),
    "likes_fast": (0.4, 0.4, None),
    "likes_fastest": (0.4, 0.4, None),
    "early_likes": (0.1, 0.2, None),
    "first_likes": (0.1, 0.2, None),
    "mean_rating": (0.2, 0.2, 0),
    "age": (-0.2, -0.2, None),
    "disliked": (2, 2, 2),
    "heavy_users": (0, 0, None),
    "factors": (0.7, 0.7, 0),
    "neighbors": (0.2, 0.2, 0.1),
    "sequence": (0.2, 0.2, 0),
    "again": (0.7, 0.7, 0),
    "again_lately": (0, 0, None),
    "own": (0, 0, None),
    "repeat_rate": (1, 1, None),
}
# The features that a network has only with an item file, a user file, or a small catalogue and no times.
_OPTIONAL: dict[str, tuple[float, float, float | None]] = {
    "ease": (0.2, 0.2, 0),
    "content": (0.1, 0.1, 0.02),
    "unrated": (-4, -4, None),
    "segment": (0.3, 0, 0),
}
_LISTS_FOR_HIDDEN_UNITS = 300
_HIDDEN_SHARE = 2 / 3
_COLD_EVIDENCE = 50  # in lists. However many new users there are, they all choose among the same few items
_CHARTS = "likes", "likes_fast", "likes_fastest"
_LEAST_LEAD, _LEADING_WEIGHT = 1.015, 100


def prior_network(timed: bool, optional: Collection[str] = ()) -> Network:
    """A user's own features are the same for all of their candidates, so their linear weights change no list.

    One is set to add the logarithm of how much the user does, which makes scores comparable across an audience.
    """
    prior = _PRIOR | {name: weights for name, weights in _OPTIONAL.items() if name in optional}
    linear, cold_linear, _ = zip(*prior.values(), strict=True)
    activity = {"recent_likes": 1} if timed else {"activity": 3}
    own = tuple(activity.get(name, 0) for name in USER_FEATURES)
    return Network(
        features=(*prior, *USER_FEATURES), linear=linear + own, cold_linear=cold_linear + (0,) * len(own)
    )


def learned_network(
    prior: Network, cuts: Sequence[tuple[CutExamples, float]], pairs: int, seed: int
) -> Network:
    """A linear model, drawn towards the prior, and where there are enough lists a neural one averaged with it."""
    warm = Examples.join([each.warm.weighted(weight) for each, weight in cuts])
    cold = Examples.join([each.cold.weighted(weight) for each, weight in cuts])
    cold = cold.weighted(_COLD_EVIDENCE / max(cold.gains.sum(), _COLD_EVIDENCE))
    linear, cold_linear = _linear(warm, prior, prior.linear), _linear(cold, prior, prior.cold_linear)
    network = replace(prior, linear=_numbers(linear), cold_linear=_numbers(cold_linear), learned_from=pairs)
    if len(warm.lengths) < _LISTS_FOR_HIDDEN_UNITS:
        return network
    direct, hidden, biases, output = fit_network(warm, seed)
    direct[-len(USER_FEATURES) :] = linear[-len(USER_FEATURES) :]
    network = replace(
        network,
        linear=_numbers(linear + _HIDDEN_SHARE * (direct - linear)),
        hidden=tuple(map(_numbers, hidden.T)),
        biases=_numbers(biases),
        output=_numbers(_HIDDEN_SHARE * output),
    )
    return _unless_a_chart_will_do(network, warm)


def _unless_a_chart_will_do(network: Network, examples: Examples) -> Network:
    """The network, if it clearly beats every chart. Otherwise the best chart leads, and the rest settles near ties.

    It was fitted to these very lists, so a narrow lead on them is likelier to be noise than skill.
    """

    def ndcg(scores: np.ndarray) -> float:
        return examples.gains_at_the_top(scores, TOP).sum(axis=0) @ discount(np.arange(1, TOP + 1))

    charts = {place: ndcg(examples.features[:, place]) for place in map(network.features.index, _CHARTS)}
    best = max(charts, key=charts.__getitem__)
    if ndcg(network(examples.features)) > _LEAST_LEAD * charts[best]:
        return network
    linear = np.array(network.linear)
    linear[best] += _LEADING_WEIGHT
    return replace(network, linear=_numbers(linear))


def _linear(examples: Examples, network: Network, prior: Sequence[float]) -> np.ndarray:
    bounds = [(_PRIOR | _OPTIONAL)[name][-1] for name in network.features if name not in USER_FEATURES]
    weights, used = np.array(prior, float), slice(len(bounds))
    examples = replace(examples, features=examples.features[:, used])
    weights[used] = fit_linear(examples, weights[used], bounds)
    return weights


def _numbers(array: np.ndarray) -> tuple[float, ...]:
    return tuple(float(f"{value:.7g}") for value in array)
