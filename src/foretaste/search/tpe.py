"""An Optuna study with the TPE sampler, over one learner's search space."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import optuna
from optuna import distributions

from foretaste.execution.trial import TrialResult
from foretaste.learners.base import Learner
from foretaste.learners.search_space import Candidate, Choice, Interval

_PREPROCESSING_KEY = "recipe"  # sampling depends on the alphabetical order of the parameter names


class LearnerStudy:
    """Suggests hyperparameters and preprocessing, starting from the learner's `results`."""

    def __init__(self, learner: Learner, results: Iterable[TrialResult], seed: int) -> None:
        results = [result for result in results if result.trial.candidate.learner == learner.name]
        evaluated_configs = (result.trial.candidate.preprocessing for result in results)
        self._learner = learner
        self._preprocessing_configs = {
            str(config): config for config in (*evaluated_configs, *learner.preprocessing_configs)
        }
        preprocessing_choice = Choice("", tuple(self._preprocessing_configs))
        search_space = {**learner.search_space, _PREPROCESSING_KEY: preprocessing_choice}
        self._distributions = {
            name: _to_distribution(dimension) for name, dimension in search_space.items()
        }
        with _suppress_optuna_logging():
            sampler = optuna.samplers.TPESampler(n_startup_trials=1, seed=seed, constant_liar=True)
            self._study = optuna.create_study(sampler=sampler)
        self._running_trials: dict[Candidate, optuna.Trial] = {}
        for result in results:
            self.add_result(result)

    def add_result(self, result: TrialResult) -> None:
        """Add the result of a candidate that this study did not suggest, if it is in the space."""
        candidate = result.trial.candidate
        if str(candidate.preprocessing) in self._preprocessing_configs:
            params = {**candidate.params, _PREPROCESSING_KEY: str(candidate.preprocessing)}
            self._study.add_trial(
                optuna.trial.create_trial(
                    params=params, distributions=self._distributions, value=result.loss
                )
            )

    def ask(self) -> Candidate:
        """Suggest a candidate. Until `tell`, the constant liar penalizes nearby suggestions."""
        trial = self._study.ask(self._distributions)
        params: dict[str, Any] = dict(trial.params)
        preprocessing = self._preprocessing_configs[params.pop(_PREPROCESSING_KEY)]
        candidate = Candidate(self._learner.name, preprocessing, params)
        self._running_trials[candidate] = trial
        return candidate

    def tell(self, candidate: Candidate, loss: float) -> None:
        with _suppress_optuna_logging():
            self._study.tell(self._running_trials.pop(candidate), loss)

    def discard(self, candidate: Candidate) -> None:
        """Drop a suggestion without recording a loss for it."""
        self._study.tell(self._running_trials.pop(candidate), state=optuna.trial.TrialState.FAIL)


def _to_distribution(dimension: Interval | Choice) -> distributions.BaseDistribution:
    if isinstance(dimension, Choice):
        return distributions.CategoricalDistribution(dimension.options)
    if isinstance(dimension.default, int):
        return distributions.IntDistribution(int(dimension.low), int(dimension.high), dimension.log)
    return distributions.FloatDistribution(dimension.low, dimension.high, dimension.log)


@contextmanager
def _suppress_optuna_logging() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)
