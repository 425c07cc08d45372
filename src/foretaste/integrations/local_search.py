"""Coordinate search from a study's best trial, along the most important hyperparameters."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial

from foretaste.integrations.projection import Parameter, is_number

type ResolveParameter = Callable[[str, BaseDistribution], Parameter]

# For each coordinate, the factors that one step applies, by canonical parameter name.
_COORDINATES: tuple[dict[str | None, float], ...] = (
    {"learning_rate": 1.6, "inverse_penalty": 3, "penalty": 1 / 3, "n_neighbors": 1.6},
    {"max_leaves": 0.5, "max_depth": 0.7, "gamma": 0.5},
    {"feature_fraction": 0.7, "row_fraction": 0.75},
    {"min_samples_leaf": 2.5, "min_child_weight": 3},
    {"l1": 3, "l2": 5},
)


def suggest_steps(
    trials: Sequence[FrozenTrial],
    n_initial_trials: int,
    get_loss: Callable[[FrozenTrial], float],
    resolve_parameter: ResolveParameter,
) -> list[dict[str, Any]]:
    """Return the unevaluated steps from the best of `trials`, in the order in which to try them.

    The trials after the first `n_initial_trials` are replayed as steps. A step that lowers the
    loss is repeated. Otherwise it is reversed, and then the next coordinate follows. A step has
    values for the recognized parameters only.
    """
    coordinate, direction, has_improved = 0, 1, False
    for trial_count in range(n_initial_trials, len(trials) + 1):
        best_trial = min(trials[:trial_count], key=get_loss)
        tried_params = [trial.params for trial in trials[:trial_count]]
        steps = {
            move: params
            for move in _generate_moves(coordinate, direction, has_improved)
            if (params := _apply_move(best_trial, *move, resolve_parameter)) not in tried_params
        }
        if not steps or trial_count == len(trials):
            names = [
                name
                for name, distribution in best_trial.distributions.items()
                if resolve_parameter(name, distribution).canonical_name
            ]
            unevaluated_params = [
                {name: params[name] for name in names} for params in steps.values()
            ]
            return unevaluated_params if math.isfinite(get_loss(best_trial)) else []
        coordinate, direction = next(iter(steps))
        if get_loss(trials[trial_count]) < get_loss(best_trial):
            has_improved = True
        elif has_improved or direction < 0:
            coordinate, direction, has_improved = coordinate + 1, 1, False
    return []


def _generate_moves(start: int, direction: int, has_improved: bool) -> Iterator[tuple[int, int]]:
    for coordinate in range(start, len(_COORDINATES)):
        directions = [direction] if has_improved and coordinate == start else [1, -1]
        yield from ((coordinate, sign) for sign in directions)


def _apply_move(
    trial: FrozenTrial, coordinate: int, direction: int, resolve_parameter: ResolveParameter
) -> dict[str, Any]:
    params = dict(trial.params)
    for name, value in trial.params.items():
        parameter = resolve_parameter(name, trial.distributions[name])
        factor = _COORDINATES[coordinate].get(parameter.canonical_name)
        if factor and is_number(value) and value > 0:
            params[name] = parameter.project(value, factor**direction)
    return params
