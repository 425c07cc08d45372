"""The pairwise comparisons of foretaste with a peer: time budgets and datasets."""

from typing import NamedTuple

from benchmarks.runs import Results, Run

# Every third dataset of the "confirm" suite, because each run takes 600 s.
LONG_BUDGET_DATASETS = (
    "bank-marketing",
    "fars",
    "fr-motor-premium",
    "isolet1",
    "bike-sharing",
    "big-five-gender",
)
FORETASTE_BUDGETS = (2.0, 10.0, 60.0)  # seconds


class Comparison(NamedTuple):
    """One peer and foretaste, each with a time budget in seconds."""

    peer: str
    peer_budget: float | None  # None: the peer has no time budget parameter
    foretaste_budget: float | None  # None: 10% of the peer's measured fit time
    dataset_names: tuple[str, ...] | None = None  # None: all datasets

    def get_peer_run(self, dataset_name: str) -> Run:
        return Run(dataset_name, self.peer, self.peer_budget)

    def get_foretaste_run(self, dataset_name: str, results: Results) -> Run | None:
        """Return the foretaste run, or None if `results` has no successful peer run."""
        peer_result = results.get(self.get_peer_run(dataset_name), {})
        if "loss" not in peer_result:
            return None
        budget = self.foretaste_budget or round(peer_result["seconds"] / 10, 4)
        return Run(dataset_name, "foretaste", budget)

    def filter_datasets(self, dataset_names: list[str]) -> list[str]:
        """Return the members of `dataset_names` to which this comparison applies."""
        if self.dataset_names is None:
            return dataset_names
        return [name for name in dataset_names if name in self.dataset_names]


COMPARISONS = (
    *(
        Comparison(peer, 60.0, budget)
        for budget in FORETASTE_BUDGETS
        for peer in ("flaml", "autogluon")
    ),
    Comparison("autogluon-best", 600.0, 30.0, LONG_BUDGET_DATASETS),
    Comparison("catboost", None, None),
    Comparison("lightgbm", None, 2.0),
)
