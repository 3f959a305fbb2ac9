"""The comparison as tables, for the page and for the terminal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from recsys_spark.evaluation.names import LIST_ACCURACY, MEASURES, RATING_ACCURACY, Measure, Metrics
from recsys_spark.evaluation.verdict import notable_new_share

_REACH = ("user_coverage", "item_coverage", "long_tail_share", "novelty", "diversity", "fallback_share")


@dataclass(frozen=True)
class Cell:
    value: float | None = None
    text: str = ""
    interval: Sequence[float] | None = None
    is_best: bool = False


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[tuple[str, Measure]]  # each with its heading
    rows: dict[str, list[Cell]]  # by model


def comparison_tables(metrics: Mapping[str, dict]) -> dict[str, Table]:
    """Those tables that have something to show, by a short name."""

    def part(name: str) -> Metrics:
        return {model: figures[name] for model, figures in metrics.items() if name in figures}

    if not metrics:
        return {}
    first = next(iter(metrics.values()))
    predictors = {model: figures for model, figures in metrics.items() if "rmse" in figures}
    plans: dict[str, tuple[str, Mapping[str, dict], Sequence[str]]] = {
        "lists": ("Lists", metrics, (*LIST_ACCURACY, "graded_ndcg", "auc")),
        "ratings": ("Predicted ratings", predictors, (*RATING_ACCURACY, "fallback_prediction_share")),
    }
    if notable_new_share(first):
        keys = (*LIST_ACCURACY, "rmse", "test_users")
        plans["known"] = ("Known users alone", part("known_users"), keys)
        plans["new"] = ("New users alone", part("new_users"), keys)
    if "well_rated" in first:
        title = f"Hits rated {first['well_rated']['from']:g} or more"
        plans["well_rated"] = (title, part("well_rated"), (*LIST_ACCURACY, "test_users"))
    plans["reach"] = ("Reach and cost", metrics, (*_REACH, "fit_seconds", "score_seconds"))
    return {name: _table(*plan, first["top"]) for name, plan in plans.items() if plan[1]}


def _table(title: str, metrics: Mapping[str, dict], keys: Sequence[str], top: int) -> Table:
    columns = {key: _column(metrics, key) for key in keys if any(key in each for each in metrics.values())}
    rows = {model: [cells[row] for cells in columns.values()] for row, model in enumerate(metrics)}
    return Table(title, [(MEASURES[key].label.format(top), MEASURES[key]) for key in columns], rows)


def _column(metrics: Mapping[str, dict], key: str) -> list[Cell]:
    measure = MEASURES[key]
    merits = {each[key] * measure.better for each in metrics.values() if key in each}

    def cell(figures: dict) -> Cell:
        value = figures[key]
        is_best = len(merits) > 1 and value * measure.better == max(merits)
        return Cell(value, format(value, measure.form), figures.get("intervals", {}).get(key), is_best)

    return [cell(figures) if key in figures else Cell() for figures in metrics.values()]
