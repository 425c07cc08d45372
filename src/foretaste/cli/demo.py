"""The `foretaste demo` command."""

import tempfile
from pathlib import Path

from foretaste.cli.options import Jobs, Json
from foretaste.cli.output import print_fields, print_json, print_message

_N_TRAINING_ROWS, _N_TEST_ROWS = 4_000, 1_000


def demo(jobs: Jobs = None, json: Json = False) -> None:
    """Fit, save, load and predict on a synthetic churn dataset."""
    from foretaste.cli.demo_data import generate_customers
    from foretaste.cli.fit_output import build_json_result, build_text_fields
    from foretaste.estimators import AutoClassifier
    from foretaste.loading import load
    from foretaste.reporting.evaluation import evaluate_model

    table = generate_customers(_N_TRAINING_ROWS + _N_TEST_ROWS)
    X, y = table.drop("churned"), table["churned"]
    print_message(f"Training a churn classifier on {_N_TRAINING_ROWS:,} synthetic customers.")
    estimator = AutoClassifier(n_jobs=jobs or -1).fit(X[:_N_TRAINING_ROWS], y[:_N_TRAINING_ROWS])
    with tempfile.TemporaryDirectory() as directory:
        estimator.save(Path(directory) / "demo.foretaste")
        loaded_estimator = load(Path(directory) / "demo.foretaste")
    X_test, y_test = X[_N_TRAINING_ROWS:], y[_N_TRAINING_ROWS:]
    scores = evaluate_model(
        loaded_estimator.model_, X_test, y_test, None, estimator.summary_.metric, 1
    )
    if json:
        print_json({**build_json_result(estimator), "test_scores": scores})
        return
    print_fields(build_text_fields(estimator))
    print(f"\nTest scores on {_N_TEST_ROWS:,} held-out rows:")
    print_fields({name: scores[name] for name in ("log_loss", "roc_auc", "accuracy")})
    print("\nFirst five test predictions:")
    predictions = loaded_estimator.predict(X_test[:5]).astype(str)
    print(X_test[:5].with_columns(y_test[:5], prediction=predictions).write_csv())
    print("To train on your data: foretaste fit DATA --target COLUMN")
