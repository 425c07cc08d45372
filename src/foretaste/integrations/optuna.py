"""An Optuna sampler that warm-starts a study from results on other datasets."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import RandomSampler, TPESampler
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from foretaste.columns.dataframes import as_frame
from foretaste.data.subsampling import subsample_rows
from foretaste.data.task_inference import build_dataset, infer_target
from foretaste.embeddings.meta_features import MetaFeatures
from foretaste.exceptions import SettingError
from foretaste.integrations.local_search import suggest_steps
from foretaste.integrations.parameter_aliases import get_aliases
from foretaste.integrations.projection import NO_VALUE, Parameter, is_number
from foretaste.integrations.recommender import ParameterRecommender
from foretaste.warmstart import MetaBase
from foretaste.warmstart.history import DatasetFingerprint, History, StudyRecord

# The source of a warm trial's values: a meta-base candidate's name, or values by parameter name. It
# is stored as a system attribute of the trial, so that every worker on the storage can read it.
type Suggestion = str | dict[str, Any]

_SAMPLE_ROWS = 9_000
_N_HISTORY_TRIALS = 3
_N_INITIAL_TRIALS = 4  # the later warm trials are a local search
_DEFAULT_LEARNING_RATE = 0.03
_ASSUMED_ROUND_COUNTS = (150, 500)  # for an objective that does not tune its number of rounds


class WarmStartSampler(TPESampler):
    """A TPE sampler whose first trials come from earlier studies and the meta-base.

    Parameters
    ----------
    X : data frame, array or sparse matrix of shape (n_samples, n_features)
        The features that the objective trains on.
    y : array-like of shape (n_samples,)
        The target.
    learner : str, estimator or its class, default="lightgbm"
        "lightgbm", "xgboost", "catboost", or a scikit-learn model. A regressor or a classifier
        determines the task, which is otherwise inferred from `y`.
    history : path, or list of optuna.Study, optional
        A history directory, to which this study is added, or earlier studies of the same objective.
    seed : int or None, default=0
        Seeds TPE, together with each trial's number, so parallel workers may share it.
    n_warm_trials : int, default=10
        The number of warm-started trials. TPE samples the later trials, and unrecognized
        parameters in every trial.
    metabase : MetaBase or path, optional
        The meta-base to use instead of the bundled one.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        learner: Any = "lightgbm",
        history: str | os.PathLike[str] | Study | Sequence[Study] | None = None,
        seed: int | None = 0,
        *,
        n_warm_trials: int = 10,
        metabase: MetaBase | str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__(n_startup_trials=min(n_warm_trials, _N_INITIAL_TRIALS), seed=seed)
        self._aliases, self._n_warm_trials, self._seed = get_aliases(learner), n_warm_trials, seed
        self._suggestion_key = f"foretaste:{self._aliases.learner}"
        frame = as_frame(X)
        self._shape = frame.n_rows, len(frame.names)
        target, target_transformer = infer_target(y, frame.n_rows, self._aliases.is_regression)
        rows, target = subsample_rows(target, _SAMPLE_ROWS, np.random.default_rng(0))
        sample = build_dataset(frame.take(rows), target)
        meta_features = MetaFeatures.from_dataset(sample, frame.n_rows)
        self._recommender = ParameterRecommender(
            MetaBase.of(metabase), self._aliases.learner, sample, target_transformer, meta_features
        )
        self._history = None
        if isinstance(history, str | os.PathLike):
            fingerprint = DatasetFingerprint.from_columns(
                frame.names, getattr(y, "name", None), meta_features
            )
            self._history = History.open(history, fingerprint)
            self._history_path = self._history.generate_record_path("study")
            self._history_params = self._read_history(self._history)
        else:
            self._history_params = _interleave_best_params(history)

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        # Workers that share a seed would otherwise draw the same sequence of values.
        seeds = np.random.SeedSequence(self._seed, spawn_key=[trial.number]).generate_state(2)
        self._rng.rng.seed(seeds[0])
        self._random_sampler = RandomSampler(int(seeds[1]))
        super().before_trial(study, trial)

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        is_warm = trial.number < self._n_warm_trials
        return {} if is_warm else super().infer_relative_search_space(study, trial)

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        value = NO_VALUE
        if trial.number < self._n_warm_trials:
            value = self._recommend_value(study, trial, param_name, param_distribution)
        if value is NO_VALUE:
            return super().sample_independent(study, trial, param_name, param_distribution)
        return value

    def after_trial(
        self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        super().after_trial(study, trial, state, values)
        if self._history is not None and state == TrialState.COMPLETE and values:
            results = [*_get_results(study), (_to_loss(study, values), trial.params)]
            if results[-1][0] <= sorted(loss for loss, _ in results)[:_N_HISTORY_TRIALS][-1]:
                best_params = _select_best_params(results)
                record = StudyRecord(self._history.fingerprint, self._aliases.learner, best_params)
                self._history.write_record(record, self._history_path)

    def _read_history(self, history: History) -> list[dict[str, Any]]:
        """Return the best trials of this dataset's latest study, or of the most similar dataset."""
        studies = [
            study
            for study in history.read_records("study")
            if study.learner == self._aliases.learner
        ]
        if same_dataset_studies := [
            study for study in studies if history.fingerprint.is_same_dataset(study.fingerprint)
        ]:
            return [*map(dict, same_dataset_studies[0].best_params)]
        studies.sort(key=lambda study: history.fingerprint.compute_distance(study.fingerprint))
        return [dict(study.best_params[0]) for study in studies[:1]]

    def _resolve_parameter(self, name: str, distribution: BaseDistribution) -> Parameter:
        canonical_name = self._aliases.get_canonical_name(name)
        parameter = Parameter(
            distribution, canonical_name, self._aliases.get_total_count(name, self._shape)
        )
        return (
            parameter
            if canonical_name and parameter.has_expected_unit()
            else Parameter(distribution)
        )

    def _recommend_value(
        self, study: Study, trial: FrozenTrial, name: str, distribution: BaseDistribution
    ) -> Any:
        parameter = self._resolve_parameter(name, distribution)
        if not (parameter.canonical_name or self._history_params):
            return NO_VALUE
        trials = _get_trials(study)
        suggestion = self._get_suggestions(trials).get(trial.number) or self._claim_suggestion(
            study, trial, parameter
        )
        if isinstance(suggestion, dict):
            if name in suggestion:
                return parameter.project(suggestion[name])
            if not parameter.canonical_name:
                return NO_VALUE
            for alias, value in suggestion.items():
                if self._resolve_parameter(alias, distribution) == parameter:
                    return parameter.project(value)
            suggestion = next(iter(self._rank_candidates(study, trials)), None)
        if suggestion is None:
            return NO_VALUE
        sampled_values = {
            self._resolve_parameter(key, trial.distributions[key]).canonical_name: value
            for key, value in trial.params.items()
        }
        space = self._get_search_space(trials)
        assumed_rounds = _estimate_round_count(study, trials, trial)
        return self._project_candidate(suggestion, parameter, space, sampled_values, assumed_rounds)

    def _get_suggestions(self, trials: Sequence[FrozenTrial]) -> dict[int, Suggestion]:
        """Return the stored suggestions by trial number, except another meta-base's candidates."""
        suggestions = {
            trial.number: trial.system_attrs.get(self._suggestion_key) for trial in trials
        }
        return {
            number: suggestion
            for number, suggestion in suggestions.items()
            if isinstance(suggestion, dict) or suggestion in self._recommender.candidate_names
        }

    def _claim_suggestion(
        self, study: Study, trial: FrozenTrial, parameter: Parameter
    ) -> Suggestion | None:
        """Store and return the first suggestion whose values differ from every other trial's.

        Candidates are compared on the parameters of the finished trials, or else on `parameter`.
        """
        trials = _get_trials(study)
        space = self._get_search_space([other for other in trials if other.state.is_finished()])
        parameters = [*space.values()] or [parameter]
        assumed_rounds = _estimate_round_count(study, trials, trial)

        def get_values(suggestion: Suggestion) -> object:
            if isinstance(suggestion, dict):
                return suggestion
            return [
                self._project_candidate(suggestion, compared_params, space, {}, assumed_rounds)
                for compared_params in parameters
            ]

        def is_claimed(suggestion: Suggestion, trials: Sequence[FrozenTrial]) -> bool:
            suggestions = self._get_suggestions(
                [other for other in trials if other.number != trial.number]
            )
            return get_values(suggestion) in map(get_values, suggestions.values())

        store_suggestion = partial(
            study._storage.set_trial_system_attr, trial._trial_id, self._suggestion_key
        )
        for suggestion in self._generate_suggestions(study, trials, trial):
            if not is_claimed(suggestion, trials):
                store_suggestion(suggestion)
                # If two workers store one suggestion concurrently, the later reads the earlier's.
                if not is_claimed(suggestion, trials := _get_trials(study)):
                    return suggestion
                store_suggestion(None)
        return None

    def _generate_suggestions(
        self, study: Study, trials: Sequence[FrozenTrial], trial: FrozenTrial
    ) -> Iterator[Suggestion]:
        yield from filter(None, self._history_params)
        earlier_trials = [other for other in trials if other.number < trial.number]

        def generate_steps(n_initial_trials: int) -> Iterator[Suggestion]:
            get_loss = partial(_get_loss, study)
            steps = suggest_steps(
                earlier_trials, n_initial_trials, get_loss, self._resolve_parameter
            )
            return map(_drop_unserializable, steps)

        yield from generate_steps(_N_INITIAL_TRIALS)
        yield from self._rank_candidates(study, trials)
        # With few parameters, the distinct candidates can run out before the local search starts.
        if earlier_trials:
            yield from generate_steps(len(earlier_trials))

    def _rank_candidates(self, study: Study, trials: Sequence[FrozenTrial]) -> list[str]:
        suggestions = self._get_suggestions(trials)
        losses = {
            suggestion: _get_loss(study, trial)
            for trial in trials
            if isinstance(suggestion := suggestions.get(trial.number), str)
        }
        return self._recommender.rank_candidates(
            losses, "extra_trees" in self._get_search_space(trials)
        )

    def _get_search_space(self, trials: Sequence[FrozenTrial]) -> dict[str, Parameter]:
        """Return the recognized parameters of `trials`, by canonical name."""
        distributions = {
            name: distribution
            for trial in trials
            for name, distribution in trial.distributions.items()
        }
        parameters = (self._resolve_parameter(*item) for item in distributions.items())
        return {
            parameter.canonical_name: parameter
            for parameter in parameters
            if parameter.canonical_name
        }

    def _project_candidate(
        self,
        candidate: str,
        parameter: Parameter,
        space: Mapping[str, Parameter],
        sampled_values: Mapping[str | None, Any],
        assumed_rounds: float | None,
    ) -> Any:
        """Return the candidate's value for `parameter`.

        `sampled_values` has the values that the trial has sampled so far, by canonical name.
        """
        params = self._recommender.get_params(candidate)
        if "cumulative_learning_rate" in params:
            params |= _factorize_cumulative_rate(
                params["cumulative_learning_rate"], space, sampled_values, assumed_rounds
            )
        return parameter.project(params.get(parameter.canonical_name or "", ()))


def _factorize_cumulative_rate(
    cumulative_rate: float,
    space: Mapping[str, Parameter],
    sampled_values: Mapping[str | None, Any],
    assumed_rounds: float | None,
) -> dict[str, float]:
    """Return a learning rate and a number of rounds whose product is `cumulative_rate`."""

    def constrain_value(canonical_name: str, value: float) -> float:
        allowed_value = sampled_values.get(
            canonical_name,
            space[canonical_name].project(value) if canonical_name in space else value,
        )
        return allowed_value if is_number(allowed_value) and allowed_value > 0 else value

    round_count = constrain_value(
        "n_rounds", cumulative_rate / constrain_value("learning_rate", _DEFAULT_LEARNING_RATE)
    )
    if (
        assumed_rounds
        and "n_rounds" not in space
        and not sampled_values.keys() & {"learning_rate", "n_rounds"}
    ):
        round_count = assumed_rounds
    return {"learning_rate": cumulative_rate / round_count, "n_rounds": round_count}


def _estimate_round_count(
    study: Study, trials: Sequence[FrozenTrial], trial: FrozenTrial
) -> float | None:
    """Estimate the objective's fixed number of rounds.

    Trials 1 and 2 each test one assumed value, and later trials use the one with the lower loss.
    """
    counts_by_trial = dict(enumerate(_ASSUMED_ROUND_COUNTS, start=1))
    if trial.number <= len(counts_by_trial):
        return counts_by_trial.get(trial.number)
    probe_trials = [other for other in trials if other.number in counts_by_trial]
    return counts_by_trial[min(probe_trials, key=partial(_get_loss, study)).number]


def _get_trials(study: Study) -> list[FrozenTrial]:
    """Return all trials. HyperbandPruner overrides `study.get_trials` to return one bracket."""
    return Study.get_trials(study, deepcopy=False)


def _to_loss(study: Study, values: Sequence[float]) -> float:
    """Convert the first objective's value to a loss, which is minimized."""
    return -values[0] if study.directions[0] == StudyDirection.MAXIMIZE else values[0]


def _get_loss(study: Study, trial: FrozenTrial) -> float:
    return _to_loss(study, trial.values) if trial.state == TrialState.COMPLETE else math.inf


def _get_results(study: Study) -> list[tuple[float, dict[str, Any]]]:
    completed_trials = (trial for trial in _get_trials(study) if trial.state == TrialState.COMPLETE)
    return [(_get_loss(study, trial), trial.params) for trial in completed_trials]


def _drop_unserializable(params: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the categorical values that are arbitrary objects, which cannot be serialized."""
    return {
        name: value for name, value in params.items() if isinstance(value, str | int | float | None)
    }


def _select_best_params(
    results: Sequence[tuple[float, dict[str, Any]]],
) -> tuple[dict[str, Any], ...]:
    ranked_results = sorted(results, key=lambda result: result[0])[:_N_HISTORY_TRIALS]
    return tuple(_drop_unserializable(params) for _, params in ranked_results)


def _interleave_best_params(history: Any) -> list[dict[str, Any]]:
    """Return the best trials of the last study, alternating with those of the earlier studies."""
    studies = [history] if isinstance(history, Study) else history or []
    if not isinstance(studies, Sequence) or not all(isinstance(study, Study) for study in studies):
        raise SettingError(f"history must be a directory or a list of studies, not {history!r}.")
    best_by_study = [_select_best_params(_get_results(study)) for study in reversed(studies)]
    ranked_params = [
        best_params[rank]
        for rank in range(_N_HISTORY_TRIALS)
        for best_params in best_by_study
        if rank < len(best_params)
    ]
    return ranked_params[:_N_HISTORY_TRIALS]
