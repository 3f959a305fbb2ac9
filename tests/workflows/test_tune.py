"""`tune` on the methods that are made of other methods."""

import pytest

import recsys_spark as rs
from tests.logs import TIMED, drifting_rows, log_of, log_of_matrix, random_matrix


@pytest.fixture(scope="module")
def ratings(local):
    return log_of_matrix(local, random_matrix(1, users=120, items=60))


def parts_tried(result):
    return [rs.recommender(trial.model).parts for trial in result.trials]


def test_a_hybrids_parts_take_turns_and_keep_what_was_given(ratings):
    result = rs.tune("svd+popular+implicit-als:rank=2", ratings, trials=7)
    (svd, popular, factors), *later = parts_tried(result)
    assert all(parts[0] != svd and parts[1:] == (popular, factors) for parts in later[:3])
    best_so_far = max(result.trials[:4], key=lambda trial: trial.value)
    assert {parts[0] for parts in later[3:]} == {rs.recommender(best_so_far.model).parts[0]}
    assert all(parts[2] != factors and parts[2].rank == 2 for parts in later[3:])
    assert str(result.best) == max(result.trials, key=lambda trial: trial.value).model


def test_a_hybrid_with_no_parts_is_tuned_through_those_it_chooses_that_bear_on_the_metric(ratings):
    result = rs.tune("hybrid:effort=fast", ratings, metric="rmse", trials=3)
    first, second = parts_tried(result)[1:]
    assert [one.name for one, other in zip(first, second, strict=True) if one != other] == ["baseline"]


def test_the_ranker_is_tuned(local):
    result = rs.tune("ranker:cuts=1", log_of(local, drifting_rows(0), TIMED), trials=3)
    methods = [rs.recommender(trial.model) for trial in result.trials]
    assert len({method.rank for method in methods}) == 3 and {method.cuts for method in methods} == {1}
    assert all(trial.value > 0 for trial in result.trials)


@pytest.mark.parametrize(
    ("model", "message"), [("popular+recent", "no settings to tune"), ("svd:rank=2+popular", "one of: rank")]
)
def test_a_hybrid_that_leaves_nothing_to_search_is_refused(ratings, model, message):
    with pytest.raises(rs.InputError, match=message):
        rs.tune(model, ratings)
