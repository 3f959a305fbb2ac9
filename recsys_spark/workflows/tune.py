"""Search a method's settings on validation data, and then measure the winner once on the test data."""

import json
import logging
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from itertools import cycle
from time import perf_counter
from typing import Any, TypeVar

import optuna
import pandas as pd
import tomli_w
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.blocks.splits import Split
from recsys_spark.engine.frames import Frame, backend_of
from recsys_spark.errors import InputError, option
from recsys_spark.evaluation.evaluator import MetricSums, score_on
from recsys_spark.evaluation.ground_truth import Criteria
from recsys_spark.evaluation.holdout import Holdout
from recsys_spark.evaluation.metrics import GOALS, METRICS, Goal, Metric
from recsys_spark.evaluation.results import estimate
from recsys_spark.evaluation.verdict import PairedTest, Verdict
from recsys_spark.fitting.method import Method, Range, Trained
from recsys_spark.fitting.recommender import Recommender
from recsys_spark.fitting.specs import recommender
from recsys_spark.ingest.frames import TableLike
from recsys_spark.models.hybrid import Hybrid
from recsys_spark.report import charts
from recsys_spark.report.notebook import Evaluation, paragraph
from recsys_spark.scoring.blend import BlendScorer
from recsys_spark.scoring.rules import check_top
from recsys_spark.settings import unknown
from recsys_spark.store.files import PathLike
from recsys_spark.store.outputs import staged_folder
from recsys_spark.workflows.compare import Comparison, folds, input_frames

log = logging.getLogger(__name__)

# Trials proposed together, and run together where cores are idle. It is fixed, so that the search is the same
# on any machine.
_ROUND = 3
M = TypeVar("M", bound=Method)


@dataclass(frozen=True)
class Trial:
    """One setting that the search tried."""

    model: str
    value: float | None  # on the validation data; None where the method refused these settings
    seconds: float


@dataclass(frozen=True, repr=False)
class TuneResult:
    """What `tune` found.

    Attributes:
        best: The method with the settings that did best on the validation data.
        trials: Every setting that was tried, in order.
        metrics: The best and the untuned method on the test data, beside the references.
        verdict: Whether the best beats the strongest reference, and the untuned method.
    """

    best: Recommender
    trials: list[Trial]
    metrics: Evaluation
    verdict: Verdict

    def __repr__(self) -> str:
        return f"{self._heading()}\n\n{self.metrics!r}"

    def _repr_html_(self) -> str:
        trials = pd.DataFrame(map(asdict, self.trials), range(1, len(self.trials) + 1))
        return paragraph([self._heading()]) + self.metrics._repr_html_() + trials.to_html()

    def _heading(self) -> str:
        return f"The best of {len(self.trials)} trials is {self.best}."


def tune(
    model: Recommender | str,
    train: TableLike,
    test: TableLike | None = None,
    *,
    metric: Goal = "ndcg",
    trials: int = 30,
    split: str | None = None,
    top: int = 10,
    seed: int = 0,
    relevant_from: float | None = None,
    keep_seen: bool = False,
    items: TableLike | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    configuration: Mapping[str, Any] | None = None,
) -> TuneResult:
    """Search a method's hyperparameters on validation data, and measure the winner once on the test data.

    Args:
        model: The method, which is also the first trial. The settings that it gives stay fixed, and the rest of
            its `search_space` is searched. For a hybrid, those of its parts are.
        train: A Spark or pandas DataFrame of user, item[, rating][, time].
        test: Held-out rows of the same form. Without them, `split` holds some out of `train`.
        metric: The key of the metric to optimise, such as `ndcg`, `recall`, `auc` or `rmse`.
        trials: How many settings to try.
        split: What to hold out, as for `evaluate`: first the test data, and then the validation data from what
            is left. With `test`, it chooses the validation data alone.
        top: The length of each list.
        seed: The seed of the search, and of a random split.
        relevant_from: The least held-out value that is a hit. By default, everything but a dislike is.
        keep_seen: Whether lists may hold a user's own items, so that a repeat is a hit.
        items: A table with a row for each item, for titles and for content-based methods.
        out: A folder to write best.toml, trials.json, metrics.json and report.html to.
        overwrite: Whether to replace an earlier output in `out`.
        configuration: What best.toml is to hold, besides the winner in its tables `train` and `run`.

    Returns:
        The best method, every trial, and the metrics and the verdict on the test data.

    Example:
        >>> result = rs.tune("implicit-als", ratings, trials=20)
        >>> model = result.best.fit(ratings)
    """
    check_top(top)
    start, how = recommender(model), Split.parse(split, seed)
    check_tunable(start)
    if metric not in GOALS:
        raise unknown("metric", metric, GOALS)
    if trials < 1:
        raise InputError(f"{option('trials')} must be at least 1, not {trials}.")
    goal, (train, test, items) = METRICS[metric], input_frames(train, test, items)
    with ExitStack() as stack:
        folder = (
            None if out is None else stack.enter_context(staged_folder(backend_of(train), out, overwrite))
        )
        ratings = stack.enter_context(RatingMatrix.pack(train, width=_widest(start)))
        criteria = Criteria(ratings.summary, top, relevant_from, keep_seen)
        final = stack.enter_context(folds(ratings, test, how, criteria)[0])
        with ExitStack() as searching:
            # Not even the scale of the test ratings may reach the search.
            inner = replace(how, seed=seed + 1, since=None if test is None else how.since)
            try:
                holdouts = folds(final.train, None, inner, replace(criteria, log=final.train.summary))
                validation = list(map(searching.enter_context, holdouts))
            except InputError as reason:
                raise InputError(
                    f"The training rows cannot be split again, for validation. {reason}"
                ) from None
            best, tried = _Tuner(start, goal, validation, items).run(trials, seed)

        if final.split and len(validation) > 1:
            final = replace(final, split=Split("random", 1 / how.folds))  # which is what the first fold is
        name = str(model) if best is start else str(best)
        contenders = {str(model): start, name: best}
        comparison = Comparison(items, [name, str(model)])
        comparison.add_references(final, but=list(contenders))
        for spec, method in contenders.items():
            comparison.add(spec, method, final, shown=folder is not None and spec == name)
        metrics = comparison.result(name, ratings_first=goal.source == "predictions")
        gain = _gain(metrics, name, str(model), metric, trials)
        metrics.verdict = replace(metrics.verdict, reasons=[*metrics.verdict.reasons, *gain])
        if folder:
            values = {number: trial.value for number, trial in enumerate(tried, 1) if trial.value is not None}
            comparison.write(folder, ratings, metrics, [charts.search(values, metric, top)])
            (folder / "trials.json").write_text(json.dumps(list(map(asdict, tried)), indent=2) + "\n")
            given = dict(configuration or {})
            winner = {job: {**given.get(job, {}), "model": name} for job in ("train", "run")}
            (folder / "best.toml").write_text(tomli_w.dumps(given | winner))
    return TuneResult(best, tried, metrics, metrics.verdict)


def check_tunable(method: Recommender) -> None:
    """Refuse a method that leaves nothing to search. A hybrid is searched through its parts."""
    searched = method.parts if isinstance(method, Hybrid) else (method,)
    if not searched or any(map(_open_space, searched)):
        return
    if settings := [name for each in searched for name in each.search_space]:
        raise InputError(f"{method} fixes all that can be tuned. Leave out one of: {', '.join(settings)}.")
    raise InputError(f"{method} has no settings to tune. Use evaluate to measure it as it is.")


def _open_space(method: Method) -> dict[str, Range | tuple]:
    """The part of the search space that the caller has not fixed."""
    fixed = method.model_fields_set
    return {name: values for name, values in method.search_space.items() if name not in fixed}


@dataclass(frozen=True)
class _Search:
    """Optuna's TPE sampler, for the open settings of a method or of one part of a hybrid."""

    study: optuna.Study
    distributions: dict[str, BaseDistribution]
    part: int | None

    @classmethod
    def of(cls, method: Method, part: int | None, trials: int, seed: int) -> "_Search":
        study = _quiet_study(seed + (part or 0), random_trials=max(min(trials // 3, 10), _ROUND))
        return cls(study, {name: _distribution(values) for name, values in _open_space(method).items()}, part)

    def propose(self, best: Recommender) -> tuple[optuna.Trial, Recommender]:
        """The best method so far, with new values for these settings."""
        question = self.study.ask(self.distributions)
        if self.part is None:
            return question, _with(best, question.params)
        assert isinstance(best, Hybrid)
        parts = list(best.parts)
        parts[self.part] = _with(parts[self.part], question.params)
        return question, best.with_settings(parts=parts)


@dataclass(frozen=True)
class _Tuner:
    """Tries settings on the validation folds. A hybrid's parts take turns, a round each, while the rest stay."""

    start: Recommender
    metric: Metric
    validation: Sequence[Holdout]
    items: Frame | None

    def run(self, trials: int, seed: int) -> tuple[Recommender, list[Trial]]:
        direction, train = self.metric.direction, self.validation[0].train
        label = self.metric.heading(self.validation[0].criteria.top)
        # Alone, the first trial also lays out the blocks that the others share.
        first, trained = self._try(self.start)
        assert first.value is not None
        log.info(f"Trial 1 of {trials}: {self.start} has {label} {first.value:.4f}")
        origin, searches = self._searches(trained, trials, seed)
        best, merit, tried, turns = origin, first.value * direction, [first], cycle(searches)
        with ThreadPoolExecutor(max(train.backend.slots // train.blocks, 1)) as pool:
            while len(tried) < trials:
                search = next(turns)
                asked = [search.propose(best) for _ in range(min(_ROUND, trials - len(tried)))]
                results = pool.map(self._try_or_pass, [method for _, method in asked])
                for (question, method), trial in zip(asked, results, strict=True):
                    tried.append(trial)
                    if trial.value is None:
                        search.study.tell(question, state=optuna.trial.TrialState.FAIL)
                        continue
                    search.study.tell(question, trial.value * direction)
                    log.info(f"Trial {len(tried)} of {trials}: {trial.model} has {label} {trial.value:.4f}")
                    if trial.value * direction > merit:
                        best, merit = method, trial.value * direction
        return self.start if best is origin else best, tried

    def _searches(self, first: Trained, trials: int, seed: int) -> tuple[Recommender, list[_Search]]:
        """The method to vary, with any parts that it chose in the `first` trial; and the searches to take in turn."""
        if not isinstance(self.start, Hybrid):
            return self.start, [_Search.of(self.start, None, trials, seed)]
        blend = first.scorer
        assert isinstance(first.method, Hybrid) and isinstance(blend, BlendScorer)
        parts = self.start.parts or [part.unresolved() for part in first.method.parts]

        def bears_on_metric(number: int) -> bool:
            predicts = blend.parts[number].predicts_ratings
            if self.metric.source == "predictions":
                return predicts
            return not predicts or blend.list_weights[number] > 0

        tunable = [number for number, part in enumerate(parts) if _open_space(part)]
        numbers = list(filter(bears_on_metric, tunable)) or tunable
        searches = [_Search.of(parts[number], number, trials // len(numbers), seed) for number in numbers]
        return self.start.with_settings(parts=parts), searches

    def _try(self, method: Recommender) -> tuple[Trial, Trained]:
        """The trial, and the last fold's fit, whose tables have been freed."""
        began, sums, key = perf_counter(), MetricSums(), self.metric.key
        items = self.items if method.learns_from_items else None
        for holdout in self.validation:
            with method.judged_from(holdout.criteria.relevant_from).fit(holdout.train, items) as model:
                if self.metric.source == "predictions" and model.fitted.scale is None:
                    raise InputError(
                        f"{method} predicts no ratings, so it has no {key}. Try {option('metric', 'ndcg')}."
                    )
                sums += score_on(key, model.fitted, holdout)
                trained = model.trained
        if (found := estimate(sums.by_user, self.metric)) is None:
            raise InputError(f"{key} is undefined on these ratings. Choose another {option('metric')}.")
        return Trial(str(method), found.value, perf_counter() - began), trained

    def _try_or_pass(self, method: Recommender) -> Trial:
        try:
            return self._try(method)[0]
        except InputError as refusal:
            log.info(f"Passing over {method}: {refusal}")
            return Trial(str(method), None, 0.0)


def _quiet_study(seed: int, random_trials: int) -> optuna.Study:
    sampler = optuna.samplers.TPESampler(seed=seed % 2**32, n_startup_trials=random_trials)
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        return optuna.create_study(sampler=sampler, direction="maximize")
    finally:
        optuna.logging.set_verbosity(verbosity)


def _distribution(values: Range | tuple) -> BaseDistribution:
    if not isinstance(values, Range):
        return CategoricalDistribution(values)
    if isinstance(values.low, int) and isinstance(values.high, int):
        return IntDistribution(values.low, values.high, log=values.log)
    return FloatDistribution(values.low, values.high, log=values.log)


def _with(method: M, settings: Mapping[str, Any]) -> M:
    """Three digits are as many as a search can tell apart, and keep the spec short."""
    rounded = {name: float(f"{v:.3g}") if isinstance(v, float) else v for name, v in settings.items()}
    return method.with_settings(**rounded)


def _widest(method: Method) -> int:
    if isinstance(method, Hybrid):
        return max([method.width, *map(_widest, method.parts)])
    space = _open_space(method)
    largest = {name: values.high for name, values in space.items() if isinstance(values, Range)}
    return max(method.width, _with(method, largest).width)


def _gain(metrics: Evaluation, best: str, start: str, metric: str, trials: int) -> list[str]:
    """A sentence on what the search gained, if that can be told."""
    if best == start:
        return [f"In {trials} trials, none did better on the validation data than the settings given."]
    if metric not in metrics[best]:
        return []
    test = PairedTest(metrics, best, start, metric)
    how = "ahead of" if test.lead > 0 else "NO better than"
    return [f"On the test data it is {how} the untuned {start}: {test.evidence}"]
