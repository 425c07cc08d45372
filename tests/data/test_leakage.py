"""Row identifiers and suspected target leakage, as reported by `fit`."""

import warnings

import numpy as np
import pandas as pd
import pytest

from foretaste import ForetasteWarning
from tests.helpers.datasets import make_base_table, make_classifier, make_regressor


def test_row_counter_is_dropped_if_rows_are_sorted_by_target(table):
    order = np.argsort(-table.value)
    model = make_regressor().fit(table.X.iloc[order].assign(line=range(600)), table.value[order])
    assert (model.summary_.traps.identifiers, model.column_kinds_["line"]) == (("line",), "ignore")


def test_date_column_is_not_identifier(table):
    order = np.argsort(table.label)
    X = table.X.iloc[order].assign(id=pd.date_range("2020-01-01", periods=600))
    with pytest.warns(ForetasteWarning, match="'id' alone predicts"):
        assert make_classifier().fit(X, table.label[order]).column_kinds_["id"] == "date"


@pytest.mark.parametrize(
    "make_leaking_column",
    [
        lambda table: table.value,
        lambda table: np.where(table.label, table.X.b, np.nan),
        lambda table: np.where(table.label, "left", table.X.city),
        lambda table: np.where(np.arange(600) < 2, 1 - table.label, table.label),
    ],
)
def test_suspected_leak_is_kept_and_reported(table, make_leaking_column):
    X = table.X.assign(after=make_leaking_column(table))
    with pytest.warns(ForetasteWarning, match="'after' alone predicts"):
        model = make_classifier().fit(X, table.label)
    assert model.summary_.traps.suspects == ("after",)
    assert model.column_kinds_["after"] != "ignore"
    with warnings.catch_warnings(action="error"):
        make_classifier(column_kinds={"after": model.column_kinds_["after"]}).fit(X, table.label)


def test_transformed_target_is_suspected_leak(table):
    with pytest.warns(ForetasteWarning, match="'price' alone predicts"):
        make_regressor().fit(table.X.assign(price=np.exp(table.value)), table.value)


def test_rare_class_causes_no_suspected_leak():
    table = make_base_table(5_000)
    assert (
        make_classifier().fit(table.X, np.arange(5_000) % 1_700 == 0).summary_.traps.suspects == ()
    )
