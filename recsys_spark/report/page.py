"""report.html: one page with no script and nothing to fetch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from recsys_spark.evaluation.names import BASELINE, POPULAR, Metrics
from recsys_spark.evaluation.profile import Profile
from recsys_spark.evaluation.verdict import Verdict
from recsys_spark.report import figures
from recsys_spark.report.figures import Figure
from recsys_spark.report.plot import COLOURS
from recsys_spark.report.portrait import Portrait
from recsys_spark.report.tables import comparison_tables

_TEMPLATES = Environment(
    loader=PackageLoader("recsys_spark.report", "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(frozen=True)
class Page:
    """Whatever is left empty is left off the page. Everything by model is by its spelling."""

    verdict: Verdict
    log: Profile
    portraits: Mapping[str, Portrait]  # the first is the one that the verdict is about
    metrics: Metrics = field(default_factory=dict)
    held_out: str = ""  # how the test data were chosen
    curves: Mapping[str, Mapping[str, np.ndarray]] = field(default_factory=dict)  # by kind, then by model
    leading: Sequence[Figure] = ()  # charts that come before the rest

    def render(self) -> str:
        models = [name for name in {**self.metrics, **self.portraits} if name not in (POPULAR, BASELINE)]
        colours = dict(zip(models, cycle(COLOURS))) | {POPULAR: "#64748b", BASELINE: "#c4b5a0"}
        maps = (
            figures.item_map(model, portrait.items, colours[model])
            for model, portrait in self.portraits.items()
            if portrait.items is not None
        )
        return _TEMPLATES.get_template("page.html").render(
            page=self,
            colours=colours,
            tables=comparison_tables(self.metrics),
            charts=[*self.leading, *self._charts(colours)],
            item_map=next(filter(None, maps), None),
        )

    def _charts(self, colours: Mapping[str, str]) -> Iterator[Figure]:
        yield figures.long_tail(self.log, self.curves.get("exposure", {}), colours)
        if curves := self.curves.get("roc"):
            yield figures.roc(curves, self.metrics[POPULAR]["sampled_users"], colours)
        for model, portrait in self.portraits.items():
            by_part = portrait.details.get("part_losses", {model: portrait.details.get("loss")})
            yield from (
                figures.loss(model, part, losses, colours[model])
                for part, losses in by_part.items()
                if len(losses or ()) > 2  # two points show no trend
            )
        for model, portrait in self.portraits.items():
            if values := portrait.details.get("singular_values"):
                yield from figures.energy(model, values, portrait.details["total_energy"], colours[model])
        if self.log.summary.low < self.log.summary.high:
            yield figures.histogram(self.log)
