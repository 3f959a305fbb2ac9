"""The content of model.json in the current format, which docs/model-format.md describes.

Each kind of record has the keys that are listed here, all of them and no others. So nothing in a saved model
depends on a default, and a change here needs a new format version and a step in `migration`.
"""

from dataclasses import dataclass
from typing import Any

from recsys_spark.blocks.summary import Strength, Summary
from recsys_spark.blocks.timeline import Decay
from recsys_spark.fitting.method import Method
from recsys_spark.fitting.popularity import Popularity
from recsys_spark.scoring.blend import BlendScorer
from recsys_spark.scoring.content import ContentScorer, LatentContentScorer
from recsys_spark.scoring.drift import Drift
from recsys_spark.scoring.factors import FactorScorer, SingularScorer
from recsys_spark.scoring.features import Retriever
from recsys_spark.scoring.history import HistoryWeights
from recsys_spark.scoring.neighbor_mean import InterpolationScorer, KnnScorer, NeighborMean
from recsys_spark.scoring.network import Network
from recsys_spark.scoring.posterior import PosteriorScorer, Prior
from recsys_spark.scoring.products import ItemProduct, OwnItems, UserProduct
from recsys_spark.scoring.ranking import RankerScorer
from recsys_spark.scoring.scorer import Scorer
from recsys_spark.scoring.segments import Attribute, Segments

RECORDS: dict[str, tuple[type, str]] = {
    "factors": (FactorScorer, "rank offset user_bias item_bias predicts_ratings for_everyone"),
    "singular": (SingularScorer, "rank offset values mean predicts_ratings"),
    "posterior": (PosteriorScorer, "rank offset noise user_prior item_prior drift"),
    "prior": (Prior, "typical by_count covariance damping"),
    "drift": (Drift, "scales weights damping"),
    "content": (ContentScorer, ""),
    "latent-content": (LatentContentScorer, "rank"),
    "item-product": (ItemProduct, "history matrix item_bias"),
    "user-product": (UserProduct, "strength matrix"),
    "own-items": (OwnItems, ""),
    "knn": (KnnScorer, "lists ratings"),
    "neighbor-mean": (NeighborMean, "of most mean over_baseline damping"),
    "interpolation": (InterpolationScorer, "mean"),
    "blend": (BlendScorer, "parts list_weights rating_weights intercept predicts_ratings"),
    "ranker": (RankerScorer, "parts retrievers charts network pace segments predicts_ratings"),
    "retriever": (Retriever, "feature candidates trending_candidates unrated_candidates scale gramian"),
    "network": (Network, "features linear cold_linear hidden biases output learned_from"),
    "history": (HistoryWeights, "strength decay step_decay steps averaged"),
    "strength": (Strength, "logarithmic floor average least_liked dislike"),
    "decay": (Decay, "half_life now"),
    "popularity": (Popularity, "half_life least_liked"),
    "segments": (Segments, "attributes"),
    "attribute": (Attribute, "column values edges"),
}
DATA = (
    "kind users items ratings low high mean deviation mean_log most_per_user most_per_item "
    "user_degree item_degree period"
)
_PARTS = "scorer fallback segments batches blocks"
_KINDS = {made_as: kind for kind, (made_as, _) in RECORDS.items()}


@dataclass(frozen=True)
class Manifest:
    """Everything about a model but its tables."""

    method: Method
    scorer: Scorer
    fallback: Popularity
    data: Summary
    nets_returns: bool
    segments: Segments | None
    batches: tuple[str, ...]  # the fingerprints of the rows of its latest updates
    blocks: int | None  # that its interactions are saved in, unless they are plain rows
    details: dict[str, Any]  # figures for people to read, such as the loss; no result depends on them

    def to_json(self) -> dict[str, Any]:
        data = _fields(self.data, DATA) | {"nets_returns": self.nets_returns}
        return _encoded(self.method) | _fields(self, _PARTS) | {"data": data} | self.details

    @classmethod
    def from_json(cls, document: dict[str, Any], methods: dict[str, Any]) -> "Manifest":
        """A missing key raises KeyError, and a value of the wrong form TypeError or ValueError."""

        def decoded(value: Any) -> Any:
            if isinstance(value, list):
                return tuple(map(decoded, value))
            if not isinstance(value, dict):
                return value
            if "model" not in value:
                return made(*RECORDS[value["kind"]], value)
            method = made(kind := methods[value["model"]], " ".join(kind.model_fields), value["settings"])
            method._chosen = frozenset(value["chosen"])
            return method

        def made(kind: type, keys: str, record: dict[str, Any]) -> Any:
            return kind(**{key: decoded(record[key]) for key in keys.split()})

        own = ("format_version", "model", "settings", "chosen", "data", *_PARTS.split())
        return cls(
            method=decoded(document),
            data=made(Summary, DATA, document["data"]),
            nets_returns=document["data"]["nets_returns"],
            details={key: value for key, value in document.items() if key not in own},
            **{key: decoded(document[key]) for key in _PARTS.split()},
        )


def _encoded(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_encoded, value))
    if isinstance(value, Method):
        settings = {name: _encoded(setting) for name, setting in value}
        return {"model": value.name, "settings": settings, "chosen": sorted(value._chosen)}
    if kind := _KINDS.get(type(value)):
        return {"kind": kind} | _fields(value, RECORDS[kind][1])
    return value


def _fields(value: Any, keys: str) -> dict[str, Any]:
    return {key: _encoded(getattr(value, key)) for key in keys.split()}
