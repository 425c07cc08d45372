"""Free-text columns, from type inference to prediction."""

import numpy as np
import pandas as pd
import pytest

import foretaste
from foretaste.columns.dataframes import as_frame
from foretaste.columns.type_inference import infer_types
from foretaste.fitting.config import FitConfig
from foretaste.fitting.input_validation import FitInputs, prepare_dataset
from tests.helpers.datasets import make_classifier
from tests.helpers.text import make_reviews


@pytest.fixture(scope="module")
def model():
    return make_classifier(max_trials=3).fit(*make_reviews(800, 0))


def test_model_learns_unigrams_and_bigrams(model):
    assert model.column_kinds_["review"] == "text"
    assert model.score(*make_reviews(500, 1)) > 0.95


def test_predictions_are_invariant_to_batching_case_and_saving(model, tmp_path):
    X = make_reviews(20, 1)[0]
    X.loc[:2, "review"] = [None, "", "entirely unknown words"]
    expected = model.predict_proba(X)
    row_by_row = np.vstack([model.predict_proba(X[row : row + 1]) for row in range(len(X))])
    np.testing.assert_allclose(row_by_row, expected, rtol=1e-9)
    model.save(tmp_path / "model.foretaste")
    loaded_model = foretaste.load(tmp_path / "model.foretaste")
    X_uppercase = X.assign(review=X.review.str.upper())
    np.testing.assert_array_equal(loaded_model.predict_proba(X_uppercase), expected)
    assert model.predict_proba(X[:0]).shape == (0, 2)


def test_uninformative_text_does_not_outperform_baseline():
    X, y = make_reviews(800, 0)
    model = make_classifier(max_trials=4).fit(X, np.random.default_rng(0).permutation(y))
    assert model.validation_score_ > 0.98 * model.baseline_score_


def test_explicit_validation_set_is_text_encoded():
    model = make_classifier().fit(*make_reviews(800, 0), validation=make_reviews(300, 1))
    assert model.validation_score_ < 0.3 * model.baseline_score_


def test_type_inference_distinguishes_text_from_categories():
    rng = np.random.default_rng(0)
    columns = {
        "chinese": ["".join(rng.choice(list("山水火木金土日月人口"), 6)) for _ in range(100)],
        "phrases": rng.choice(["out of stock now", "ships in two days"], 100),
        "codes": [f"AB-{index}" for index in range(100)],
    }
    column_types = infer_types(as_frame(pd.DataFrame(columns)), {}).types
    assert column_types == ["text", "category", "category"]


def test_long_text_in_mostly_missing_column_triggers_subsampling():
    rng, n_rows = np.random.default_rng(0), 4_000
    notes = [
        f"note {row} " + "of some words " * 500 if row % 200 == 0 else None for row in range(n_rows)
    ]
    X = pd.DataFrame({"note": notes, "x": rng.normal(size=n_rows)})
    config = FitConfig.from_params(make_classifier(time_budget=1).get_params(), is_regression=False)
    assert len(prepare_dataset(FitInputs(X, X.x > 0), config, rng).dataset) < n_rows
