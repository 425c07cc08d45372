"""The datasets, time budgets and arms (experimental conditions) of the study.

Arm names are keys of results.jsonl and values of the --arms option.
"""

from typing import Any, NamedTuple

from foretaste.subsets import METHODS, Bandit, GenDST, MonteCarlo
from foretaste.subsets.measures import MEASURES

DATASETS_BY_SHAPE = {
    "standard": ("adult", "connect-4"),
    "long": ("fr-disability-exit", "us-military-grade"),
    "high-dimensional": ("sylva", "madelon"),
    "wide": ("basehock", "arcene"),
}
SHAPE_BY_DATASET = {name: shape for shape, names in DATASETS_BY_SHAPE.items() for name in names}
ONE_DATASET_PER_SHAPE = [names[0] for names in DATASETS_BY_SHAPE.values()]

REFERENCE_ARM = "the tool alone"
PAPER_ARM = "gen-dst"
AUTO_ARM = "auto"
# A control arm runs the tool without a subset, for the measured time of another arm.
PAPER_CONTROL_ARM = "alone, in the time of gen-dst"
AUTO_CONTROL_ARM = "alone, in the time of auto"
PAPER_BUDGET_FRACTION = 0.25
AUTO_BUDGET_FRACTION = 0.095


class Arm(NamedTuple):
    """An experimental condition.

    Attributes
    ----------
    subset : str, dict, subset method or None
        The `subset` parameter of `SubStratClassifier`. None runs the tool on the full dataset,
        with the budget passed as the tool's time limit option.
    budget_fraction : float
        The time budget, as a fraction of the measured fit time of `budget_arm`.
    budget_arm : str or None
        The name of another arm. None uses the budget of `get_reference_seconds`.
    fine_tune : bool
        The `fine_tune` parameter of `SubStratClassifier`.
    """

    subset: Any
    budget_fraction: float = PAPER_BUDGET_FRACTION
    budget_arm: str | None = REFERENCE_ARM
    fine_tune: bool = True


def get_reference_seconds(tool: str) -> int:
    """Return the time budget of `REFERENCE_ARM` for `tool`."""
    return 600 if tool == "auto-sklearn" else 120


def get_time_limit_options(tool: str, seconds: float) -> dict[str, float]:
    """Return the `tool_options` that set the time limit of `tool` to `seconds`."""
    integer_seconds = max(round(seconds), 1)
    options_by_tool: dict[str, dict[str, float]] = {
        "flaml": {"time_budget": seconds},
        "autogluon": {"time_limit": seconds},
        "tpot": {"max_time_mins": seconds / 60, "max_eval_time_mins": seconds / 300},
        "h2o": {"max_runtime_secs": integer_seconds},
        "auto-sklearn": {
            "time_left_for_this_task": max(integer_seconds, 30),
            "per_run_time_limit": max(integer_seconds // 10, 3),
        },
    }
    return options_by_tool[tool]


TOOL_ARMS = {
    REFERENCE_ARM: Arm(None, budget_arm=None),
    PAPER_ARM: Arm("gen-dst"),
    "stratified": Arm("stratified"),
    PAPER_CONTROL_ARM: Arm(None, budget_fraction=1, budget_arm=PAPER_ARM),
    AUTO_ARM: Arm("auto", budget_fraction=AUTO_BUDGET_FRACTION),
    AUTO_CONTROL_ARM: Arm(None, budget_fraction=1, budget_arm=AUTO_ARM),
}
METHOD_ARMS = {
    **{name: Arm(name) for name in METHODS if name != AUTO_ARM},
    "monte-carlo, 6,200 draws": Arm(MonteCarlo(6_200)),  # Gen-DST's number of evaluations
    "random": Arm(MonteCarlo(1)),
    "gen-dst, no fine-tune": Arm("gen-dst", budget_fraction=0.1, fine_tune=False),
}
MEASURE_ARMS = {
    PAPER_ARM if name == "entropy" else name: Arm({"method": "gen-dst", "measure": name})
    for name in MEASURES
}
_GEN_DST_GRIDS = {
    "rows": {
        f"rows {size}": Arm({"method": "gen-dst", "n_rows": size}) for size in ("log", 0.05, 0.25)
    },
    "columns": {
        f"columns {size}": Arm({"method": "gen-dst", "n_columns": size})
        for size in ("sqrt", 0.5, 0.75)
    },
    "generations": {"generations 45": Arm(GenDST(generations=45))},
    "population": {"population 350": Arm(GenDST(population=350))},
}
# Each grid varies one parameter. Its first arm has the default value.
PARAMETER_GRIDS = {
    **{
        parameter: {PAPER_ARM: TOOL_ARMS[PAPER_ARM], **grid}
        for parameter, grid in _GEN_DST_GRIDS.items()
    },
    "epsilon": {
        "bandit": METHOD_ARMS["bandit"],
        **{f"epsilon {epsilon}": Arm(Bandit(epsilon)) for epsilon in (0.001, 0.05)},
    },
}
GRID_ARMS = {name: arm for grid in PARAMETER_GRIDS.values() for name, arm in grid.items()}
ARMS = TOOL_ARMS | METHOD_ARMS | MEASURE_ARMS | GRID_ARMS
