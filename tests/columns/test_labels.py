"""Categories match across string variants and input types."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from foretaste import DataError
from foretaste.columns.encoders import MISSING_CODE, OTHER_CODE
from tests.columns.helpers import encode_columns, fit_columns
from tests.helpers.datasets import make_classifier, make_regressor


def test_string_variants_are_one_category():
    clean_values = ["new york", "rome", None, "rome", "new york", None, "rome"]
    variants = ["New  York", "ROME", "n/a", "rome.", "new york", "NA", "'rome"]
    schema, X = fit_columns(x=clean_values)
    assert_array_equal(fit_columns(x=variants)[1], X)
    assert_array_equal(encode_columns(schema, x=variants), X)


def test_unicode_forms_are_one_category():
    schema, X = fit_columns(x=["São Paulo", "Bern"] * 2)
    decomposed = " Sa\N{COMBINING TILDE}o\N{NO-BREAK SPACE}Paulo "
    assert encode_columns(schema, x=[decomposed]).item() == X[0, 0]


@pytest.mark.parametrize(
    "categories",
    [["AA", "Aa", "aa"], ["NA", "FR", "DE", None], ["NA", "EMEA", None], ["None", "Some", None]],
)
def test_similar_categories_stay_distinct(categories):
    schema, X = fit_columns(x=categories * 3)
    assert len(np.unique(X)) == len(categories)
    assert_array_equal(encode_columns(schema, x=categories), X[: len(categories)])


@pytest.mark.parametrize(
    ("train_values", "values"),
    [
        (["01234", "90210"], [1234, 90210]),
        (["01234", "90210"], [1234.0, 90210.0]),
        (["01234", "90210"], ["1234", "90210"]),
        (["no", "yes"], [False, True]),
        (["no", "yes"], [0, 1]),
        (["N", "Y"], ["FALSE", "TRUE"]),
    ],
)
def test_value_of_another_type_matches_its_only_category(train_values, values):
    schema, X = fit_columns(x=train_values * 2)
    assert_array_equal(encode_columns(schema, x=values), X[:2])


def test_value_of_another_type_raises_without_single_match():
    with pytest.raises(DataError, match="had the categories 'F', 'M'"):
        encode_columns(fit_columns(x=["F", "M"] * 2)[0], x=[0])
    with pytest.raises(DataError, match=r"any of the categories '1\.1', '1\.10'"):
        encode_columns(fit_columns({"x": "category"}, x=["1.1", "1.10"] * 2)[0], x=[1.1])


@pytest.mark.parametrize("fit_by_path", [False, True])
@pytest.mark.parametrize("categories", [["None", "Low", "High"], ["NA", "EU", "APAC"]])
def test_category_that_pandas_reads_as_missing_predicts_identically(
    tmp_path, categories, fit_by_path
):
    path, codes = tmp_path / "table.csv", np.arange(90) % 3
    pd.DataFrame({"x": np.take(categories, codes), "y": 100.0 * codes}).to_csv(path, index=False)
    table = pd.read_csv(path)
    model = make_regressor().fit(*((path, "y") if fit_by_path else (table[["x"]], table.y)))
    assert_array_equal(model.predict(path), model.predict(table))
    assert model.predict(path) == pytest.approx(table.y, abs=5)


def test_column_name_matches_in_another_case(table):
    model = make_classifier().fit(table.X, table.label)
    X_renamed = table.X.rename(columns=lambda name: f"{name.upper()} ")
    assert_array_equal(model.predict_proba(X_renamed), model.predict_proba(table.X))


@pytest.mark.parametrize("kind", ["category", "text"])
def test_cell_past_size_limit_raises(kind):
    with pytest.raises(DataError, match="cell of 'x' has 1,000,001 characters"):
        fit_columns({"x": kind}, x=["a", "b" * 1_000_001])


def test_encoder_uses_stored_na_strings():
    [encoder] = fit_columns(x=["a", "b"] * 2)[0].categories
    column = np.arange(2), ["NULL", "Unknown"]
    assert encoder.encode(*column).tolist() == [MISSING_CODE, OTHER_CODE]
    encoder = replace(encoder, na_strings=("unknown",))
    assert encoder.encode(*column).tolist() == [OTHER_CODE, MISSING_CODE]
