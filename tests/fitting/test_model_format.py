"""A saved model depends on no default, and one that lacks something says so."""

import json
import tarfile
from dataclasses import fields
from pathlib import Path
from typing import ClassVar

import pytest

import recsys_spark as rs
from recsys_spark.blocks.summary import Summary
from recsys_spark.fitting.method import Fit, Learned
from recsys_spark.fitting.model_format import DATA, RECORDS
from recsys_spark.scoring.factors import FactorScorer
from tests.fixtures.add_models import FOLDER, answers
from tests.logs import log_of, two_genres


@pytest.fixture
def saved(local, tmp_path):
    rs.recommender("implicit-als:rank=2+svd+item-knn").fit(log_of(local, two_genres())).save(
        tmp_path / "model"
    )
    return tmp_path / "model"


def test_every_setting_of_every_part_is_written_with_what_the_data_chose(saved):
    parts = json.loads((saved / "model.json").read_text())["settings"]["parts"]
    assert [part["settings"].keys() for part in parts] == [
        kind.model_fields.keys() for kind in (rs.ImplicitALS, rs.SVD, rs.ItemKNN)
    ]
    assert [part["chosen"] for part in parts] == [
        ["alpha", "growth", "penalty", "saturation"],
        ["rank", "values"],
        ["asymmetry", "list_neighbors"],
    ]
    assert all(part["settings"][name] not in (None, "auto") for part in parts for name in part["chosen"])


def test_a_loaded_method_leaves_open_again_what_the_data_chose(local, saved):
    assert str(rs.load(local, saved).recommender) == "implicit-als:rank=2+svd+item-knn"


@pytest.mark.parametrize("version", [1, 2])
def test_retuning_the_defaults_changes_no_answer_of_a_saved_hybrid(local, tmp_path, monkeypatch, version):
    with tarfile.open(FOLDER / f"format-{version}/hybrid.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    before = answers(local, rs.load(local, tmp_path / "model"))
    for kind, name in (
        (rs.ImplicitALS, "alpha"),
        (rs.ALS, "penalty"),
        (rs.Baseline, "damping"),
        (rs.UserKNN, "shrinkage"),
    ):
        monkeypatch.setattr(kind.model_fields[name], "default", 77)
        kind.model_rebuild(force=True)
    try:
        assert rs.ALS().penalty == 77 and answers(local, rs.load(local, tmp_path / "model")) == before
    finally:
        monkeypatch.undo()
        for kind in (rs.ImplicitALS, rs.ALS, rs.Baseline, rs.UserKNN):
            kind.model_rebuild(force=True)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda json: json["settings"]["parts"][0]["settings"].pop("alpha"), "alpha"),
        (lambda json: json["scorer"]["parts"][0].pop("offset"), "offset"),
        (lambda json: json["scorer"]["parts"][0].update(item_bias="absent"), "part0_absent"),
    ],
)
def test_a_missing_key_or_column_is_damage_and_not_a_default(local, saved, damage, message):
    document = json.loads((saved / "model.json").read_text())
    damage(document)
    (saved / "model.json").write_text(json.dumps(document))
    with pytest.raises(rs.InputError, match=f"damaged.*{message}"):
        rs.load(local, saved)


def test_a_fit_that_leaves_out_a_column_of_its_scorer_raises(local):
    class Forgetful(rs.Recommender):
        name: ClassVar[str] = "forgetful"

        def _fit(self, training):
            return Fit(FactorScorer(item_bias="bias"), training.ratings.items.map(lambda _: Learned()))

    with pytest.raises(KeyError, match="needs the column 'bias' of the items"):
        Forgetful().fit(log_of(local, two_genres()))


def test_the_manual_describes_every_record_and_key():
    page = (Path(__file__).parents[2] / "docs/model-format.md").read_text()
    for kind, (_, keys) in RECORDS.items():
        (row,) = (
            line for line in page.partition("## Records")[2].splitlines() if line.startswith(f"| `{kind}` |")
        )
        assert [key for key in keys.split() if f"`{key}`" not in row] == []
    assert DATA.split() == [field.name for field in fields(Summary)]
    assert [key for key in DATA.split() if f"`{key}`" not in page] == []
