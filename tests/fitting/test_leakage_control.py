"""Detection of row identifiers, target leakage, duplicate rows and repeated keys."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from foretaste.fitting.config import FitConfig
from foretaste.fitting.input_validation import FitInputs, prepare_dataset
from tests.helpers.datasets import make_base_table, make_classifier, make_regressor

pytestmark = pytest.mark.filterwarnings("ignore::foretaste.ForetasteWarning")
COUNTER = np.arange(1, 401)
NOISE = np.random.default_rng(5).normal(size=400)
SHUFFLED_IDS = np.random.default_rng(6).permutation(COUNTER)


def prepare_inputs(y, as_polars=False, **columns):
    is_regression = np.asarray(y).dtype.kind == "f"
    X = make_base_table(len(y)).X.assign(**columns)
    if as_polars:
        X = pl.DataFrame({name: X[name].tolist() for name in X})
    params = (make_regressor if is_regression else make_classifier)().get_params()
    config = FitConfig.from_params(params, is_regression)
    return prepare_dataset(FitInputs(X, y), config, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("name", "values", "y"),
    [
        ("atomic_number", SHUFFLED_IDS, 2.3 * SHUFFLED_IDS + 20 * NOISE),
        ("atomic_number", COUNTER, COUNTER**1.1 + 0.05 * NOISE),
        ("atomic_number", SHUFFLED_IDS, np.square(SHUFFLED_IDS - 200) + NOISE),
        ("reynolds_number", 37 * SHUFFLED_IDS, 37 * SHUFFLED_IDS > 2_300),
        ("year", 1_600 + COUNTER, np.cumsum(np.exp(NOISE))),
        ("income", np.cumsum(SHUFFLED_IDS), COUNTER > 250),
        ("day_number", COUNTER, NOISE),
        ("customer_id", COUNTER // 2, NOISE),
    ],
)
def test_predictive_integer_column_is_not_identifier(name, values, y):
    assert prepare_inputs(y, **{name: values}).schema.column_types[name] == "number"


@pytest.mark.parametrize("as_polars", [False, True])
@pytest.mark.parametrize(
    ("name", "values", "y"),
    [
        ("position", COUNTER, COUNTER > 250),
        ("position", 5_000 - COUNTER, COUNTER // 150),
        ("line", COUNTER, np.sort(NOISE)),
        ("id", SHUFFLED_IDS, SHUFFLED_IDS > 250),
        ("id", COUNTER[:20], NOISE[:20]),
        ("id", 10**18 + SHUFFLED_IDS, NOISE),
        ("id", 10**12 * (SHUFFLED_IDS % 2 + 1) + SHUFFLED_IDS, NOISE),
        ("order_no", 977 * SHUFFLED_IDS, NOISE),
    ],
)
def test_identifier_is_removed(name, values, y, as_polars):
    prepared = prepare_inputs(y, as_polars, **{name: values})
    assert name not in prepared.schema.source_names
    assert name in prepared.schema.ignored_columns


def make_notes(words):
    noise_words = np.random.default_rng(0).choice(
        ["o" * length for length in range(2, 12)], (400, 6)
    )
    return [
        " ".join([*row[:3], word, *row[3:]]) for row, word in zip(noise_words, words, strict=True)
    ]


@pytest.mark.parametrize(
    ("values", "y"),
    [
        (make_notes(np.where(NOISE > 1, "cancelled", "")), NOISE > 1),
        (make_notes(np.array(["lost", "won", "open"])[SHUFFLED_IDS % 3]), SHUFFLED_IDS % 3),
        (
            make_notes(np.array(["left", "quit", "stayed", "renewed"])[SHUFFLED_IDS % 4]),
            SHUFFLED_IDS % 4 > 1,
        ),
        ([f"status_{code % 40}" for code in SHUFFLED_IDS], NOISE[SHUFFLED_IDS % 40] > 0),
        (SHUFFLED_IDS % 40, NOISE[SHUFFLED_IDS % 40] > 0),
        ([f"status_{code % 40}" for code in SHUFFLED_IDS], NOISE[SHUFFLED_IDS % 40]),
    ],
)
def test_column_encoding_target_is_suspected_leak(values, y):
    prepared = prepare_inputs(y, note=values)
    assert (prepared.leakage.suspects, prepared.dataset.key) == (("note",), None)


def test_informative_text_is_not_suspected():
    notes = make_notes(np.where(NOISE + np.sin(COUNTER) > 0, "good", "bad"))
    assert prepare_inputs(NOISE > 0, note=notes).leakage.suspects == ()


def test_oversampled_rows_with_one_measurement_are_duplicates():
    rows = np.append(np.arange(400), np.arange(320) % 40)
    X = pd.DataFrame({"a": NOISE, "b": SHUFFLED_IDS % 2}).iloc[rows]
    assert make_classifier().fit(X, rows < 40).summary_.traps.n_copied_rows == 320


def test_key_is_detected_in_sampled_large_table():
    rng = np.random.default_rng(0)
    codes = np.arange(40_000) // 2
    dataset = prepare_inputs(rng.integers(2, size=20_000)[codes], user=codes).dataset
    assert (dataset.key.names, dataset.key.determines_target) == (("user",), True)
    assert len(np.unique(dataset.key.groups)) == 20_000


@pytest.mark.parametrize("seed", range(5))
def test_discrete_features_are_not_keys(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.integers([2, 3, 5, 10, 60, 200], size=(2_000, 6))).add_prefix("x")
    y = (X / X.std()).sum(axis=1) + seed * rng.normal(size=2_000)
    assert prepare_inputs(y.to_numpy(), **X).dataset.key is None
