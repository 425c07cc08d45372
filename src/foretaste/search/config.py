"""The constants of the search's schedulers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class HalvingConfig:
    budget_fraction: float = 0.2
    # The stage is skipped with fewer core-seconds.
    min_seconds: float = 0.4
    min_seconds_large_dataset: float = 1.2
    large_dataset_rows: int = 10_000
    # Rungs
    min_rows: int = 600
    row_count_factor: float = 2.5
    reduction_factor: int = 3
    min_active_candidates: int = 2
    max_fold_validation_rows: int = 4_000
    min_total_validation_rows: int = 750
    # The first rung's folds and rows are reduced until this many top candidates take at most
    # these fractions of the stage's time.
    n_top_candidates: int = 4
    folds_time_fraction: float = 0.7
    rows_time_fraction: float = 0.55
    n_selected_features: int = 100
    # A trial may take the fraction `base + slope * prior**2` of the stage's time.
    trial_fraction_base: float = 0.15
    trial_fraction_slope: float = 0.7
    timeout_factor: float = 2.0
    timeout_margin_seconds: float = 0.02
    # An unevaluated candidate's priority is its prior times a factor that each result lowers.
    min_prior_factor: float = 0.4
    prior_factor_decrement: float = 0.1
    # The priority rule; see `SuccessiveHalvingScheduler._compute_rung_priorities`.
    temperature_base: float = 0.08
    temperature_slope: float = 0.06
    confidence_decay: float = 0.15
    evidence_prior_exponent: float = 0.5
    evidence_proximity_weight: float = 0.5
    fallback_proximity_exponent: float = 0.3


@dataclass(frozen=True)
class FullFidelityConfig:
    utility_exponent: float = 2  # one model adds more to an ensemble than two of half its utility
    min_first_utility: float = 0.45  # below this, the first trial gets `first_trial_fraction`
    first_trial_fraction: float = 0.7
    min_utility_ratio: float = 0.4  # to the best trial so far; weaker models get no weight
    min_priority: float = 1e-3
    half_priority_regret: float = 0.15  # the normalized regret that halves a learner's priorities
    unevaluated_learner_factor: float = 0.8
    plateau_priority_ratio: float = 0.3  # a plateau stops only below this times the top priority
    # The best candidates of the user's history
    previous_best_budget_fraction: float = 0.3
    max_previous_best_regret: float = 0.3  # a larger change of loss means that the data changed
    # The range of the estimated runtime of a fallback trial
    fallback_seconds: tuple[float, float] = (0.05, 0.5)


@dataclass(frozen=True)
class TuningConfig:
    min_seconds: float = 0.8  # includes the time to import Optuna
    max_consecutive_skips: int = 8  # of suggestions whose estimated runtime is too long
    max_discards: int = 3  # the same per request, while other trials are pending
    weight_smoothing: float = 0.03  # so that a learner with zero ensemble weight is tuned too


@dataclass(frozen=True)
class OutOfCoreConfig:
    time_fraction: float = 0.8  # the remainder is a margin for errors in the runtime estimate
    min_row_ratio: float = 1.5  # training rows / sampled rows
    row_count_factor: float = 1.2  # between successive training set sizes
    # Expected utility is proportional to rows**row_exponent. At equal cost, this prefers a learning
    # rate of about 0.15 to more rows at a higher rate, or fewer rows at a lower one.
    row_exponent: float = 0.3


@dataclass(frozen=True)
class SearchConfig:
    halving: HalvingConfig = HalvingConfig()
    full_fidelity: FullFidelityConfig = FullFidelityConfig()
    tuning: TuningConfig = TuningConfig()
    out_of_core: OutOfCoreConfig = OutOfCoreConfig()
    # Without `time_budget`, the number of trials that are scheduled ahead of their results. It
    # limits the concurrent trials, and must not depend on the number of cores.
    window_size: int = 4
    max_pool_size: int = 14
    # Timeout / estimated runtime. The first trial has the highest priority, so it may run longer.
    timeout_factor: float = 1.6
    first_timeout_factor: float = 4
    plateau_trials: int = 4
    plateau_tolerance: float = 1e-3
    min_usable_progress: float = 0.1  # a trial stopped earlier is close to the constant model
    min_refit_fraction: float = 0.7  # of a fold's rows; a member with fewer was limited by time
