"""Compare what the calls in `every_job` wrote in two folders."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.cluster.every_job import CALLS

TABLES = {
    "log": ["user", "item", "time", "rating"],
    "day": ["user", "item", "time", "rating"],
    "audience": ["item", "rank"],
    "recommendations": ["user", "rank"],
    "lists.csv": ["user", "rank"],
    "predictions": ["user", "item"],
    "similar": ["id", "rank"],
    "clusters": ["id"],
}
OUTPUTS = [call.rpartition("/")[2] for call in CALLS if "--out" in call]


def table(path, order):
    read = pd.read_csv if path.suffix == ".csv" else pd.read_parquet
    return read(path).sort_values(order, ignore_index=True)


def assert_same_table(found, expected):
    """Sums are taken in the order that messages arrive, so two scores that all but tie may change places."""
    assert list(found.columns) == list(expected.columns) and len(found) == len(expected) > 0
    scores = list(expected.select_dtypes("float"))
    pd.testing.assert_frame_equal(found[scores], expected[scores], rtol=1e-3, atol=1e-3)
    assert (found.drop(columns=scores) == expected.drop(columns=scores)).all(axis=1).mean() > 0.995


def item_factors(model):
    items = table(next(model.glob("tables-*")) / "items", ["id"])
    return np.stack(items.factors)


def assert_same_output(name, found, expected):
    found, expected = found / name, expected / name
    if name in TABLES:
        assert_same_table(table(found, TABLES[name]), table(expected, TABLES[name]))
    elif (expected / "model.json").exists():
        np.testing.assert_allclose(item_factors(found), item_factors(expected), atol=1e-3)
    else:
        assert_same_metrics(*(json.loads((each / "metrics.json").read_text()) for each in (found, expected)))
        assert "<svg" in (found / "report.html").read_text()
    if name == "run":
        assert_same_output("recommendations", found, expected)


def assert_same_metrics(found, expected):
    assert found.keys() == expected.keys() and "popular" in expected
    for model, metrics in expected.items():
        for name in {"ndcg", "recall", "rmse"} & set(metrics):
            assert found[model][name] == pytest.approx(metrics[name], abs=1e-3)
