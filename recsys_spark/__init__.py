"""Fast recommenders on PySpark: a rating log in, top-N lists and an honest evaluation out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# Each name is imported on first use, so that `--help` and the executors load only what they need.
_HOMES = {
    "InputError": "errors",
    "configure": "engine.settings",
    "read_ratings": "ingest.ratings",
    "read_pairs": "ingest.id_lists",
    "read_items": "ingest.items",
    "read_user_info": "ingest.items",
    "read_vectors": "ingest.vectors",
    "write_table": "store.tables",
    "RatingMatrix": "blocks.matrix",
    "Model": "fitting.model",
    "Recommender": "fitting.recommender",
    "recommender": "fitting.specs",
    "load": "fitting.loading",
    "open_model": "serving.open_model",
    "OpenModel": "serving.open_model",
    "Popular": "models.popular",
    "TopRated": "models.top_rated",
    "Recent": "models.recent",
    "Baseline": "models.baseline",
    "ALS": "models.als",
    "BayesianMF": "models.bayesian_mf",
    "ImplicitALS": "models.implicit_als",
    "SVD": "models.svd",
    "PCA": "models.pca",
    "NMF": "models.nmf",
    "GradientMF": "models.gradient_mf",
    "session": "workflows.starting",
    "describe": "workflows.describe",
    "split": "workflows.splitting",
    "ItemKNN": "models.knn",
    "UserKNN": "models.knn",
    "Interpolation": "models.interpolation",
    "Content": "models.content",
    "Hybrid": "models.hybrid",
    "evaluate": "workflows.compare",
    "tune": "workflows.tune",
    "BelowTheBar": "workflows.run",
    "similar": "workflows.similar",
    "similar_vectors": "workflows.similar",
    "cluster": "workflows.cluster",
    "generate": "workflows.generate",
    "run": "workflows.run",
    "Trending": "models.trending",
    "BuyAgain": "models.buy_again",
    "EASE": "models.ease",
    "GraphFilter": "models.graph_filter",
    "Sequence": "models.sequence",
    "Ranker": "models.ranker",
}

if TYPE_CHECKING:  # the same names, for type checkers and editors
    from recsys_spark.blocks.matrix import RatingMatrix as RatingMatrix
    from recsys_spark.engine.settings import configure as configure
    from recsys_spark.errors import InputError as InputError
    from recsys_spark.fitting.loading import load as load
    from recsys_spark.fitting.model import Model as Model
    from recsys_spark.fitting.recommender import Recommender as Recommender
    from recsys_spark.fitting.specs import recommender as recommender
    from recsys_spark.ingest.id_lists import read_pairs as read_pairs
    from recsys_spark.ingest.items import read_items as read_items
    from recsys_spark.ingest.items import read_user_info as read_user_info
    from recsys_spark.ingest.ratings import read_ratings as read_ratings
    from recsys_spark.ingest.vectors import read_vectors as read_vectors
    from recsys_spark.models.als import ALS as ALS
    from recsys_spark.models.baseline import Baseline as Baseline
    from recsys_spark.models.bayesian_mf import BayesianMF as BayesianMF
    from recsys_spark.models.buy_again import BuyAgain as BuyAgain
    from recsys_spark.models.content import Content as Content
    from recsys_spark.models.ease import EASE as EASE
    from recsys_spark.models.gradient_mf import GradientMF as GradientMF
    from recsys_spark.models.graph_filter import GraphFilter as GraphFilter
    from recsys_spark.models.hybrid import Hybrid as Hybrid
    from recsys_spark.models.implicit_als import ImplicitALS as ImplicitALS
    from recsys_spark.models.interpolation import Interpolation as Interpolation
    from recsys_spark.models.knn import ItemKNN as ItemKNN
    from recsys_spark.models.knn import UserKNN as UserKNN
    from recsys_spark.models.nmf import NMF as NMF
    from recsys_spark.models.pca import PCA as PCA
    from recsys_spark.models.popular import Popular as Popular
    from recsys_spark.models.ranker import Ranker as Ranker
    from recsys_spark.models.recent import Recent as Recent
    from recsys_spark.models.sequence import Sequence as Sequence
    from recsys_spark.models.svd import SVD as SVD
    from recsys_spark.models.top_rated import TopRated as TopRated
    from recsys_spark.models.trending import Trending as Trending
    from recsys_spark.serving.open_model import OpenModel as OpenModel
    from recsys_spark.serving.open_model import open_model as open_model
    from recsys_spark.store.tables import write_table as write_table
    from recsys_spark.workflows.cluster import cluster as cluster
    from recsys_spark.workflows.compare import evaluate as evaluate
    from recsys_spark.workflows.describe import describe as describe
    from recsys_spark.workflows.generate import generate as generate
    from recsys_spark.workflows.run import BelowTheBar as BelowTheBar
    from recsys_spark.workflows.run import run as run
    from recsys_spark.workflows.similar import similar as similar
    from recsys_spark.workflows.similar import similar_vectors as similar_vectors
    from recsys_spark.workflows.splitting import split as split
    from recsys_spark.workflows.starting import session as session
    from recsys_spark.workflows.tune import tune as tune
else:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
