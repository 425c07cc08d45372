"""Compare GPU and CPU training of the default learners, XGBoost and the transfer encoder.

Usage: python -m benchmarks.scale.gpu
"""

import argparse
import time

import numpy as np
from sklearn.metrics import log_loss

from benchmarks.summary import format_rows
from benchmarks.synthetic import generate_orders
from foretaste import AutoClassifier
from foretaste.learners.registry import DEVICES
from foretaste.meta_training.encoders import train_encoder_on_metabase
from foretaste.meta_training.training_loop import use_device
from foretaste.warmstart import MetaBase

DATASET_SHAPES = ((250_000, 10), (2_000_000, 50))
BUDGET_SECONDS = 15
N_TEST_ROWS = 100_000
LEARNER_SELECTIONS = {"default": None, "xgboost": ["xgboost"]}


def measure_fit(learners: list[str] | None, device: str, n_rows: int, n_columns: int) -> str:
    """Return the formatted test log loss and fit time of `learners` on `device`."""
    train_table = generate_orders(n_rows, n_columns, seed=1)
    test_table = generate_orders(N_TEST_ROWS, n_columns, seed=0)
    model = AutoClassifier(BUDGET_SECONDS, learners=learners, device=device)
    model.fit(train_table.drop("y"), train_table["y"])
    if errors := model.leaderboard_.error.dropna().tolist():
        raise SystemExit(
            f"A trial failed with learners={learners!r}, device={device!r}: {errors[0]}"
        )
    test_loss = log_loss(test_table["y"], model.predict_proba(test_table))
    return f"{test_loss:.4f} ({model.summary_.seconds:.1f} s)"


def measure_encoder_training(device: str) -> str:
    """Return the formatted weight norm and training time of the transfer encoder on `device`."""
    with use_device(device):
        start_time = time.perf_counter()
        encoder = train_encoder_on_metabase(MetaBase.bundled())
    [(weights, _)] = encoder.weights["map"]
    return f"norm {np.linalg.norm(weights):.3f} ({time.perf_counter() - start_time:.1f} s)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-encoder", action="store_true", help="skip the part that needs JAX")
    args = parser.parse_args()
    rows = {
        f"{name}, {n_rows:,} x {n_columns}": {
            device: measure_fit(learners, device, n_rows, n_columns) for device in DEVICES
        }
        for name, learners in LEARNER_SELECTIONS.items()
        for n_rows, n_columns in DATASET_SHAPES
    }
    if not args.no_encoder:
        rows["transfer"] = {device: measure_encoder_training(device) for device in DEVICES}
    print(format_rows(rows, f"Test loss with {BUDGET_SECONDS} s"))


if __name__ == "__main__":
    main()
