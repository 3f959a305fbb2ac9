"""Fit several methods on the same ratings and score them on the same held-out ones."""

import json
import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import partial
from time import perf_counter

from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.blocks.splits import Split
from recsys_spark.engine.frames import Frame, backend_of, read_frame, to_frame
from recsys_spark.errors import InputError, option
from recsys_spark.evaluation.evaluator import MetricSums, score_lists, score_model
from recsys_spark.evaluation.external import pack_lists
from recsys_spark.evaluation.ground_truth import Criteria
from recsys_spark.evaluation.holdout import Holdout, given, held_out
from recsys_spark.evaluation.overview import overview
from recsys_spark.evaluation.references import BASELINE, POPULAR, TRENDING
from recsys_spark.evaluation.results import to_metrics
from recsys_spark.evaluation.verdict import judge
from recsys_spark.fitting.recommender import Recommender
from recsys_spark.fitting.specs import recommender
from recsys_spark.ingest.frames import TableLike, items_frame, lists_frame, ratings_frame
from recsys_spark.report.charts import Chart
from recsys_spark.report.model_sample import ModelSample, sample_model
from recsys_spark.report.notebook import Evaluation
from recsys_spark.report.page import Page
from recsys_spark.scoring.rules import check_top
from recsys_spark.store.files import PathLike, StoragePath
from recsys_spark.store.outputs import staged_folder

log = logging.getLogger(__name__)


class Comparison:
    """Gathers the metrics of models, by their specs, over any number of folds."""

    def __init__(
        self, items: Frame | None = None, names: Sequence[str] = (), user_info: TableLike | None = None
    ) -> None:
        """`names` come first in the results, whatever the order of the work."""
        self._items, self._user_info = items, user_info
        self._sums = defaultdict(MetricSums, {name: MetricSums() for name in names})
        self._holdout: Holdout | None = None
        self._half_life: float | None = None  # that the trending reference chose
        self.samples: dict[str, ModelSample] = {}

    def add(self, name: str, method: Recommender, holdout: Holdout, shown: bool = False) -> Recommender:
        """Fit and score a method, and return it as it is to be fitted on the whole log.

        If it is to be `shown` in the report, also keep a sample of the model.
        """
        items, criteria, began = self._items, holdout.criteria, perf_counter()
        if items is not None and not method.learns_from_items:
            items = _titles_only(items) if shown else None  # the rest would take time, and change no score
        user_info = None if name in (*holdout.simple_rules, BASELINE) else self._user_info
        judged = method.judged_from(criteria.relevant_from)
        with judged.fit(holdout.train, items, user_info=user_info) as model:
            self._sums[name] += MetricSums(pooled={"fit_seconds": (perf_counter() - began, 1)})
            self._score(name, holdout, partial(score_model, model.fitted))
            if name == TRENDING:
                self._half_life = model.details.get("half_life")
            if shown and name not in self.samples:
                self.samples[name] = sample_model(model, criteria.top, criteria.keep_seen)
            return method.after_trial(model.trained)

    def add_references(self, holdout: Holdout, but: Sequence[str] = (), baseline: bool = True) -> None:
        """Add the simple rules that suit the holdout, and the baseline, except those named in `but`."""
        for name in [*holdout.simple_rules, *[BASELINE] * baseline]:
            if name not in but:
                self.add(name, recommender(name), holdout)

    def add_lists(self, name: str, lists: Frame, holdout: Holdout) -> None:
        packed = pack_lists(lists, holdout.train.blocks)
        try:
            self._score(name, holdout, partial(score_lists, packed))
        finally:
            packed.release()
        if not self._sums[name].by_user.weight("fallback_share"):
            log.warning(f"NONE of the test users has a list in {name}. Check the ids.")

    def predicts_ratings(self, name: str) -> bool:
        return self._sums[name].by_user.weight("rmse") > 0

    def result(self, model: str | None = None, ratings_first: bool = False) -> Evaluation:
        """The metrics so far, with the verdict on `model` or on the one with the best lists."""
        assert self._holdout
        result = Evaluation(to_metrics(self._sums, self._holdout))
        if self._half_life:
            result[TRENDING]["half_life"] = self._half_life
        result.verdict = replace(judge(result, model, ratings_first), tested=self._holdout.describe())
        return result

    def write(
        self, folder: StoragePath, ratings: RatingMatrix, result: Evaluation, leading: Sequence[Chart] = ()
    ) -> None:
        """Write metrics.json and report.html. The `leading` charts come before the rest."""
        curves = {
            kind: {
                name: curve
                for name, own in self._sums.items()
                if (curve := own.pooled_mean(kind)) is not None
            }
            for kind in ("exposure", "roc")
        }
        samples = dict(sorted(self.samples.items(), key=lambda pair: pair[0] != result.verdict.model))
        page = Page(result.verdict, overview(ratings), samples, result, curves, leading)
        (folder / "metrics.json").write_text(json.dumps(result, indent=2, allow_nan=False) + "\n")
        (folder / "report.html").write_text(page.render())

    def _score(self, name: str, holdout: Holdout, score: Callable[[Holdout], MetricSums]) -> None:
        log.info(f"Scoring {name} on {holdout.counts.pairs:,} held-out pairs")
        self._holdout, began = holdout, perf_counter()
        sums = score(holdout)
        self._sums[name] += sums + MetricSums(pooled={"score_seconds": (perf_counter() - began, 1)})


def evaluate(
    models: Sequence[Recommender | str] | Recommender | str,
    train: TableLike,
    test: TableLike | None = None,
    *,
    split: str | None = None,
    top: int = 10,
    seed: int = 0,
    relevant_from: float | None = None,
    keep_seen: bool = False,
    items: TableLike | None = None,
    user_info: TableLike | None = None,
    lists: Mapping[str, TableLike] | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> Evaluation:
    """Compare models on held-out rows, beside the simple rules and the baseline.

    Args:
        models: The methods to fit, as objects or as specs such as `"als:rank=32"`.
        train: A Spark or pandas DataFrame of user, item[, rating][, time].
        test: Held-out rows of the same form. Without them, `split` holds some out of `train`.
        split: `random[:SHARE]`, `per-user[:SHARE]`, `leave-last-out`, `time[:SHARE|DATE]` or `k-fold[:K]`.
            By default it is the latest tenth of the rows or, with no usable times, a random fifth of the pairs.
        top: The length of each list.
        seed: The seed of a random split.
        relevant_from: The least held-out value that is a hit. By default, everything but a dislike is.
        keep_seen: Whether lists may hold a user's own items, so that a repeat is a hit.
        items: A table with a row for each item, for titles and for content-based methods.
        user_info: A table with a row of attributes for each user. The simple rules go without it.
        lists: Recommendations that were made elsewhere from `train`, by any names. Each is a table of user,
            item, and rank or score. They need `test`.
        out: A folder to write metrics.json and report.html to.
        overwrite: Whether to replace an earlier output in `out`.

    Returns:
        A dict of each model's metrics by its spec, which also has a `verdict` and `to_pandas()`.

    Example:
        >>> metrics = rs.evaluate(["implicit-als", rs.ItemKNN()], ratings)
        >>> metrics["implicit-als"]["ndcg"], metrics.verdict.outcome
    """
    check_top(top)
    models = [models] if isinstance(models, str | Recommender) else models
    methods, lists = {str(model): recommender(model) for model in models}, lists or {}
    how = check_split(split, test is not None, bool(lists), seed)
    for name in lists.keys() & {*methods, POPULAR, BASELINE}:
        raise InputError(f"'{name}' names both a model and a table of lists. Rename the lists.")
    train, test, items = input_frames(train, test, items)
    external = {name: lists_frame(table, backend_of(train)) for name, table in lists.items()}
    with ExitStack() as stack:
        folder = (
            None if out is None else stack.enter_context(staged_folder(backend_of(train), out, overwrite))
        )
        width = max(method.width for method in [recommender(BASELINE), *methods.values()])
        ratings = stack.enter_context(RatingMatrix.pack(train, width=width))
        comparison = Comparison(items, [*methods, *lists], user_info)
        for fold in folds(ratings, test, how, Criteria(ratings.summary, top, relevant_from, keep_seen)):
            with fold as holdout:
                for name, table in external.items():
                    comparison.add_lists(name, table, holdout)
                # The references go first, so that the first fit's costs are not in a contender's time.
                comparison.add_references(holdout, but=[*methods, *lists])
                for name, method in methods.items():
                    comparison.add(name, method, holdout, shown=folder is not None)
        result = comparison.result()
        if folder:
            comparison.write(folder, ratings, result)
    return result


def input_frames(
    train: TableLike, test: TableLike | None, items: TableLike | None
) -> tuple[Frame, Frame | None, Frame | None]:
    """A caller's tables with the standard column names, all on the back end of `train`."""
    frame = ratings_frame(train)
    backend = backend_of(frame)
    return (
        frame,
        None if test is None else ratings_frame(test, backend),
        None if items is None else items_frame(items, backend),
    )


def check_split(split: str | None, has_test: bool, has_lists: bool, seed: int) -> Split:
    if has_test and split:
        raise InputError(f"Give either {option('test')} or {option('split')}, not both.")
    if has_lists and not has_test:
        raise InputError(
            f"{option('lists')} needs {option('test')}: ratings that whoever made the lists has not seen."
        )
    return Split.parse(split, seed)


def folds(
    ratings: RatingMatrix, test: Frame | None, split: Split, criteria: Criteria
) -> list[AbstractContextManager[Holdout]]:
    """The holdouts of a split, or of a test log. Each is computed when it is entered, and freed when it is left."""
    if test is not None:
        return [given(ratings, test, criteria)]
    split = split.suited_to(ratings)
    log.info(f"Holding out {split}")
    return [held_out(ratings, split, mask, criteria) for mask in split.masks(ratings)]


def _titles_only(items: Frame) -> Frame | None:
    if "title" not in items.columns:
        return None
    titles = read_frame(items, "item", "title")
    return to_frame(titles.tables, iter, titles.schema)
