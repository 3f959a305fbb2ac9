"""The answer to "which model do I ship, and is it better than showing the most popular items?"."""

from dataclasses import dataclass
from typing import Literal

from recsys_spark.evaluation.names import BASELINE, MEASURES, POPULAR, Metrics

Outcome = Literal["better", "unclear", "worse"]
_SAME_ERROR = 0.001  # the share of an RMSE that no user would notice; the default model's is the baseline's


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    headline: str
    reasons: list[str]
    model: str | None = None  # the one that it is about

    def __str__(self) -> str:
        return "\n".join([self.headline, *self.reasons])


@dataclass(frozen=True)
class Duel:
    """Two models on one metric, for the same users."""

    metrics: Metrics
    model: str
    rival: str
    key: str

    @property
    def lead(self) -> float:
        """Positive where the model is ahead."""
        ours, theirs = (self.metrics[name][self.key] for name in (self.model, self.rival))
        return (ours - theirs) * MEASURES[self.key].better

    @property
    def interval(self) -> list[float] | None:
        return self.metrics[self.model]["difference_intervals"][self.rival].get(self.key)

    @property
    def is_clear(self) -> bool:
        return self.interval is not None and self.interval[0] * self.interval[1] > 0

    @property
    def outcome(self) -> Outcome:
        """Behind is behind, however narrowly. Only a lead has to be proved."""
        return "worse" if self.lead < 0 else "better" if self.is_clear else "unclear"

    @property
    def evidence(self) -> str:
        top = self.metrics[self.model]["top"]
        ours, theirs = (self.metrics[name][self.key] for name in (self.model, self.rival))
        change = f" ({ours / theirs - 1:+.1%})" if theirs > 0 else ""
        figures = f"{MEASURES[self.key].label.format(top)} is {ours:.4f} against {theirs:.4f}{change}"
        if self.interval is None:
            return f"{figures}."
        doubt = "" if self.is_clear else " That may be chance."
        low, high = self.interval
        return f"{figures}, a difference of {low:+.4f} to {high:+.4f} at 95% confidence.{doubt}"


def judge(metrics: Metrics, model: str | None = None, ratings_first: bool = False) -> Verdict:
    """The verdict on `model`, or on the one with the best lists."""
    if not metrics:
        return Verdict("unclear", "There are too few ratings to hold some out, so nothing was measured.", [])
    entrants = [name for name in metrics if name not in (POPULAR, BASELINE)] or list(metrics)[:1]
    ranked = [model] if model else sorted(entrants, key=lambda name: -metrics[name]["ndcg"])
    verdicts = [_on_lists(metrics, ranked)]
    predictors = [name for name in ranked if "rmse" in metrics[name] and name != BASELINE]
    if predictors and BASELINE in metrics:
        best = min(predictors, key=lambda name: metrics[name]["rmse"])
        verdicts.insert(0 if ratings_first else 1, _on_ratings(Duel(metrics, best, BASELINE, "rmse")))
    first, *others = verdicts
    reasons = [*first.reasons, *(line for other in others for line in (other.headline, *other.reasons))]
    return Verdict(first.outcome, first.headline, reasons + _on_new_users(metrics[ranked[0]]), ranked[0])


def _on_lists(metrics: Metrics, ranked: list[str]) -> Verdict:
    best = ranked[0]
    if best == POPULAR:
        ndcg = f"NDCG@{metrics[best]['top']} is {metrics[best]['ndcg']:.4f}."
        return Verdict(
            "unclear", "These are the most popular items: the lists that a model has to beat.", [ndcg]
        )
    duel = Duel(metrics, best, POPULAR, "ndcg")
    headline = {
        "better": f"{best} beats showing the most popular items.",
        "unclear": f"{best} is not clearly better than showing the most popular items.",
        "worse": f"{best} loses to popularity: showing the most popular items does better.",
    }[duel.outcome]
    reasons = [duel.evidence]
    if len(ranked) > 1:
        runner_up = Duel(metrics, best, ranked[1], "ndcg")
        margin = "clearly ahead of" if runner_up.is_clear else "but too close to tell from"
        reasons.append(
            f"Its lists are the best of the {len(ranked)} compared, {margin} those of {ranked[1]}."
        )
    return Verdict(duel.outcome, headline, reasons)


def _on_ratings(duel: Duel) -> Verdict:
    if abs(duel.lead) < _SAME_ERROR * duel.metrics[duel.rival][duel.key]:
        return Verdict(
            "unclear", f"{duel.model} predicts ratings as well as the baseline, and no better.", []
        )
    how = {"better": "better", "unclear": "not clearly better", "worse": "worse"}[duel.outcome]
    headline = f"{duel.model} is {how} than the baseline at predicting ratings."
    return Verdict(duel.outcome, headline, [duel.evidence])


def notable_new_share(figures: dict) -> float:
    """The share of the test users who are new; or 0, where they are too few to speak of."""
    share = figures["new_users"]["test_users"] / figures["test_users"]
    return share if share >= 0.05 else 0


def _on_new_users(figures: dict) -> list[str]:
    if not (share := notable_new_share(figures)):
        return []
    return [f"{share:.0%} of the test users are new, with no history to go by. They are also shown apart."]
