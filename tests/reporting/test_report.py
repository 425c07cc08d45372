"""The HTML report and the notebook view."""

import html
import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from foretaste import ForetasteWarning, load
from foretaste.cli.fit_output import write_fit_report
from tests.helpers.datasets import make_classifier, make_regressor

INJECTED_MARKUP = '<img src="x" onerror=alert(1)> $\\frac{$ {{ 7*7 }}'


class ReportParser(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.source = [], "", path.read_text(encoding="utf-8")
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def render_report(model, path, *data):
    model.report(path, *data)
    return ReportParser(path)


def test_classification_report_escapes_markup(table, tmp_path):
    X = table.X.rename(columns={"a": INJECTED_MARKUP}).replace("south", INJECTED_MARKUP)
    y = pd.Series(np.where(table.label, INJECTED_MARKUP, "<b"), name=INJECTED_MARKUP)
    model = make_classifier().fit(X[:300], y[:300])
    page = render_report(model, tmp_path / "r.html", X[300:], y[300:])
    assert {"img", "script"}.isdisjoint(page.tags)
    assert not re.search(r'(href|src)="(?!#|data:)|url\((?!#)', page.source)
    assert page.text.count(INJECTED_MARKUP) > 6
    assert all(
        text in page.text
        for text in ("ROC", "Calibration", "Confusion matrix", "More training data")
    )
    assert f"{model.validation_score_:.4g}" in page.text
    assert "<img" not in model._repr_mimebundle_()["text/html"] == model._repr_html_()


def test_regression_report_shows_leakage_and_no_raw_values(table, tmp_path):
    X = table.X.assign(target_copy=2 * table.value, day=pd.date_range("2020", periods=600))
    with pytest.warns(ForetasteWarning):
        model = make_regressor().fit(X, table.value)
    page = render_report(model, tmp_path / "r.html", X, table.value)
    assert "DATA LEAKAGE, ignored'target_copy'" in page.text
    assert "Residuals against predictions" in page.text
    assert not any(f"{value:.5f}" in page.text for value in table.X.a)


def test_report_accepts_no_data_unlabeled_data_and_single_row(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.random(300) < 0.5
    vocabulary = [f"w{index}" for index in range(300)]
    texts = [" ".join([*rng.choice(vocabulary, 6), "good" if label else "bad"]) for label in y]
    X = pd.DataFrame({"review": texts, "size": rng.random(300)})
    y ^= rng.random(300) < 0.2  # label noise, to avoid a data leakage warning
    model = make_classifier().fit(X, y)
    assert "synthetic rows" in render_report(model, tmp_path / "r.html").text
    assert "validation predictions" in render_report(model, tmp_path / "r.html", X).text
    assert "On 1 of the test rows" in render_report(model, tmp_path / "r.html", X[:1], y[:1]).text


def test_learning_curve_accepts_constant_target(table, tmp_path, monkeypatch):
    # A large budget makes the curve independent of the machine's speed.
    monkeypatch.setattr("foretaste.reporting.learning_curves._BUDGET_SECONDS", 60)
    model = make_regressor().fit(table.X, table.value)
    page = render_report(model, tmp_path / "r.html", table.X[:200], np.zeros(200))
    assert "More training data is unlikely to help" in page.text


def test_report_warns_if_model_matches_baseline(table, tmp_path):
    model = make_classifier().fit(table.X, np.random.default_rng(0).integers(30, size=600))
    page = render_report(model, tmp_path / "r.html", table.X, np.arange(600) % 30)
    assert "not significantly better than the constant baseline" in page.text
    assert "12 classes with the most misclassified rows" in page.text


def test_fit_report_and_export_commands_write_files(run_cli, tmp_path):
    assert run_cli("fit train.csv --target y --trials 2 --report fit.html").exit_code == 0
    assert run_cli("report model.foretaste train.csv").exit_code == 0
    assert run_cli("export model.foretaste").exit_code == 0
    assert all("ROC" in ReportParser(tmp_path / name).text for name in ("fit.html", "report.html"))
    assert (tmp_path / "model.onnx").stat().st_size
    assert "--force" in run_cli("export model.foretaste").stderr
    assert "two different paths" in run_cli("fit train.csv --target y --out x --report x").stderr


def count_confusion_errors(page):
    source = page.source[page.source.index('class="confusion-matrix"') :]
    counts = [int(count) for count in re.findall(r'\)">(\d+)</td>', source)]
    assert sum(counts) == 600
    return counts[1] + counts[2]


def test_fit_report_and_saved_model_show_validation_predictions(table, tmp_path):
    y = table.label ^ (np.random.default_rng(1).random(600) < 0.25)
    model = make_classifier(learners=["forest"], metric="accuracy").fit(table.X, y)
    expected = 600 * (1 - model.validation_score_)
    write_fit_report(model, tmp_path / "fit.html", table.X, y)
    assert count_confusion_errors(ReportParser(tmp_path / "fit.html")) == pytest.approx(expected)
    model.save(tmp_path / "model")
    page = render_report(load(tmp_path / "model"), tmp_path / "saved.html")
    assert count_confusion_errors(page) == pytest.approx(expected)
    assert "No leak" not in page.text


def test_fit_command_reports_validation_predictions(run_cli, table, tmp_path):
    y = table.label ^ (np.random.default_rng(1).random(600) < 0.25)
    table.X.assign(y=y).to_csv("noisy.csv", index=False)
    options = "--trials 2 --learner forest --metric accuracy --report fit.html"
    assert run_cli(f"fit noisy.csv --target y {options}").exit_code == 0
    expected = 600 * (1 - load("model.foretaste").validation_score_)
    assert count_confusion_errors(ReportParser(tmp_path / "fit.html")) == pytest.approx(expected)
    assert expected > 100


def test_report_names_positive_class_threshold_and_ignored_columns(table, tmp_path):
    y = np.where(table.value > 2, "fraud", "legit")
    model = make_classifier(threshold=0.25).fit(table.X.assign(id=range(600)), y)
    for text in (
        render_report(model, tmp_path / "r.html").text,
        html.unescape(model._repr_html_()),
    ):
        assert "'fraud' (decision threshold 0.25)" in text
        assert "'id' (a row identifier)" in text
    assert "probability of fraud" in ReportParser(tmp_path / "r.html").text
