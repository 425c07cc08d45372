"""Time each public operation against a reference call, the most similar plain library call.

Usage: python -m benchmarks.interfaces SHARED
"""

import argparse
import io
import pickle
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import optuna
import pandas as pd
import polars as pl
from lightgbm import LGBMClassifier
from matplotlib.figure import Figure
from sklearn.model_selection import train_test_split

from benchmarks import corpus
from benchmarks.runs import prepare_substrat_interpreter
from benchmarks.summary import format_frame
from foretaste import AutoClassifier, SubStratClassifier, load
from foretaste.columns.dataframes import as_frame
from foretaste.data.schema_fitting import fit_schema
from foretaste.embeddings import embed
from foretaste.integrations.optuna import WarmStartSampler
from foretaste.io.files import read_labeled_table
from foretaste.subsets import find_subset
from foretaste.warmstart import MetaBase

DEFAULT_DATASETS = ("british-election", "big-five-gender", "fr-motor-claim-2015")
N_EXPLAINED_ROWS = 100

# Reference scripts for `python -c`. READ_SCRIPT defines the X and y that the next three use.
READ_SCRIPT = (
    "import lightgbm, pandas, pickle; X = pandas.read_csv('train.csv'); y = X.pop('y');"
    "X = X.astype(dict.fromkeys(X.select_dtypes('str'), 'category'));"
)
FIT_SCRIPT = READ_SCRIPT + (
    "pickle.dump(lightgbm.LGBMClassifier(verbose=-1).fit(X, y), open('reference.pkl', 'wb'))"
)
PREDICT_SCRIPT = READ_SCRIPT + (
    "pandas.Series(pickle.load(open('reference.pkl', 'rb')).predict(X)).to_csv('reference.csv')"
)
FLAML_SCRIPT = READ_SCRIPT + (
    "import flaml; flaml.AutoML().fit(X, y, max_iter=2, n_jobs=1, verbose=0)"
)
SAMPLE_SCRIPT = (
    "import polars; polars.read_csv('train.csv').sample(fraction=0.1).write_csv('reference.csv')"
)
REFERENCE_SCRIPT_BY_COMMAND = {
    "--help": "import lightgbm",
    "fit train.csv --target y --out new.foretaste --force": FIT_SCRIPT,
    "predict model.foretaste train.csv --out predictions.csv --force": PREDICT_SCRIPT,
    "evaluate model.foretaste train.csv --target y": PREDICT_SCRIPT,
    "subset train.csv --target y --out subset.csv --force": SAMPLE_SCRIPT,
    "report model.foretaste --out report.html --force": "import lightgbm, matplotlib.figure",
    "export model.foretaste --out model.onnx --force": "import lightgbm, onnx",
}


class TimingCase(NamedTuple):
    name: str
    foretaste_call: Callable[[], object]
    reference_call: Callable[[], object]


def measure_min_seconds(function: Callable[[], object]) -> float:
    """Return the minimum duration of `function`, repeated for about 0.5 s or 200 calls."""
    first_seconds = timeit.timeit(function, number=1)
    n_repeats = min(int(0.5 / first_seconds), 200)
    return min([first_seconds, *timeit.repeat(function, number=1, repeat=n_repeats)])


def generate_api_cases(dataset: corpus.SplitDataset, directory: Path) -> Iterator[TimingCase]:
    """Yield the cases of the Python API. `directory` must contain train.csv.

    Run each case before requesting the next: later cases use the fitted and saved models.
    """
    X, y = dataset.X_train, dataset.y_train
    string_columns = pd.concat([X, dataset.X_test]).select_dtypes("str")
    dtypes = {
        name: pd.CategoricalDtype(column.dropna().unique())
        for name, column in string_columns.items()
    }
    X_test = dataset.X_test.astype(dtypes)
    csv_path = directory / "train.csv"
    string_table = read_labeled_table(csv_path)
    yield TimingCase(
        "Read a CSV file", partial(read_labeled_table, csv_path), partial(pl.read_csv, csv_path)
    )
    yield TimingCase(
        "Infer types of CSV columns",
        lambda: fit_schema(as_frame(string_table), {}),
        partial(pd.read_csv, csv_path),
    )
    yield TimingCase(
        "Infer types of a DataFrame", lambda: fit_schema(as_frame(X), {}), lambda: X.astype(dtypes)
    )
    yield TimingCase(
        "Find a subset",
        partial(find_subset, X, y),
        partial(train_test_split, X, y, train_size=0.1, stratify=y),
    )
    yield TimingCase(
        "Embed", partial(embed, X, y, "statistics"), partial(X.describe, include="all")
    )
    yield TimingCase(
        "Ten suggestions",
        lambda: _run_study(WarmStartSampler(X, y, learner="lightgbm")),
        lambda: _run_study(optuna.samplers.TPESampler(n_startup_trials=1)),
    )

    model = AutoClassifier(metabase=MetaBase.bundled().without([dataset.family]), n_jobs=1)
    reference_model = LGBMClassifier(n_jobs=1, verbose=-1)
    yield TimingCase(
        "Fit", partial(model.fit, X, y), lambda: reference_model.fit(X.astype(dtypes), y)
    )
    for name, rows in {"Predict one row": slice(1), "Predict a batch": slice(None)}.items():
        yield TimingCase(
            name,
            partial(model.predict, X_test[rows]),
            partial(reference_model.predict, X_test[rows]),
        )
    model_path, pickle_path = directory / "model.foretaste", directory / "model.pkl"
    yield TimingCase(
        "Save",
        partial(model.save, model_path),
        lambda: pickle_path.write_bytes(pickle.dumps(model.model_)),
    )
    yield TimingCase(
        "Load", partial(load, model_path), lambda: pickle.loads(pickle_path.read_bytes())
    )
    X_explained = X_test[:N_EXPLAINED_ROWS]
    yield TimingCase(
        "Explain",
        partial(model.explain, X_explained),
        partial(reference_model.predict, X_explained, pred_contrib=True),
    )
    yield TimingCase(
        "Report",
        partial(model.report, directory / "report.html", dataset.X_test, dataset.y_test),
        _render_line_plot,
    )
    yield TimingCase(
        "Export",
        partial(model.to_onnx, directory / "model.onnx"),
        reference_model.booster_.dump_model,
    )

    interpreter = prepare_substrat_interpreter("flaml")
    wrapper = SubStratClassifier(
        "flaml", 60, None, python=interpreter, tool_options={"max_iter": 2}, n_jobs=1
    )
    yield TimingCase(
        "Wrap FLAML",
        partial(wrapper.fit, X, y),
        partial(_run_command, directory, interpreter, "-c", FLAML_SCRIPT),
    )


def generate_cli_cases(directory: Path) -> Iterator[TimingCase]:
    """Yield the command-line cases. They use the model that the API cases saved in `directory`."""
    for command, reference_script in REFERENCE_SCRIPT_BY_COMMAND.items():
        arguments = command.split()
        yield TimingCase(
            f"`{arguments[0]}`",
            partial(_run_command, directory, sys.executable, "-m", "foretaste", *arguments),
            partial(_run_command, directory, sys.executable, "-c", reference_script),
        )


def _run_command(working_directory: Path, *command: str) -> None:
    process = subprocess.run(command, cwd=working_directory, capture_output=True, text=True)
    if process.returncode:
        raise SystemExit(f"{command} exited with status {process.returncode}:\n{process.stderr}")


def _run_study(sampler: optuna.samplers.BaseSampler) -> None:
    """Run 10 trials of a trivial objective, so that `sampler` dominates the time."""

    def evaluate_trial(trial: optuna.Trial) -> float:
        learning_rate = trial.suggest_float("learning_rate", 0.01, 0.3, log=True)
        return learning_rate + trial.suggest_int("num_leaves", 4, 256, log=True)

    optuna.create_study(sampler=sampler).optimize(evaluate_trial, n_trials=10)


def _render_line_plot() -> None:
    figure = Figure()
    figure.subplots().plot(range(100))
    figure.savefig(io.BytesIO(), format="svg")


def measure_dataset(dataset: corpus.SplitDataset) -> dict[str, str]:
    """Return each case's milliseconds and ratio to the reference call, formatted, by case name."""
    timings = {}
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        dataset.X_train.assign(y=dataset.y_train).to_csv(directory / "train.csv", index=False)
        for case in chain(generate_api_cases(dataset, directory), generate_cli_cases(directory)):
            seconds = measure_min_seconds(case.foretaste_call)
            time_ratio = seconds / measure_min_seconds(case.reference_call)
            n_decimals = int(seconds < 0.01)
            timings[case.name] = f"{1e3 * seconds:,.{n_decimals}f} ({time_ratio:.2f})"
            print(dataset.name, case.name, timings[case.name], file=sys.stderr)
    return timings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    corpus.add_data_directory_argument(parser)
    parser.add_argument(
        "--datasets", nargs="+", default=DEFAULT_DATASETS, help="names of classification datasets"
    )
    args = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    columns = {}
    for name in args.datasets:
        dataset = corpus.load_dataset(args.data_directory, name)
        columns["{:,} x {:,}".format(*dataset.X_train.shape)] = measure_dataset(dataset)
    print(format_frame(pd.DataFrame(columns).rename_axis("Milliseconds (ratio to reference call)")))


if __name__ == "__main__":
    main()
