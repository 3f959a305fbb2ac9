"""A model of format 1, as version 0.1.0 saved it, brought to the current format.

Format 1 left out whatever had a default, and gave a hybrid's parts as specs. Those defaults are written out
here, so that such a model goes on answering as it did, whatever the methods' defaults become.
"""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import keyed

Json = dict[str, Any]

_ALS = {"iterations": 10, "rank": 32, "penalty": 1.15, "growth": 0.5, "steps": 3, "seed": 0}
_SVD = {
    "rank": None,
    "energy": None,
    "max_rank": 256,
    "missing": "zero",
    "normalise": 0,
    "values": "auto",
    "solver": "auto",
    "tolerance": 1e-4,
    "seed": 0,
}
_KNN = {
    "metric": "cosine",
    "use": "both",
    "baseline": True,
    "neighbors": 40,
    "stored": 200,
    "shrinkage": 100,
    "damping": 0.05,
    "list_neighbors": None,
    "list_shrinkage": 3,
    "asymmetry": None,
    "activity": 0.5,
    "method": "auto",
    "recall": 0.9,
}
_UNWEIGHTED = {"half_life": None, "dislike": None}
_DEFAULTS: dict[str, Json] = {
    "popular": {"half_life": None},
    "top-rated": {"damping": None},
    "recent": {"by": "first"},
    "baseline": {"iterations": 4, "damping": 5},
    "als": _ALS,
    "nmf": _ALS | {"rank": 15, "penalty": 0.9, "steps": 8},
    "gradient-mf": _ALS | {"iterations": 30, "rate": 0.5, "momentum": 0.5},
    "implicit-als": {
        "iterations": 10,
        "rank": 64,
        "alpha": 3,
        "penalty": None,
        "growth": 0.0,
        "graded": True,
        "saturation": 1.0,
        "steps": 3,
        "seed": 0,
        **_UNWEIGHTED,
    },
    "svd": _SVD,
    "pca": _SVD,
    "item-knn": _KNN | {"most_per_user": 5_000, "most_per_item": 1_000_000} | _UNWEIGHTED,
    "user-knn": _KNN | {"most_per_user": 1_000_000, "most_per_item": 20_000},
    "interpolation": {"neighbors": 64, "shrinkage": 100, "penalty": 500, "iterations": 6},
    "content": {
        "columns": None,
        "terms": 100,
        "user_terms": 200,
        "lsa": None,
        "profile": "mean",
        "penalty": 1,
    },
    "hybrid": {"parts": [], "effort": "best", "relevant_from": None, "seed": 0},
}


def migrated(manifest: Json) -> Json:
    """A manifest of format 1 in format 2."""
    old = manifest["data"]
    data = old | {"user_degree": old["crowd_per_user"], "item_degree": old["crowd_per_item"]}
    data |= {"period": None, "nets_returns": False}
    method, scorer = _model(manifest["model"], manifest["settings"], manifest["scorer"], data)
    fallback = {"kind": "popularity", "half_life": None, "least_liked": None}
    added: Json = {"segments": None, "batches": [], "blocks": None}
    return manifest | method | added | {"scorer": scorer, "fallback": fallback, "data": data}


def migrated_users(users: pa.Table, needed: tuple[str, ...]) -> pa.Table:
    """The earliest interpolation models had no `offset`, and read it as 0."""
    columns = {"served_by" if name == "standing" else name: users[name] for name in users.column_names}
    return pa.table({name: np.zeros(len(users)) for name in needed if name.endswith("offset")} | columns)


def migrated_items(items: pa.Table) -> pa.Table:
    return items.append_column("popularity", pa.array(keyed.numbers_of(items, "count")))


def _model(name: str, given: Json, scorer: Json, data: Json) -> tuple[Json, Json]:
    settings = _DEFAULTS[name] | given
    if name == "hybrid":
        pairs = [
            _model(*_parsed(spec), part, data)
            for spec, part in zip(scorer["spellings"], scorer["parts"], strict=True)
        ]
        resolved: Json = {"parts": [method for method, _ in pairs]}
        scorer = scorer | {"parts": [part for _, part in pairs]}
        chosen = [] if settings["parts"] else ["parts"]
    else:
        resolved = {
            key: value
            for key, value in _by_data(name, settings, scorer, data).items()
            if settings[key] in (None, "auto")
        }
        scorer, chosen = _scorer(name, scorer), list(resolved)
    return {"model": name, "settings": settings | resolved, "chosen": chosen}, scorer


def _parsed(spec: str) -> tuple[str, Json]:
    name, _, settings = spec.partition(":")
    return name, dict(re.findall(r"(\w+)=([^,]*)", settings))


def _by_data(name: str, settings: Json, scorer: Json, data: Json) -> Json:
    """What version 0.1.0 chose for the settings that were left open."""
    users, items, ratings = data["users"], data["items"], data["ratings"]
    if name == "implicit-als":
        return {
            "penalty": (1 + float(settings["alpha"]))
            * (data["user_degree"] ** 0.5 + data["item_degree"] ** 0.5)
            / 3
        }
    if name.endswith("knn"):
        asymmetry = 0.75 if name == "item-knn" and ratings < 0.03 * users * items else 0.5
        return {"list_neighbors": int(np.clip(10_000 * users / ratings, 50, 400)), "asymmetry": asymmetry}
    if name in ("svd", "pca"):
        by_logarithm = name == "svd" and data["kind"] == "counts" and settings["missing"] == "zero"
        rank = {} if settings["energy"] else {"rank": max(scorer["rank"], 1)}
        return rank | {"values": "log" if by_logarithm else "raw"}
    return {"damping": ratings / items} if name == "top-rated" else {}


def _scorer(name: str, old: Json) -> Json:
    if old["kind"] == "factors":
        user_bias = "bias" if name in ("baseline", "als", "nmf", "gradient-mf") else None
        item_bias = None if name == "implicit-als" else old["item_bias"]
        return {"for_everyone": False} | old | {"user_bias": user_bias, "item_bias": item_bias}
    if old["kind"] != "neighbors":
        return old
    if old["interpolates"]:
        return {"kind": "interpolation", "mean": old["mean"]}
    logarithmic, floor, average = old["strength"]
    strength = {"kind": "strength", "logarithmic": logarithmic, "floor": floor, "average": average}
    strength |= {"least_liked": None, "dislike": 0.0}
    history = {
        "kind": "history",
        "strength": strength,
        "decay": None,
        "step_decay": None,
        "steps": None,
        "averaged": False,
    }
    lists: Json = (
        {"kind": "item-product", "history": history, "item_bias": None}
        if old["of_items"]
        else {"kind": "user-product", "strength": strength}
    )
    lists["matrix"] = ["sources", "source_weights"] if old["has_sources"] else ["neighbors", "weights"]
    if not old["predicts_ratings"]:
        return lists
    ratings = (
        {"damping": 0.0} | old | {"kind": "neighbor-mean", "of": "items" if old["of_items"] else "users"}
    )
    return {"kind": "knn", "lists": lists, "ratings": ratings}
