"""Runtime estimates: counts of operations, multiplied by fitted seconds per operation.

`python -m benchmarks.cost_model` fits the coefficients to recorded trials. They also drive the
simulated clock, so changing them changes the result of a fit without `time_budget`.
"""

import json
from collections.abc import Mapping
from pathlib import Path

type CostTerms = Mapping[str, float]  # operation name -> count

COEFFICIENTS_PATH = Path(__file__).with_name("cost_coefficients.json")
_COEFFICIENTS: dict[str, dict[str, float]] = json.loads(COEFFICIENTS_PATH.read_bytes())


def convert_to_seconds(component: str, terms: CostTerms) -> float:
    """Return the estimated seconds of `terms` on one core. `component` is a learner or a step."""
    coefficients = _COEFFICIENTS[component]
    return sum(coefficients[name] * count for name, count in terms.items())
