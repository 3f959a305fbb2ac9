"""The main job: hold out, fit, score beside the simple rules, refit on everything, and write the results."""

import logging
from contextlib import suppress
from dataclasses import dataclass

from pyspark.sql import DataFrame

from recsys_spark.blocks.matrix import RatingMatrix
from recsys_spark.blocks.splits import Split
from recsys_spark.engine.frames import backend_of
from recsys_spark.errors import InputError, option
from recsys_spark.evaluation.ground_truth import Criteria
from recsys_spark.evaluation.holdout import NothingToTest
from recsys_spark.evaluation.references import POPULAR, SIMPLE_RULES
from recsys_spark.evaluation.verdict import Verdict
from recsys_spark.fitting.recommender import Recommender
from recsys_spark.fitting.specs import recommender
from recsys_spark.ingest.frames import TableLike
from recsys_spark.report.model_sample import sample_model
from recsys_spark.report.notebook import Evaluation
from recsys_spark.scoring.rules import check_top
from recsys_spark.store.files import PathLike
from recsys_spark.store.outputs import staged_folder
from recsys_spark.store.tables import write_table
from recsys_spark.workflows.compare import Comparison, folds, input_frames

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class RunResult:
    """What `run` measured and made.

    Attributes:
        metrics: The model's and the references' metrics. It is empty where the log left nothing to test.
        verdict: Whether the model beats the strongest reference, or why nothing was measured.
        recommendations: Every user's list, from the model that was refitted on the whole log.
    """

    metrics: Evaluation
    verdict: Verdict
    recommendations: DataFrame

    def __repr__(self) -> str:
        return (
            f"{self.metrics!r}\n\nrecommendations: a DataFrame of {', '.join(self.recommendations.columns)}"
        )

    def _repr_html_(self) -> str:
        return self.metrics._repr_html_()


class BelowTheBar(Exception):
    """The model's lists are worse than `fail_below` allows, and nothing was written. It has the `metrics`."""

    def __init__(self, reason: str, metrics: Evaluation) -> None:
        super().__init__(f"{reason} Nothing was written or replaced.")
        self.metrics = metrics


def run(
    ratings: TableLike,
    out: PathLike,
    model: Recommender | str | None = None,
    *,
    items: TableLike | None = None,
    user_info: TableLike | None = None,
    top: int = 10,
    split: str | None = None,
    seed: int = 0,
    relevant_from: float | None = None,
    keep_seen: bool = False,
    fail_below: str | float | None = None,
    overwrite: bool = False,
) -> RunResult:
    """Measure a model on held-out rows, refit it on the whole log, and write it with its lists and a report.

    Args:
        ratings: A Spark or pandas DataFrame of user, item[, rating][, time].
        out: The folder for model/, recommendations/, metrics.json and report.html, which appear all or none.
        model: The method, as an object or as a spec such as `"als:rank=32"`. None is the default method.
        items: A table with a row for each item, for titles and for content-based methods.
        user_info: A table with a row of attributes for each user. Those who are not in the log get lists too.
        top: The length of each list.
        split: What to hold out, as for `evaluate`. By default it is the latest tenth of the rows.
        seed: The seed of a random split.
        relevant_from: The least held-out value that is a hit. By default, everything but a dislike is.
        keep_seen: Whether lists may hold a user's own items, both in the test and as they are written.
        fail_below: The least NDCG to accept, or `"popular"` for that of the strongest simple rule.
        overwrite: Whether to replace an earlier output in `out`.

    Returns:
        The metrics, the verdict and the recommendations.

    Raises:
        BelowTheBar: The model is under `fail_below`. `out` stays as it was.

    Example:
        >>> result = rs.run(ratings, "out/nightly", fail_below="popular", overwrite=True)
        >>> result.recommendations.show()
    """
    check_top(top)
    method, how, bar = recommender(model), Split.parse(split, seed), check_bar(fail_below)
    name, (ratings, _, items) = str(model or method), input_frames(ratings, None, items)
    with (
        staged_folder(backend_of(ratings), out, overwrite) as folder,
        RatingMatrix.pack(ratings, width=method.width) as matrix,
    ):
        comparison, final = Comparison(items, user_info=user_info), method
        try:
            for fold in folds(matrix, None, how, Criteria(matrix.summary, top, relevant_from, keep_seen)):
                with fold as holdout:
                    final = comparison.add(name, method, holdout)
                    comparison.add_references(holdout, but=[name], baseline=comparison.predicts_ratings(name))
            metrics = comparison.result(name)
        except NothingToTest as reason:
            if how.method != "auto":
                raise
            metrics = Evaluation()
            metrics.verdict = Verdict(
                "unclear", "The log leaves nothing to test, so nothing was measured.", [str(reason)]
            )
            log.warning(f"{metrics.verdict.headline} {reason}")
        if metrics.verdict.outcome == "worse":
            log.warning(metrics.verdict.headline)
        if bar is not None:
            _hold_to(bar, metrics, name)
        with final.judged_from(relevant_from).fit(matrix, items, user_info=user_info) as fitted:
            lists = fitted.recommend(top, keep_seen=keep_seen)
            log.info("Writing the model, the lists and the report")
            comparison.samples[name] = sample_model(fitted, top, keep_seen)
            fitted.save(folder / "model")
        write_table(lists, folder / "recommendations", order=["user", "rank"])
        comparison.write(folder, matrix, metrics)
    return RunResult(metrics, metrics.verdict, lists)


def check_bar(fail_below: str | float | None) -> str | float | None:
    if fail_below in (None, POPULAR):
        return fail_below
    with suppress(ValueError):
        if 0 <= (least := float(str(fail_below))) <= 1:
            return least
    raise InputError(f"{option('fail_below')} takes `popular` or an NDCG from 0 to 1, not '{fail_below}'.")


def _hold_to(bar: str | float, metrics: Evaluation, name: str) -> None:
    entry, reference = metrics.get(name, {}), metrics.verdict.reference
    if "ndcg" not in entry:
        raise BelowTheBar(
            f"The lists were not measured, so {option('fail_below')} cannot be checked.", metrics
        )
    if not isinstance(bar, str):
        whose, least = "the required", bar
    elif reference:
        whose, least = f"{SIMPLE_RULES[reference].name}'s", metrics[reference]["ndcg"]
    else:  # the model is itself the only rule
        return
    if entry["ndcg"] < least:
        raise BelowTheBar(
            f"{name} has NDCG@{entry['top']} {entry['ndcg']:.4f}, below {whose} {least:.4f}.", metrics
        )
