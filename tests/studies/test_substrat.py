"""Tests of the SubStrat study's summary statistics."""

from studies.substrat import analysis
from studies.substrat.arms import AUTO_ARM, REFERENCE_ARM


def create_record(dataset, arm, seconds, accuracy):
    scores = {"accuracy": accuracy, "balanced_accuracy": accuracy, "loss": 1 - accuracy}
    return {"tool": "flaml", "dataset": dataset, "arm": arm, "seconds": seconds, **scores}


def test_metrics_are_relative_to_reference_arm_of_same_dataset():
    records = [
        create_record("adult", REFERENCE_ARM, seconds=100, accuracy=0.8),
        create_record("adult", AUTO_ARM, seconds=10, accuracy=0.6),
        create_record("sylva", REFERENCE_ARM, seconds=50, accuracy=0.5),
        create_record("sylva", AUTO_ARM, seconds=15, accuracy=0.5),
        {"tool": "flaml", "dataset": "arcene", "arm": AUTO_ARM, "seconds": 1, "error": "timeout"},
    ]
    summary = analysis.summarize_ratios(analysis.compute_metric_ratios(records), ["arm"])
    assert summary.loc[AUTO_ARM].to_dict() == {
        "Runs": "2 of 3",
        "Time reduction": "80.0%",
        "Relative accuracy": "87.50%",
        "Relative balanced accuracy": "87.50%",
        "Loss ratio": "1.414",
    }
