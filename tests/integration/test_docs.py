"""The examples in the manual run."""

import re
import shlex
import subprocess
import sys

import pandas as pd
import pytest

from tests.helpers.datasets import make_base_table, make_classifier, make_regressor


def test_quickstart_examples_run(request, tmp_path, monkeypatch):
    page = (request.config.rootpath / "docs" / "quickstart.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    namespace = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), namespace)
    # The regressor has a time budget, so its score depends on the machine's speed.
    assert namespace["classifier"].validation_score_ > 0.9
    for command in re.findall(r"^foretaste .*", page, re.MULTILINE):
        subprocess.run([sys.executable, "-m", *shlex.split(command)], check=True)
    assert (tmp_path / "predictions.csv").read_text().startswith("town,prediction\n")


@pytest.mark.parametrize("name", ["explaining", "report", "subsets", "optuna", "warm-start"])
def test_guide_examples_run(request, tmp_path, monkeypatch, name):
    page = (request.config.rootpath / "docs" / f"{name}.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    X, y, value = (table := make_base_table(100)).X, table.label, table.value
    scores = [(task, f"c{n:03}", n % (task + 7)) for task in range(3) for n in range(50)]
    namespace = {
        "X": X,
        "y": y,
        "X_test": X,
        "y_test": y,
        "AutoClassifier": make_classifier,
        "model": make_classifier().fit(X, y),
        "regressor": make_regressor().fit(X, value),
        "frame": pd.DataFrame(scores, columns=["task", "config", "score"]),
        "objective": lambda trial: trial.suggest_int("num_leaves", 2, 100),
    }
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert blocks
    exec("\n".join(blocks), namespace)
