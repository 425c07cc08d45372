"""The order in which each strategy suggests configurations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foretaste.embeddings import ENCODER_NAMES
from foretaste.warmstart import MetaBase, Wins
from foretaste.warmstart.strategies import STRATEGIES
from tests.helpers.datasets import make_base_table
from tests.warmstart.helpers import SCORES, make_metabase, make_score_table


@pytest.mark.parametrize(
    ("strategy", "expected"), [("none", ""), ("wins", "acb"), ("mean", "bac"), ("greedy", "bca")]
)
def test_strategy_returns_expected_order(strategy, expected):
    assert make_metabase(SCORES).suggest(5, strategy=strategy) == list(expected)


def test_wins_ignores_tasks_above_tie_limit():
    metabase = make_metabase([[1, 1, 1, 1, 0], [1, 1, 1, 1, 0], [0, 0, 0, 0, 1]])
    assert metabase.suggest(1, strategy="wins") == ["e"]
    assert metabase.suggest(1, strategy=Wins(tie_limit=None)) == ["a"]


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (-50, 1e-3)])
def test_observed_scores_upweight_tasks_with_same_ranking(offset, scale):
    noise = 0.1 * np.random.default_rng(0).random((20, 4))
    metabase = make_metabase(np.repeat([[2, 1, 3, 0], [1, 2, 0, 3]], 10, axis=0) + noise)
    high_score, low_score = offset + 2 * scale, offset + scale
    assert metabase.suggest(1, observed={"a": high_score, "b": low_score}) == ["c"]
    assert metabase.suggest(1, observed={"a": low_score, "b": high_score}) == ["d"]


def test_auto_breaks_ties_by_cost_and_adaptive_does_not():
    scores = make_score_table([[1, 1, 0], [5, 5, 2]]).assign(seconds=[9, 1, 1] * 2)
    metabase = MetaBase.from_scores(scores, higher_is_better=True)
    assert metabase.suggest(1) == ["b"]
    assert metabase.suggest(1, strategy="adaptive") == ["a"]


@given(
    st.integers(0, 1_000).map(np.random.default_rng),
    st.sampled_from(sorted(set(STRATEGIES) - {"none"})),
    st.lists(st.sampled_from([0.0, 0.5, np.nan]), max_size=6),
)
def test_each_unobserved_config_is_suggested_once(rng, strategy, observed_scores):
    scores = rng.integers(3, size=(rng.integers(1, 6), 6)).astype(float)
    scores[:, 1:][rng.random(scores[:, 1:].shape) < 0.2] = np.nan
    observed = dict(zip("abcdef", observed_scores, strict=False))
    suggestions = make_metabase(scores).suggest(10, strategy=strategy, observed=observed)
    assert sorted([*observed, *suggestions]) == list("abcdef")


@pytest.mark.parametrize("encoder", ENCODER_NAMES)
def test_encoder_strategy_starts_with_nearest_task_and_skips_duplicates(encoder):
    table = make_base_table()
    counts = np.random.default_rng(0).poisson(0.3, (300, 40))
    tables = {
        "t0": (counts, counts[:, 0] > 0),
        "t1": (counts[:, :30], counts[:, 1] > 0),
        "t2": (table.X, table.label),
    }
    metabase = make_metabase(SCORES).with_tables(tables, [encoder])
    assert metabase.suggest(3, *tables["t2"], strategy=encoder) == ["c", "a", "b"]
    assert metabase.suggest(1, *tables["t0"], strategy=encoder) == ["a"]
