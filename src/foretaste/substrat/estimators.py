"""The scikit-learn estimators that wrap an external AutoML tool."""

import dataclasses
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import pandas as pd
from sklearn.base import is_regressor
from sklearn.utils.validation import check_is_fitted

from foretaste.columns.dataframes import as_frame
from foretaste.data.file_dataset import FileDataset
from foretaste.estimators import AutoEstimator, TableClassifier, TableEstimator, TableRegressor
from foretaste.exceptions import SettingError
from foretaste.fitting.config import FitConfig
from foretaste.fitting.input_validation import FitInputs
from foretaste.reporting.progress import show_progress
from foretaste.subsets import Auto
from foretaste.subsets.selection import SubsetConfig
from foretaste.substrat.environments import check_tool_name, find_python
from foretaste.substrat.fitting import SubStratConfig, fit_tool_model
from foretaste.substrat.model import StepRecord
from foretaste.utils.budget import WallClock
from foretaste.warmstart import MetaBase

_SEARCH_FRACTION = 0.25  # of time_budget: the search time for which Auto sizes the subset


class SubStratEstimator(TableEstimator):
    """
    Parameters
    ----------
    tool : {"flaml", "autogluon", "tpot", "h2o", "auto-sklearn"}, default="flaml"
        The AutoML tool to run.
    time_budget : float, default=60
        The total seconds for subset selection, search and fine-tuning. The tool's first model may
        exceed it by up to 60 s.
    subset : str, method object, dict or None, default="auto"
        A `method` of `find_subset`, or a dictionary of its `method`, `measure`, `n_rows` and
        `n_columns`. Every method except "auto" uses the SubStrat paper's procedure. None runs the
        tool's search on all rows.
    fine_tune : bool, default=True
        Whether to fine-tune on all rows. If False, the model is trained only on the subset.
    tool_options : dict, optional
        JSON-serializable keyword arguments for the tool's search.
    python : str or path, optional
        A virtual environment in which the tool is installed, or its interpreter. The default is
        the current interpreter.
    metric, pos_label, threshold, column_kinds, metabase, n_jobs, random_state, verbose
        As for `AutoClassifier`. Only the classifier has `pos_label` and `threshold`.

    Attributes
    ----------
    stages_ : pandas.DataFrame
        One row each for subset selection, the search and every fine-tuning step, with its
        duration, hyperparameters and score.
    tool_model_ : object
        The tool's native model, which requires the tool in the current environment. Its input is
        `tool_input(X)`.
    validation_score_, baseline_score_ : float
        The scores of the model and of a constant prediction, on the holdout that selected the
        step. NaN if the tool searched on all rows.
    """

    def __init__(
        self,
        tool: str = "flaml",
        time_budget: float = 60,
        subset: Any = "auto",
        fine_tune: bool = True,
        tool_options: Mapping[str, Any] | None = None,
        python: str | os.PathLike[str] | None = None,
        *,
        metric: Any = "auto",
        column_kinds: Mapping[Any, str] | None = None,
        metabase: MetaBase | str | os.PathLike[str] | None = None,
        n_jobs: int | None = -1,
        random_state: Any = 0,
        verbose: int | str = "auto",
    ) -> None:
        self.tool = tool
        self.time_budget = time_budget
        self.subset = subset
        self.fine_tune = fine_tune
        self.tool_options = tool_options
        self.python = python
        self.metric = metric
        self.column_kinds = column_kinds
        self.metabase = metabase
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any) -> Self:
        """Run the tool's search on a subset, then fine-tune the best model on all rows.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            The training data.
        y : array-like of shape (n_samples,)
            The target.

        Returns
        -------
        self
            The fitted estimator.
        """
        clock, params = WallClock(), AutoEstimator().get_params() | self.get_params(deep=False)
        config = FitConfig.from_params(params, is_regressor(self))
        substrat_config = self._build_substrat_config()
        inputs = (
            FitInputs.from_file_dataset(X, None, is_regressor(self))
            if isinstance(X, FileDataset)
            else FitInputs(X, y)
        )
        with show_progress(self.verbose) as print_line:

            def on_step(step: StepRecord) -> None:
                print_line(f"{step.stage}: {step.format_summary(config.metric.name)}")

            return self._set_fitted_attributes(
                *fit_tool_model(inputs, config, substrat_config, clock, on_step)
            )

    @property
    def stages_(self) -> pd.DataFrame:
        check_is_fitted(self)
        return pd.DataFrame(map(dataclasses.asdict, self.model_.steps)).astype({"score": float})

    @property
    def tool_model_(self) -> Any:
        check_is_fitted(self)
        return self.model_.native_model

    def tool_input(self, X: Any) -> pd.DataFrame:
        """Encode `X` as the input of `tool_model_`, which predicts indices in `classes_`.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            Data with the columns of the training data.

        Returns
        -------
        pandas.DataFrame
            The numeric and categorical columns that the model uses, with generated names.
        """
        check_is_fitted(self)
        return self.model_.to_tool_input(as_frame(X))

    def export_tool_model(self, folder: str | os.PathLike[str]) -> None:
        """Write the tool's model in its native format.

        Parameters
        ----------
        folder : str or path
            The directory to create. It must not exist.
        """
        check_is_fitted(self)
        self.model_.write_files(Path(folder).expanduser())

    def _build_substrat_config(self) -> SubStratConfig:
        check_tool_name(self.tool)
        if self.time_budget is None:
            raise SettingError(
                f"tool={self.tool!r} requires a time_budget in seconds, not time_budget=None."
            )
        if not isinstance(self.fine_tune, bool):
            raise SettingError(f"fine_tune must be True or False, not {self.fine_tune!r}.")
        try:
            tool_options = json.loads(json.dumps({**(self.tool_options or {})}))
        except TypeError as error:
            raise SettingError(
                "tool_options must be a JSON-serializable dictionary, because it is sent to a "
                f"subprocess. {error}."
            ) from error
        subset = None if self.subset is None else SubsetConfig.from_options(self.subset)
        if subset and subset.method == Auto():
            subset = subset._replace(method=Auto(_SEARCH_FRACTION * self.time_budget))
        python, time_budget = find_python(self.python), float(self.time_budget)
        return SubStratConfig(
            self.tool, python, time_budget, subset, self.fine_tune, tool_options, self.metabase
        )


class SubStratClassifier(TableClassifier, SubStratEstimator):
    """A classifier that runs an AutoML tool on a subset, and fine-tunes on all rows."""

    __doc__ = f"{__doc__}\n{SubStratEstimator.__doc__}"

    def __init__(
        self,
        tool: str = "flaml",
        time_budget: float = 60,
        subset: Any = "auto",
        fine_tune: bool = True,
        tool_options: Mapping[str, Any] | None = None,
        python: str | os.PathLike[str] | None = None,
        *,
        metric: Any = "auto",
        pos_label: Any = None,
        threshold: float | str = "auto",
        column_kinds: Mapping[Any, str] | None = None,
        metabase: MetaBase | str | os.PathLike[str] | None = None,
        n_jobs: int | None = -1,
        random_state: Any = 0,
        verbose: int | str = "auto",
    ) -> None:
        super().__init__(
            tool=tool,
            time_budget=time_budget,
            subset=subset,
            fine_tune=fine_tune,
            tool_options=tool_options,
            python=python,
            metric=metric,
            column_kinds=column_kinds,
            metabase=metabase,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )
        self.pos_label = pos_label
        self.threshold = threshold


class SubStratRegressor(TableRegressor, SubStratEstimator):
    """A regressor that runs an AutoML tool on a subset, and fine-tunes on all rows."""

    __doc__ = f"{__doc__}\n{SubStratEstimator.__doc__}"
